package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"strings"
	"weak"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

// TopicOptions are settings for where a topic's manifest has none. Those left unset stay as they are.
type TopicOptions struct {
	KeepForever bool
	Columns     spec.Columns
}

// Topic returns a topic that exists, or else fault.NotFound.
func (b *Broker) Topic(ctx context.Context, name spec.Name) (*Topic, error) {
	if t := b.loadedTopic(name); t != nil {
		return t, nil
	}
	unlock, err := b.busy.lock(ctx, topicKey(name))
	if err != nil {
		return nil, err
	}
	defer unlock()
	return b.load(ctx, name)
}

// EnsureTopic returns a topic, which it creates if need be.
func (b *Broker) EnsureTopic(ctx context.Context, name spec.Name, options TopicOptions) (*Topic, error) {
	if t := b.loadedTopic(name); t != nil && !options.KeepForever && len(options.Columns) == 0 {
		return t, nil
	}
	return b.configure(ctx, name, func(d *descriptor) {
		if options.KeepForever {
			d.Defaults.Retention = new(spec.Forever)
		}
		if len(options.Columns) > 0 {
			d.Defaults.Columns = slices.Clone(options.Columns)
		}
	})
}

// configure edits a topic's descriptor, a new one if the topic is missing, and stores it if that changes it.
func (b *Broker) configure(ctx context.Context, name spec.Name, edit func(*descriptor)) (*Topic, error) {
	key, shard := topicKey(name), b.shardOf(name)
	unlock, err := b.busy.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, exists, err := shard.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	var record log.Record
	var d *descriptor
	if exists {
		record.Essential() // a shorter retention is one way out of a full disk
		d, err = decodeDescriptor(key, stored)
	} else {
		d = &descriptor{Format: stateFormat, Log: shard.NewID(), Created: b.creationTime()}
		err = name.Validate()
	}
	if err != nil {
		return nil, err
	}
	edit(d)
	value, err := json.Marshal(d)
	if err == nil && !bytes.Equal(value, stored) {
		record.Put(key, value)
		err = shard.commit(&record)
	}
	if err != nil {
		return nil, err
	}
	t := b.loadedTopic(name)
	if t == nil {
		return b.remember(name, d), nil
	}
	t.descriptor.Store(d)
	return t, nil
}

// creationTime is the time in Unix milliseconds, but later than it was the last time.
func (b *Broker) creationTime() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastCreated = max(b.lastCreated+1, b.now().UnixMilli())
	return b.lastCreated
}

func (b *Broker) loadedTopic(name spec.Name) *Topic {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.loaded[name].Value()
}

func (b *Broker) loadedTopics() []*Topic {
	b.mu.Lock()
	defer b.mu.Unlock()
	var topics []*Topic
	for _, pointer := range b.loaded {
		if t := pointer.Value(); t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

// load needs the lock on the topic's key.
func (b *Broker) load(ctx context.Context, name spec.Name) (*Topic, error) {
	if t := b.loadedTopic(name); t != nil {
		return t, nil
	}
	value, ok, err := b.shardOf(name).Get(ctx, topicKey(name))
	if err != nil {
		return nil, err
	}
	if !ok {
		return nil, fault.NotFound.Errorf("there is no topic %q in %s", name.Local, name.Namespace)
	}
	d, err := decodeDescriptor(topicKey(name), value)
	if err != nil {
		return nil, err
	}
	return b.remember(name, d), nil
}

// remember makes the one Topic of its name, which lasts for as long as anything else refers to it.
func (b *Broker) remember(name spec.Name, d *descriptor) *Topic {
	t := &Topic{broker: b, shard: b.shardOf(name), name: name, id: d.Log, prefix: contentsPrefix(d.Log)}
	t.descriptor.Store(d)
	pointer := weak.Make(t)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loaded[name] = pointer
	runtime.AddCleanup(t, func(name spec.Name) { b.forget(name, pointer) }, name)
	return t
}

func (b *Broker) forget(name spec.Name, pointer weak.Pointer[Topic]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.loaded[name] == pointer {
		delete(b.loaded, name)
	}
}

// TopicNames lists the topics of a namespace in order.
func (b *Broker) TopicNames(ctx context.Context, namespace spec.Namespace) ([]spec.Name, error) {
	return b.names(ctx, topicKey(namespace.Name("")))
}

func (b *Broker) names(ctx context.Context, prefix string) ([]spec.Name, error) {
	var names []spec.Name
	for _, shard := range b.shards {
		var malformed error
		err := shard.Scan(ctx, prefix, func(key string, _ []byte) bool {
			var name spec.Name
			if name.UnmarshalText([]byte(key[len(topicPrefix):])) != nil {
				malformed = damagedKey(key)
			}
			names = append(names, name)
			return malformed == nil
		})
		if err := cmp.Or(err, malformed); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(names, func(a, b spec.Name) int { return strings.Compare(a.Local, b.Local) })
	return names, nil
}

// DeleteTopic discards a topic with its messages and subscriptions, unless it is held. A missing one is no error.
func (b *Broker) DeleteTopic(ctx context.Context, name spec.Name) error {
	return b.deleteTopic(ctx, name, func(string) bool { return false })
}

// deleteTopic disregards the holds of those that are leaving.
func (b *Broker) deleteTopic(ctx context.Context, name spec.Name, leaving func(holder string) bool) error {
	unlock, err := b.busy.lock(ctx, topicKey(name))
	if err != nil {
		return err
	}
	defer unlock()
	t, err := b.load(ctx, name)
	if err != nil {
		return ignoreNotFound(err)
	}
	t.admin.Lock()
	defer t.admin.Unlock()
	if err := t.checkUnheld(ctx, leaving); err != nil {
		return err
	}
	// The Topic ends here even if the record fails. Whatever is then in the state is loaded afresh.
	b.forget(name, weak.Make(t))
	t.shard.exclusively(func() { t.deleted.Store(true) })
	for _, s := range t.loadedSubscriptions() {
		s.discard()
	}
	var record log.Record
	record.Essential()
	record.Delete(topicKey(name))
	record.DeletePrefix(t.prefix)
	record.Drop(t.id)
	return t.shard.commit(&record)
}

func ignoreNotFound(err error) error {
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}
