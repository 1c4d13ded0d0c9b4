package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/cli/client"
	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/server"
	"weir/internal/server/servertest"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

var flightsTopic = spec.DefaultNamespace.Name("flights")

// machine is a whole server on a disk that loses what was not synced, and a client that follows it across restarts.
type machine struct {
	t      *testing.T
	fs     *storetest.MemFS
	shards int
	server *server.Server
	url    atomic.Value
	token  string
	client *client.Client
}

func startMachine(t *testing.T, seed uint64, shards int) *machine {
	m := &machine{t: t, fs: storetest.NewMemFS(seed), shards: shards}
	check(t, m.start())
	t.Cleanup(func() { _ = m.server.Close() })
	// As in the CLI, the proof keeps a retry away from any other server that has since taken the old port.
	m.token = servertest.AdminToken(t, m.fs)
	m.client = client.Open(client.Config{URL: func() string { return m.url.Load().(string) }, Token: m.token, ProveFirst: true})
	t.Cleanup(m.client.Close)
	paths, err := filepath.Glob(example + "/*.yaml")
	check(t, err)
	var files []spec.File
	for _, path := range paths {
		text, err := os.ReadFile(path)
		check(t, err)
		files = append(files, spec.File{Name: path, Text: text})
	}
	_, err = m.client.Apply(t.Context(), client.ApplyOptions{}, files...)
	check(t, err)
	return m
}

func (m *machine) start() error {
	config := servertest.Config(m.fs, m.shards)
	config.StopGrace = time.Nanosecond // a power cut gives none
	s, err := server.Start(m.t.Context(), config)
	if err == nil {
		m.server = s
		m.url.Store("http://" + s.HTTPAddr())
	}
	return err
}

// cutPower cuts it, sometimes cuts it again during the recovery, and starts the server.
func (m *machine) cutPower(random *rand.Rand) {
	for again := true; again; {
		m.fs = m.fs.PowerCut()
		_ = m.server.Close() // fails, since its disk has gone
		if again = random.IntN(4) == 0; again {
			m.fs.CutAfter(random.IntN(10 * m.shards))
		}
		if err := m.start(); !again {
			check(m.t, err)
		}
	}
	if servertest.AdminToken(m.t, m.fs) != m.token {
		m.t.Fatal("the admin token did not survive")
	}
	m.client.Close() // its idle connections were to the server that has gone
}

func (m *machine) rows(wait bool) (rows []string) {
	m.t.Helper()
	result, err := m.client.SQL(m.t.Context(), spec.DefaultNamespace, api.Query{SQL: delaysQuery, Wait: wait})
	check(m.t, err)
	defer result.Close()
	for result.Next() {
		cells := result.Cells()
		rows = append(rows, strings.ReplaceAll(string(bytes.Join([][]byte{cells[0], cells[1], cells[2]}, []byte(","))), `"`, ""))
	}
	check(m.t, result.Err())
	return rows
}

func (m *machine) consume(topic string) (lines []byte) {
	m.t.Helper()
	err := m.client.Consume(m.t.Context(), spec.DefaultNamespace.Name(topic), client.ConsumeOptions{Wait: true}, func(payload []byte) error {
		lines = append(append(lines, payload...), '\n')
		return nil
	})
	if !errors.Is(err, fault.NotFound) {
		check(m.t, err)
	}
	return lines
}

// holds reports whether the topic is known to have a number of messages.
func (m *machine) holds(count int) bool {
	var status struct{ Messages int }
	ctx, cancel := context.WithTimeout(m.t.Context(), 100*time.Millisecond) // with no disk, it waits for a recovery
	defer cancel()
	topic, err := m.client.Get(ctx, spec.KindTopic, flightsTopic)
	return err == nil && json.Unmarshal(topic.Status, &status) == nil && status.Messages >= count
}

func (m *machine) produce(pieces <-chan [][]byte) error {
	_, err := m.client.Produce(m.t.Context(), flightsTopic, func(yield func([]byte) error) error {
		for piece := range pieces {
			for _, line := range piece {
				if err := yield(line[:len(line)-1]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return err
}

func TestPowerCutsChangeNoFigure(t *testing.T) {
	const cuts, mostCallsBeforeACut = 20, 60
	eachCase(t, func(t *testing.T, j *job, shards int, random *rand.Rand) {
		m, w := startMachine(t, random.Uint64(), shards), witness{t: t, job: j}
		lines, fed := slices.Collect(bytes.Lines(j.input)), 0
		pieces, produced := make(chan [][]byte, cuts), make(chan error, 1)
		go func() { produced <- m.produce(pieces) }()
		await := func(condition func() bool) {
			for poll := time.Tick(time.Millisecond); !condition() && len(produced) == 0; {
				<-poll
			}
		}
		for piece := range slices.Chunk(lines, len(lines)/cuts+1) {
			m.fs.CutAfter(random.IntN(mostCallsBeforeACut))
			pieces <- piece
			fed += len(piece)
			await(func() bool { return m.fs.Down() || m.holds(fed) })
			m.cutPower(random)
			if random.IntN(2) == 0 {
				await(func() bool { return m.holds(fed) })
				w.see(m.rows(false))
			}
		}
		close(pieces)
		check(t, <-produced)
		m.cutPower(random)
		w.seeTheEnd(m.rows(true), m.consume("flights"), m.consume(lettersTopic))
	})
}
