package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"weir/internal/broker/rows"
	"weir/internal/spec"
)

// catchUpLimit bounds how long a read waits for what was acknowledged before it to come through.
const catchUpLimit = 10 * time.Second

// catchUp runs a wait for no longer than catchUpLimit.
func (c *call) catchUp(wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, catchUpLimit)
	defer cancel()
	err := wait(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("it did not catch up within %s", catchUpLimit)
	}
	return err
}

// catchUpTopic waits for what writes a topic: pipelines, or the table whose dead letters it holds.
func (g *gateway) catchUpTopic(ctx context.Context, name spec.Name) error {
	for _, resource := range g.Catalog.All(spec.KindTable) {
		if rows.DeadLetterTopic(resource) == name {
			return g.catchUpTable(ctx, resource)
		}
	}
	return g.Pipelines.CatchUp(ctx, name)
}

func (g *gateway) catchUpTable(ctx context.Context, resource *spec.Resource) error {
	declared, _ := resource.Spec.(*spec.Table)
	if declared.From == nil {
		return nil
	}
	// Even if a pipeline is stuck, the table can have what has come through.
	upstream := g.Pipelines.CatchUp(ctx, resource.Name.Namespace.Name(declared.From.Topic))
	return cmp.Or(upstream, g.Tables.CatchUp(ctx, resource.Name))
}
