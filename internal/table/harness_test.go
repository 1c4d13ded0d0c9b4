package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/broker"
	"weir/internal/catalog"
	"weir/internal/log"
	"weir/internal/log/logtest"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/store"
	"weir/internal/store/local"
	"weir/internal/store/storetest"
	"weir/internal/table/segment"
	"weir/internal/vector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience only bounds how long a broken test hangs.
const patience = 30 * time.Second

var (
	events       = named("events")
	eventColumns = spec.Columns{{Name: "id", Type: spec.Long}, {Name: "note", Type: spec.String}}
	timedColumns = append(slices.Clone(eventColumns), spec.Column{Name: "at", Type: spec.Timestamp})
)

func named(local string) spec.Name { return spec.DefaultNamespace.Name(local) }

// A node is a server without its gateways, on a disk whose power can be cut.
type node struct {
	t          testing.TB
	ctx        context.Context
	fs         *storetest.MemFS
	shardCount int
	config     Config
	logConfig  func(store.Stores, int) log.Config

	closers []io.Closer
	stores  store.Stores
	broker  *broker.Broker
	catalog *catalog.Catalog
	tables  *Service
}

// newNode starts a node whose segments hold 100 rows, and whose rows are sealed only by their number.
func newNode(t testing.TB, options ...func(*node)) *node {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	n := &node{t: t, ctx: ctx, fs: storetest.NewMemFS(1), shardCount: 1, logConfig: logtest.Config}
	n.config = Config{ScratchDir: "scratch", Segments: segment.Limits{Rows: 100, StripeRows: 16}, SealAge: time.Hour}
	for _, option := range options {
		option(n)
	}
	t.Cleanup(n.stop)
	n.must(n.start())
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) start() (err error) {
	if n.stores, err = local.Open(n.fs, "data", local.SmallOptions()); err != nil {
		return err
	}
	n.closers = append(n.closers, n.stores)
	config := n.config
	if config.Shards, err = log.Open(n.ctx, n.logConfig(n.stores, n.shardCount)); err != nil {
		return err
	}
	n.closers = append(n.closers, config.Shards)
	if n.broker, err = broker.Open(n.ctx, broker.Config{Shards: config.Shards}); err != nil {
		return err
	}
	n.closers = append(n.closers, n.broker)
	if n.catalog, err = catalog.Open(n.ctx, catalog.Config{KV: n.stores.KV()}); err != nil {
		return err
	}
	config.Broker, config.Catalog, config.FS = n.broker, n.catalog, n.fs
	if n.tables, err = Open(n.ctx, config); err != nil {
		return errors.Join(err, n.catalog.Close())
	}
	n.closers = append(n.closers, n.tables, n.catalog)
	n.catalog.Register(spec.KindTopic, n.broker)
	n.catalog.Register(spec.KindTable, n.tables)
	return n.catalog.Start(n.ctx)
}

func (n *node) stop() {
	for _, closer := range slices.Backward(n.closers) {
		_ = closer.Close() // it fails once the power is cut
	}
	n.closers = nil
}

// restart goes on with what a crash has left of the disk.
func (n *node) restart(after *storetest.MemFS) {
	n.t.Helper()
	n.stop()
	n.fs = after
	n.must(n.start())
}

func (n *node) cutPower() {
	n.t.Helper()
	n.restart(n.fs.PowerCut())
}

// untilDown runs an action, and ends its retries if the power fails, as the death of the process would.
func (n *node) untilDown(action func() error) error {
	outer, fs, resources := n.ctx, n.fs, n.catalog
	ctx, cancel := context.WithCancel(outer)
	defer func() { cancel(); n.ctx = outer }()
	go func() {
		for ctx.Err() == nil && !fs.Down() {
			time.Sleep(200 * time.Microsecond)
		}
		if cancel(); fs.Down() {
			_ = resources.Close() // it cannot fail
		}
	}()
	n.ctx = ctx
	return action()
}

func tableResource(declared spec.Table) *spec.Resource {
	return &spec.Resource{Kind: spec.KindTable, Name: events, Spec: &declared}
}

func topicResource(name string, columns spec.Columns) *spec.Resource {
	return &spec.Resource{Kind: spec.KindTopic, Name: named(name), Spec: &spec.Topic{Columns: columns}}
}

func fedBy(topic string, columns spec.Columns) spec.Table {
	return spec.Table{From: &spec.TableSource{Topic: topic}, Columns: columns}
}

func (n *node) apply(deleteData bool, resources ...*spec.Resource) error {
	_, err := n.catalog.Apply(n.ctx, resources, deleteData)
	return err
}

func (n *node) declare(declared spec.Table) {
	n.t.Helper()
	n.must(n.apply(false, tableResource(declared)))
}

func (n *node) delete(kind spec.Kind, name string, deleteData bool) error {
	return n.catalog.Delete(n.ctx, []catalog.Ref{{Kind: kind, Name: named(name)}}, deleteData)
}

// records returns the JSON of the events from..to.
func records(from, to int) (lines []string) {
	for id := from; id < to; id++ {
		lines = append(lines, fmt.Sprintf(`{"id":%d,"note":"n%d","at":%d,"extra":%d}`, id, id%7, 1000*id, -id))
	}
	return lines
}

// idsAndNotes returns the events from..to as a query of eventColumns shows them.
func idsAndNotes(from, to int) (rows []string) {
	for id := from; id < to; id++ {
		rows = append(rows, fmt.Sprintf("%d n%d", id, id%7))
	}
	return rows
}

func entries(payloads []string, perEntry int) (packed [][]byte) {
	for group := range slices.Chunk(payloads, perEntry) {
		var batches message.Batches
		for _, payload := range group {
			batches.Add(&message.Message{Payload: []byte(payload)})
		}
		packed = append(packed, batches.Take()...)
	}
	return packed
}

func (n *node) topic(name string) *broker.Topic {
	n.t.Helper()
	topic, err := n.broker.EnsureTopic(n.ctx, named(name), broker.TopicOptions{})
	n.must(err)
	return topic
}

// produce writes ten messages to an entry.
func (n *node) produce(topic string, payloads ...string) {
	n.t.Helper()
	n.must(n.topic(topic).Write(n.ctx, broker.Write{Entries: entries(payloads, 10)}))
}

// ingest produces and waits for the table.
func (n *node) ingest(topic string, payloads ...string) {
	n.t.Helper()
	n.produce(topic, payloads...)
	n.must(n.tables.CatchUp(n.ctx, events))
}

func files(bodies ...io.Reader) func(func(LoadFile, error) bool) {
	return func(yield func(LoadFile, error) bool) {
		for i, body := range bodies {
			if !yield(LoadFile{Name: fmt.Sprint("file", i+1), Body: body}, nil) {
				return
			}
		}
	}
}

func lines(records []string) io.Reader { return strings.NewReader(strings.Join(records, "\n") + "\n") }

func (n *node) load(id string, bodies ...io.Reader) (LoadResult, error) {
	return n.tables.Load(n.ctx, events, Load{ID: id, Files: files(bodies...)})
}

// query returns the table's rows in order, each as its values with spaces between.
func (n *node) query() ([]string, error) {
	source, err := n.tables.Source(n.ctx, events)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return scanAll(n.ctx, source)
}

func scanAll(ctx context.Context, source sql.Source) (rows []string, err error) {
	var scan sql.Scan
	for i := range source.Columns() {
		scan.Columns = append(scan.Columns, i)
	}
	splits, err := source.Splits(ctx, scan)
	for i := 0; i < len(splits) && err == nil; i++ {
		err = splits[i].Scan(ctx, func(batch *vector.Batch) error {
			rows = appendRows(rows, batch)
			return nil
		})
	}
	return rows, err
}

func appendRows(rows []string, batch *vector.Batch) []string {
	for row := range batch.Len {
		var text []byte
		for _, v := range batch.Columns {
			if text = append(text, ' '); v.IsNull(row) {
				text = append(text, "NULL"...)
			} else {
				text = vector.AppendText(text, v, row)
			}
		}
		rows = append(rows, string(text[1:]))
	}
	return rows
}

func (n *node) expectRows(want ...[]string) {
	n.t.Helper()
	got, err := n.query()
	n.must(err)
	if all := slices.Concat(want...); !slices.Equal(got, all) {
		n.t.Fatalf("the table has %d rows, want %d\n got %q\nwant %q", len(got), len(all), got, all)
	}
}

func (n *node) status() Status {
	n.t.Helper()
	status, err := n.tables.Status(n.ctx, n.catalog.Find(spec.KindTable, events))
	n.must(err)
	return status.(Status)
}

// deadLetters returns the JSON of each.
func (n *node) deadLetters() (letters []string) {
	n.t.Helper()
	reader := n.topic("table-events-dead-letters").NewReader(0)
	defer reader.Close()
	for {
		messages, err := reader.Read(n.ctx, 1<<20)
		if n.must(err); len(messages) == 0 {
			return letters
		}
		for _, m := range messages {
			letters = append(letters, string(m.Payload))
		}
	}
}

func isSegment(path string) bool { return strings.Contains(path, ".table") }

func (n *node) segmentFiles() (paths []string) {
	for path := range n.fs.Files("data") {
		if isSegment(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// failSegmentWrites makes the writing of table segments, and nothing else, fail.
func (n *node) failSegmentWrites(cause error) {
	n.fs.Inject(func(op storetest.Op, path string) error {
		if isSegment(path) && op.Changes() && op != storetest.OpRemove {
			return cause
		}
		return nil
	})
}

func (n *node) eventually(what string, holds func() bool) {
	n.t.Helper()
	for !holds() {
		select {
		case <-time.After(time.Millisecond):
		case <-n.ctx.Done():
			n.t.Fatalf("it never came about that %s", what)
		}
	}
}

func expectError(t testing.TB, err, kind error, phrases ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("the error is %v, want one of kind %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("the error %q does not say %q", err, phrase)
		}
	}
}
