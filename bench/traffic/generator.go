package traffic

import (
	"context"
	"sync"

	"weir/internal/gateway/pulsar/wire"
)

// Generator is the [Driver] that writes frames itself, with one connection for all producers and one for all consumers.
type Generator struct {
	progress
	shape     Shape
	producers *producers
	consumers *consumers
	readers   sync.WaitGroup
}

// NewGenerator connects to host:port and opens new topics whose names start with prefix.
func NewGenerator(ctx context.Context, address, prefix string, shape Shape) (Driver, error) {
	g := &Generator{progress: newProgress(), shape: shape}
	in, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	out, err := dial(ctx, address)
	if err != nil {
		in.Close()
		return nil, err
	}
	g.consumers, g.producers = newConsumers(in, shape, &g.progress), newProducers(out, shape, &g.progress)
	if err := g.open(prefix); err != nil {
		g.Close()
		return nil, err
	}
	g.readers.Go(func() { g.fail(g.consumers.read()) })
	g.readers.Go(func() { g.fail(g.producers.read()) })
	return g, nil
}

func (g *Generator) open(prefix string) error {
	// Pulsar serves a topic only after a look-up has given it an owner.
	err := g.producers.conn.ask(g.shape.Topics, func(topic int) *wire.Command {
		return &wire.Command{Type: wire.Command_LOOKUP.Enum(), Lookup: &wire.Lookup{
			Topic: new(topicName(prefix, topic)), RequestId: new(uint64(topic)),
		}}
	})
	if err != nil {
		return err
	}
	if err := g.consumers.subscribe(prefix); err != nil {
		return err
	}
	return g.producers.create(prefix)
}

// Round sends until the limit, and returns once the server has confirmed every acknowledgement.
func (g *Generator) Round(ctx context.Context, limit Limit) (Result, error) {
	result, err := g.round(ctx, g.shape, limit, g.producers.send)
	if err != nil {
		return Result{}, err
	}
	asked, err := g.consumers.confirmAcks()
	if err != nil {
		return Result{}, err
	}
	return result, g.await(ctx, g.consumers.confirmed, asked, "answers to acknowledgements")
}

// Close disconnects.
func (g *Generator) Close() {
	g.producers.conn.Close()
	g.consumers.conn.Close()
	g.readers.Wait()
}
