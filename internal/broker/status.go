package broker

import (
	"context"
	"maps"
	"slices"
	"strings"

	"weir/internal/broker/dispatch"
	"weir/internal/log"
	"weir/internal/spec"
)

// Status reports on a topic. Every count is of messages, unless it says otherwise.
type Status struct {
	Messages  uint64        `json:"messages"`
	Bytes     uint64        `json:"bytes"`
	Retention spec.Duration `json:"retention"`
	// Backlog is the largest of the subscriptions'.
	Backlog       uint64               `json:"backlog"`
	Subscriptions []SubscriptionStatus `json:"subscriptions,omitempty"`
	Holders       []HolderStatus       `json:"holders,omitempty"`
	Producers     []Client             `json:"producers,omitempty"`
}

// SubscriptionStatus reports on a subscription. It has a type only while it has consumers.
type SubscriptionStatus struct {
	Name      string           `json:"name"`
	Type      string           `json:"type,omitempty"`
	Durable   bool             `json:"durable"`
	Backlog   uint64           `json:"backlog"`
	Consumers []ConsumerStatus `json:"consumers,omitempty"`
}

// ConsumerStatus reports on a connected consumer.
type ConsumerStatus struct {
	Client
	Permits               int64  `json:"permits"`
	UnacknowledgedEntries uint64 `json:"unacknowledgedEntries"`
}

// HolderStatus says how many messages a pipeline or table keeps from retention.
type HolderStatus struct {
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
}

// Client says who a producer or consumer is.
type Client struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// Status returns a topic's Status.
func (b *Broker) Status(ctx context.Context, resource *spec.Resource) (any, error) {
	t, err := b.Topic(ctx, resource.Name)
	if err != nil {
		return nil, err
	}
	return t.Status(ctx)
}

// Status reports on the topic.
func (t *Topic) Status(ctx context.Context) (Status, error) {
	t.admin.Lock()
	defer t.admin.Unlock()
	bounds, err := t.Bounds(ctx)
	if err != nil {
		return Status{}, err
	}
	kept, err := t.measure(ctx, bounds.Start, bounds.End)
	if err != nil {
		return Status{}, err
	}
	status := Status{Messages: kept.messages, Bytes: kept.bytes, Retention: t.retention(), Producers: t.producerClients()}
	if status.Holders, err = t.holderStatuses(ctx, bounds); err != nil {
		return Status{}, err
	}
	status.Subscriptions, err = t.subscriptionStatuses(ctx, bounds.End)
	for _, s := range status.Subscriptions {
		status.Backlog = max(status.Backlog, s.Backlog)
	}
	return status, err
}

// MessagesFrom counts the messages that the topic has from a position on.
func (t *Topic) MessagesFrom(ctx context.Context, from Position) (uint64, error) {
	t.admin.Lock()
	defer t.admin.Unlock()
	bounds, err := t.Bounds(ctx)
	if err != nil {
		return 0, err
	}
	rest, err := t.measure(ctx, clamp(from, bounds), bounds.End)
	return rest.messages, err
}

func (t *Topic) producerClients() []Client {
	t.mu.Lock()
	defer t.mu.Unlock()
	var clients []Client
	for _, name := range slices.Sorted(maps.Keys(t.producers)) {
		clients = append(clients, t.producers[name].client)
	}
	return clients
}

func (t *Topic) holderStatuses(ctx context.Context, bounds log.Bounds) ([]HolderStatus, error) {
	holds, err := t.holds(ctx)
	if err != nil {
		return nil, err
	}
	var statuses []HolderStatus
	for _, hold := range holds {
		held, err := t.measure(ctx, clamp(hold.words[0], bounds), bounds.End)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, HolderStatus{Name: hold.name, Messages: held.messages})
	}
	return statuses, nil
}

func (t *Topic) subscriptionStatuses(ctx context.Context, end Position) ([]SubscriptionStatus, error) {
	stored, err := t.shard.scanWords(ctx, t.prefix+subscriptionKeys, 2)
	for i := 0; i < len(stored) && err == nil; i++ {
		_, err = t.findSubscription(ctx, stored[i].name)
	}
	if err != nil {
		return nil, err
	}
	var statuses []SubscriptionStatus
	for _, s := range t.loadedSubscriptions() {
		status, err := s.status(ctx, end)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
	}
	slices.SortFunc(statuses, func(a, b SubscriptionStatus) int { return strings.Compare(a.Name, b.Name) })
	return statuses, nil
}

// status needs the topic's admin lock.
func (s *subscription) status(ctx context.Context, end Position) (status SubscriptionStatus, err error) {
	s.mu.Lock()
	status = SubscriptionStatus{Name: s.name, Durable: s.durable}
	for _, c := range s.consumers {
		status.Type = typeName(s.dispatcher.Shared())
		status.Consumers = append(status.Consumers, c.status())
	}
	spans, partial := s.dispatcher.Cursor().Backlog(end)
	s.mu.Unlock()
	status.Backlog, err = s.topic.countBacklog(ctx, spans, partial)
	return status, err
}

// status needs the subscription's lock.
func (c *Consumer) status() ConsumerStatus {
	return ConsumerStatus{c.options.Client, c.member.Permits(), c.subscription.dispatcher.Unacknowledged(&c.member)}
}

// Status reports on the consumer's subscription, with this as its only consumer.
func (c *Consumer) Status(ctx context.Context) (SubscriptionStatus, error) {
	s := c.subscription
	s.topic.admin.Lock()
	defer s.topic.admin.Unlock()
	status, err := s.status(ctx, s.topic.end.Load())
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Consumers = []ConsumerStatus{c.status()}
	return status, err
}

func (t *Topic) countBacklog(ctx context.Context, spans []dispatch.Span, partial map[Position]int) (uint64, error) {
	backlog, err := t.countMessages(ctx, spans)
	if err != nil {
		return 0, err
	}
	for position, remaining := range partial {
		batch, err := t.measure(ctx, position, position+1)
		if err != nil {
			return 0, err
		}
		backlog -= batch.messages - min(batch.messages, uint64(remaining))
	}
	return backlog, nil
}

// countMessages asks the log about each span, unless there is no batch among or between them.
func (t *Topic) countMessages(ctx context.Context, spans []dispatch.Span) (count uint64, err error) {
	if len(spans) == 0 {
		return 0, nil
	}
	all := dispatch.Span{From: spans[0].From, To: spans[len(spans)-1].To}
	size, err := t.measure(ctx, all.From, all.To)
	unbatched := size.messages == all.Len()
	for i := 0; i < len(spans) && err == nil; i++ {
		if size.messages = spans[i].Len(); !unbatched {
			size, err = t.measure(ctx, spans[i].From, spans[i].To)
		}
		count += size.messages
	}
	return count, err
}

func typeName(shared bool) string {
	if shared {
		return "Shared"
	}
	return "Exclusive"
}

func clamp(position Position, bounds log.Bounds) Position {
	return min(max(position, bounds.Start), bounds.End)
}
