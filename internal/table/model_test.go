package table

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"weir/internal/broker"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

var modelSeeds = flag.Uint64("model-seeds", 8, "how many seeds TestEveryRowAndDeadLetterExactlyOnce tries")

// A model drives a node at random, and knows what its table must hold.
type model struct {
	*node
	random *rand.Rand
	nextID int

	declared spec.Table
	written  map[string]uint64 // the producer's position in each topic
	origin   map[int]string    // of each row: a topic or a load
	bad      []int             // the ids of the records that are no rows
	seen     map[int]string    // the rows that a query has returned
}

func TestEveryRowAndDeadLetterExactlyOnce(t *testing.T) {
	for seed := range *modelSeeds {
		for _, shards := range []int{1, 4} {
			t.Run(fmt.Sprintf("seed %d, %d shards", seed, shards), func(t *testing.T) {
				t.Parallel()
				runModel(t, seed, shards)
			})
		}
	}
}

func runModel(t *testing.T, seed uint64, shards int) {
	m := &model{
		random: rand.New(rand.NewPCG(seed, uint64(shards))), declared: fedBy("a", timedColumns),
		written: map[string]uint64{}, origin: map[int]string{}, seen: map[int]string{},
	}
	m.node = newNode(t, func(n *node) {
		n.fs, n.shardCount = storetest.NewMemFS(seed), shards
		n.config.Segments.Rows, n.config.CacheBytes = 60, 20_000
		n.config.SealAge = []time.Duration{time.Millisecond, time.Hour}[seed%2]
	})
	m.declared.Time = "at"
	m.declare(m.declared)
	for range 50 {
		m.threaten()
		switch choice := m.random.IntN(10); {
		case choice < 6:
			m.produceSome()
		case choice < 8:
			m.loadSome()
		default:
			m.redefine()
		}
		m.look()
	}
	m.checkTheEnd()
}

// threaten sets up a crash or an error somewhere in what comes next.
func (m *model) threaten() {
	switch m.random.IntN(8) {
	case 0, 1:
		m.fs.CutAfter(m.random.IntN(30))
	case 2:
		var countdown atomic.Int64
		countdown.Store(m.random.Int64N(20))
		cause := []error{syscall.EIO, syscall.ENOSPC}[m.random.IntN(2)]
		m.fs.Inject(func(op storetest.Op, _ string) error {
			if op.Changes() && op != storetest.OpRemove && countdown.Add(-1) == 0 {
				return cause
			}
			return nil
		})
	case 3:
		m.crash()
	}
}

func (m *model) crash() {
	if m.random.IntN(2) == 0 {
		m.cutPower()
	} else {
		m.restart(m.fs.Kill())
	}
}

// persist repeats an action, as a client would, until it succeeds. After a crash no row that was seen may be missing.
func (m *model) persist(action func() error) {
	m.t.Helper()
	for {
		err := m.untilDown(action)
		if err == nil {
			return
		}
		if m.ctx.Err() != nil {
			m.t.Fatalf("gave up after %v", err)
		}
		if m.fs.Down() {
			m.crash()
			m.look()
		} else {
			time.Sleep(time.Millisecond) // a client's back-off
		}
	}
}

func (m *model) newRecords(origin string, count int, badShare float64) (payloads []string) {
	for range count {
		id := m.nextID
		m.nextID++
		if m.random.Float64() >= badShare {
			m.origin[id] = origin
			payloads = append(payloads, records(id, id+1)...)
			continue
		}
		m.bad = append(m.bad, id)
		payloads = append(payloads, fmt.Sprintf([]string{`bad#%d#`, `{"note":"bad#%d#"}`}[m.random.IntN(2)], id))
	}
	return payloads
}

func (m *model) produceSome() {
	name := []string{"a", "b", m.declared.From.Topic}[m.random.IntN(3)]
	payloads := m.newRecords(name, 1+m.random.IntN(70), []float64{0, 0.1, 1}[m.random.IntN(5)/2])
	write := broker.Write{Entries: entries(payloads, 1+m.random.IntN(20)), Writer: "model", From: m.written[name], To: m.written[name] + 1}
	m.written[name]++
	m.persist(func() error {
		topic, err := m.broker.EnsureTopic(m.ctx, named(name), broker.TopicOptions{})
		if err == nil {
			err = topic.Write(m.ctx, write)
		}
		if _, done := errors.AsType[*broker.PositionError](err); done {
			return nil
		}
		return err
	})
}

func (m *model) loadSome() {
	id := fmt.Sprint("load ", m.nextID)
	payloads := m.newRecords(id, 1+m.random.IntN(1<<m.random.IntN(8)), 0)
	for i, payload := range payloads { // a file may have no field that the table lacks
		known, _, _ := strings.Cut(payload, `,"extra"`)
		payloads[i] = known + "}"
	}
	m.persist(func() error {
		_, err := m.load(id, lines(payloads))
		return err
	})
}

func (m *model) redefine() {
	switch next := m.declared; {
	case m.random.IntN(2) == 0:
		next.From = &spec.TableSource{Topic: []string{"a", "b"}[m.random.IntN(2)]}
		m.declared = next
	case len(next.Columns) == len(timedColumns):
		m.declared.Columns = append(slices.Clone(next.Columns), spec.Column{Name: "extra", Type: spec.Int})
	default:
		m.declared.Columns = append(slices.Clone(next.Columns), spec.Column{Name: fmt.Sprint("c", len(next.Columns)), Type: spec.String})
	}
	m.persist(func() error { return m.apply(false, tableResource(m.declared)) })
}

// look checks that the table has each row once, those of one origin in order and with no gap, every load whole,
// and all that was seen before, unchanged but for added columns.
func (m *model) look() {
	m.t.Helper()
	var rows []string
	m.persist(func() (err error) {
		rows, err = m.query()
		return err
	})
	now, byOrigin := map[int]string{}, map[string][]int{}
	for _, row := range rows {
		id, _ := strconv.Atoi(strings.Fields(row)[0])
		now[id], byOrigin[m.origin[id]] = strings.ReplaceAll(row, " NULL", ""), append(byOrigin[m.origin[id]], id)
	}
	for origin, got := range byOrigin {
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.origin)), func(id int) bool { return m.origin[id] != origin })
		if !strings.HasPrefix(origin, "load") {
			want = want[:min(len(got), len(want))]
		}
		if !slices.Equal(got, want) {
			m.t.Fatalf("the rows of %q are %v, want %v", origin, got, want)
		}
	}
	for id, was := range m.seen {
		if now[id] != was {
			m.t.Fatalf("row %d was %q and is now %q", id, was, now[id])
		}
	}
	m.seen = now
}

func (m *model) checkTheEnd() {
	m.crash()
	for _, topic := range []string{"a", "b"} {
		m.declared.From = &spec.TableSource{Topic: topic}
		m.declare(m.declared)
	}
	m.must(m.tables.CatchUp(m.ctx, events))
	if m.look(); len(m.seen) != len(m.origin) {
		m.t.Fatalf("the table has %d rows, want %d", len(m.seen), len(m.origin))
	}
	var lettered []int
	for _, letter := range m.deadLetters() {
		_, payload, _ := strings.Cut(letter, `"payload"`)
		id, _ := strconv.Atoi(strings.Split(payload, "#")[1])
		lettered = append(lettered, id)
	}
	if slices.Sort(lettered); !slices.Equal(lettered, m.bad) {
		m.t.Fatalf("the dead letters are %v, want %v", lettered, m.bad)
	}
	m.must(m.delete(spec.KindTopic, "a", true))
	m.eventually("only the table's segments are left", func() bool { return len(m.segmentFiles()) == m.status().Segments })
}
