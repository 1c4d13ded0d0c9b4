package broker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
)

var (
	_ catalog.Controller = (*Broker)(nil)
	_ catalog.Undeclared = (*Broker)(nil)
)

// Check refuses to delete a topic that is being read, and to discard messages without consent.
func (b *Broker) Check(ctx context.Context, change catalog.Change) error {
	if change.Old == change.New {
		return nil
	}
	t, err := b.Topic(ctx, cmp.Or(change.New, change.Old).Name)
	if err != nil {
		return ignoreNotFound(err)
	}
	t.admin.Lock()
	defer t.admin.Unlock()
	if change.New == nil {
		return t.checkDeletion(ctx, change)
	}
	if change.DeleteData {
		return nil
	}
	return t.checkRetention(ctx, t.descriptor.Load().retentionUnder(change.New.Spec.(*spec.Topic)))
}

func (t *Topic) checkDeletion(ctx context.Context, change catalog.Change) error {
	err := t.checkUnheld(ctx, func(holder string) bool {
		kindText, nameText, _ := strings.Cut(holder, " ")
		kind, kindErr := spec.ParseKind(kindText)
		name, nameErr := spec.ParseName(nameText, t.name.Namespace)
		return kindErr == nil && nameErr == nil && change.After.Find(kind, name) == nil
	})
	if err != nil || change.DeleteData {
		return err
	}
	bounds, err := t.Bounds(ctx)
	if err != nil || bounds.Start == bounds.End {
		return err
	}
	lost, err := t.measure(ctx, bounds.Start, bounds.End)
	if err != nil {
		return err
	}
	return fault.Conflict.Errorf("deleting it would discard %s; add --delete-data to go ahead", lost)
}

func (t *Topic) checkRetention(ctx context.Context, retention spec.Duration) error {
	bounds, err := t.Bounds(ctx)
	if err != nil || retention >= t.retention() {
		return err
	}
	from, err := t.firstWithin(ctx, t.retention(), bounds)
	if err != nil {
		return err
	}
	to, err := t.firstWithin(ctx, retention, bounds)
	if err != nil || to <= from {
		return err
	}
	lost, err := t.measure(ctx, from, to)
	if err != nil {
		return err
	}
	return &spec.FieldError{Path: "spec.retention", Err: fault.Conflict.Errorf(
		"shortening it from %s to %s would discard %s; add --delete-data to go ahead", t.retention(), retention, lost)}
}

// amount is the size of a run of entries.
type amount struct{ messages, bytes uint64 }

func (a amount) String() string {
	return fmt.Sprintf("%s %s (%s)", humanize.Comma(int64(a.messages)),
		english.PluralWord(int(min(a.messages, 2)), "message", ""), humanize.IBytes(a.bytes))
}

// measure needs admin, so that the entries stay.
func (t *Topic) measure(ctx context.Context, from, to Position) (amount, error) {
	messagesBefore, bytesBefore, err := t.shard.TotalsAt(ctx, t.id, from)
	if err != nil {
		return amount{}, err
	}
	messages, bytes, err := t.shard.TotalsAt(ctx, t.id, to)
	return amount{messages - messagesBefore, bytes - bytesBefore}, err
}

// ColumnsIn returns the columns that a topic has, or will have, once the catalog is as in a view.
func (b *Broker) ColumnsIn(ctx context.Context, view catalog.View, name spec.Name) (spec.Columns, error) {
	var declared *spec.Topic
	if resource := view.Find(spec.KindTopic, name); resource != nil {
		declared = resource.Spec.(*spec.Topic)
	}
	t, err := b.Topic(ctx, name)
	if err != nil {
		return new(descriptor).columnsUnder(declared), ignoreNotFound(err)
	}
	return t.descriptor.Load().columnsUnder(declared), nil
}

// Reconcile creates a declared topic or gives it its new settings.
func (b *Broker) Reconcile(ctx context.Context, resource *spec.Resource) error {
	t, err := b.configure(ctx, resource.Name, func(d *descriptor) { d.Declared = resource.Spec.(*spec.Topic) })
	if err != nil {
		return err
	}
	return t.trim(ctx)
}

// Remove discards a topic. Check has made sure that those who hold it are going too.
func (b *Broker) Remove(ctx context.Context, resource *spec.Resource) error {
	return b.deleteTopic(ctx, resource.Name, func(string) bool { return true })
}

// FindUndeclared describes a topic that has no manifest, or returns nil.
func (b *Broker) FindUndeclared(ctx context.Context, name spec.Name) (*spec.Resource, error) {
	t, err := b.Topic(ctx, name)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	d := t.descriptor.Load()
	if d.Declared != nil {
		return nil, nil
	}
	return &spec.Resource{Kind: spec.KindTopic, Name: name, Created: time.UnixMilli(d.Created).UTC(), Spec: new(d.Defaults)}, nil
}

// ListUndeclared describes the topics of a namespace that have no manifest.
func (b *Broker) ListUndeclared(ctx context.Context, namespace spec.Namespace) ([]*spec.Resource, error) {
	names, err := b.TopicNames(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var resources []*spec.Resource
	for _, name := range names {
		resource, err := b.FindUndeclared(ctx, name)
		if err != nil {
			return nil, err
		}
		if resource != nil {
			resources = append(resources, resource)
		}
	}
	return resources, nil
}
