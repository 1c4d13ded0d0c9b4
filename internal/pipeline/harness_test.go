package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/broker"
	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/log/logtest"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/store/local"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node is the services that a pipeline needs, on a file system in memory.
type node struct {
	t         logtest.TB
	ctx       context.Context
	fs        *storetest.MemFS
	shards    int
	limits    limits
	broker    *broker.Broker
	catalog   *catalog.Catalog
	pipelines *Service
	stop      func()
}

func startNode(t logtest.TB, seed uint64, shards int) *node {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	n := &node{t: t, ctx: ctx, shards: shards, limits: defaultLimits(), stop: func() {}}
	t.Cleanup(func() {
		n.stop()
		cancel()
	})
	n.boot(storetest.NewMemFS(seed))
	return n
}

func (n *node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("%v", err)
	}
}

// boot stops what is running and starts again on a file system.
func (n *node) boot(fs *storetest.MemFS) {
	n.stop()
	n.fs, n.stop = fs, func() {}
	stores, err := local.Open(fs, "data", local.SmallOptions())
	n.check(err)
	shards, err := log.Open(n.ctx, logtest.Config(stores, n.shards))
	n.check(err)
	n.broker, err = broker.Open(n.ctx, broker.Config{Shards: shards})
	n.check(err)
	n.catalog, err = catalog.Open(n.ctx, catalog.Config{KV: stores.KV()})
	n.check(err)
	n.pipelines = Open(Config{Shards: shards, Broker: n.broker})
	n.pipelines.limits = n.limits
	n.catalog.Register(spec.KindTopic, n.broker)
	n.catalog.Register(spec.KindPipeline, n.pipelines)
	n.stop = func() {
		_ = n.catalog.Close()
		n.pipelines.Close()
		_ = errors.Join(n.broker.Close(), shards.Close(), stores.Close()) // these fail once the power is cut
	}
	n.check(n.catalog.Start(n.ctx))
}

func named(local string) spec.Name { return spec.DefaultNamespace.Name(local) }

// apply returns a refusal with its line.
func (n *node) apply(yaml string, deleteData bool) error {
	manifests, err := spec.ParseManifests([]spec.File{{Name: "test.yaml", Text: []byte(yaml)}}, spec.DefaultNamespace)
	n.check(err)
	var resources []*spec.Resource
	for _, manifest := range manifests {
		resources = append(resources, manifest.Resource)
	}
	_, err = n.catalog.Apply(n.ctx, resources, deleteData)
	if refusal, ok := errors.AsType[*catalog.ResourceError](err); ok {
		if i := slices.IndexFunc(resources, func(r *spec.Resource) bool { return r.Kind == refusal.Kind && r.Name == refusal.Name }); i >= 0 {
			return manifests[i].Locate(refusal.Err)
		}
	}
	return err
}

// tryProduce writes what the topic "events" lacks of some payloads, as a producer that resumes would.
func (n *node) tryProduce(ctx context.Context, all []string) error {
	topic, err := n.broker.Topic(ctx, named("events"))
	if err != nil {
		return err
	}
	write := broker.Write{Writer: "test", To: uint64(len(all))}
	if write.From, err = topic.WriterPosition(ctx, write.Writer); err != nil || write.From == write.To {
		return err
	}
	var batches message.Batches
	for i, payload := range all[write.From:] {
		if batches.Add(&message.Message{Payload: []byte(payload), Key: fmt.Append(nil, i)}); i%3 == 0 {
			write.Entries = append(write.Entries, batches.Take()...)
		}
	}
	write.Entries = append(write.Entries, batches.Take()...)
	return topic.Write(ctx, write)
}

// eventually retries something that passing faults may fail.
func (n *node) eventually(try func() error) {
	n.t.Helper()
	var backoff fault.Backoff
	for err := try(); err != nil; err = try() {
		if backoff.Wait(n.ctx) != nil {
			n.t.Fatalf("it never came about: %v", err)
		}
	}
}

func (n *node) produce(all ...string) {
	n.t.Helper()
	n.eventually(func() error { return n.tryProduce(n.ctx, all) })
}

// consume returns all that a topic holds once the pipeline has caught up.
func (n *node) consume(name string) (payloads []string) {
	n.t.Helper()
	n.status()
	n.check(n.pipelines.CatchUp(n.ctx, named(name)))
	topic, err := n.broker.Topic(n.ctx, named(name))
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	n.check(err)
	reader := topic.NewReader(0)
	defer reader.Close()
	for {
		messages, err := reader.Read(n.ctx, 1<<20)
		if n.check(err); len(messages) == 0 {
			return payloads
		}
		for i := range messages {
			payloads = append(payloads, string(messages[i].Payload))
		}
	}
}

// status waits for the pipeline "p" to have started.
func (n *node) status() (status Status) {
	n.t.Helper()
	n.eventually(func() error {
		reported, err := n.pipelines.Status(n.ctx, n.catalog.Find(spec.KindPipeline, named("p")))
		if status, _ = reported.(Status); err == nil && status.Phase == "Starting" {
			return errors.New("it is starting")
		}
		return err
	})
	return status
}

func (n *node) expect(topic string, want ...string) {
	n.t.Helper()
	if got := n.consume(topic); !slices.Equal(got, want) {
		n.t.Fatalf("topic %s has\n%q\nand not\n%q", topic, got, want)
	}
}
