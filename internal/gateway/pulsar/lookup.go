package pulsar

import (
	"strings"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
	"weir/internal/spec"
)

const (
	protocolVersion = 19
	persistent      = "persistent://"
	nonPersistent   = "non-persistent://"
	// coordinatorTopic is where a client looks for the coordinators of transactions.
	coordinatorTopic = persistent + "pulsar/system/transaction_coordinator_assign"
)

func (c *connection) connect(request *wire.Connect) error {
	identity, err := c.authenticate(request)
	if err != nil {
		c.answer(noRequest, err)
		return err
	}
	c.connected, c.identity = true, identity
	c.silentPeriods.Store(0)
	c.replies.add(&wire.Command{Type: wire.Command_CONNECTED.Enum(), Connected: &wire.Connected{
		ServerVersion:   new("Weir"),
		ProtocolVersion: new(min(request.GetProtocolVersion(), protocolVersion)),
		MaxMessageSize:  new(int32(message.MaxSize)),
		Features:        &wire.Features{PartitionsWithoutAutoCreation: new(true)},
	}})
	return nil
}

func (c *connection) authenticate(request *wire.Connect) (access.Identity, error) {
	// A proxy names the client that it speaks for, and that client may be anywhere.
	credentials := access.Credentials{Local: access.IsLoopback(c.socket.RemoteAddr().String()) && request.OriginalPrincipal == nil}
	switch method := request.GetAuthMethod(); method {
	case "", "none":
	case "token":
		credentials.Token = string(request.AuthData)
	default:
		return access.Identity{}, fault.Unauthenticated.Errorf("Weir does not support authentication by %.40q yet; use a token", method)
	}
	return c.server.guard.Authenticate(credentials)
}

// parseTopic reads a topic's name in any of the forms that clients send.
// A bad one is not given the code INVALID_TOPIC_NAME, which the C++ client retries until it times out.
func parseTopic(topic string) (spec.Name, error) {
	if strings.HasPrefix(topic, nonPersistent) {
		return spec.Name{}, unsupported("non-persistent topics")
	}
	return spec.ParseName(strings.TrimPrefix(topic, persistent), spec.DefaultNamespace)
}

func (c *connection) authorize(action access.Action, name spec.Name) error {
	return c.server.guard.Authorize(c.identity, action, spec.KindTopic, name)
}

// authorizeLookUp lets by a name that no topic can have, to be refused when it is opened: clients show the text of
// that refusal, and only the code of a look-up's.
func (c *connection) authorizeLookUp(topic string) (spec.Name, error) {
	if topic == coordinatorTopic {
		return spec.Name{}, unsupported("transactions")
	}
	if name, err := parseTopic(topic); err == nil {
		return name, c.authorize(access.Inspect, name)
	}
	return spec.Name{}, nil
}

// openTopic finds a topic for an action, and creates it if it is missing and that is wanted.
func (c *connection) openTopic(topic string, action access.Action, create bool) (*broker.Topic, error) {
	name, err := parseTopic(topic)
	if err == nil {
		err = c.authorize(action, name)
	}
	if err != nil {
		return nil, err
	}
	t, err := c.server.broker.Topic(c.ctx, name)
	if !create || fault.KindOf(err) != fault.NotFound {
		return t, err
	}
	if err := c.authorize(access.Create, name); err != nil {
		return nil, err
	}
	return c.server.broker.EnsureTopic(c.ctx, name, broker.TopicOptions{})
}

// lookUp tells the client to go on using the address that it was given, the only one known to work from where it is.
func (c *connection) lookUp(request *wire.Lookup) {
	response := &wire.LookupResponse{RequestId: request.RequestId}
	if _, err := c.authorizeLookUp(request.GetTopic()); err != nil {
		response.Outcome, response.Code, response.Text = wire.LookupResponse_FAILED.Enum(), codeOf(err), textOf(err)
	} else {
		response.Outcome, response.Url = wire.LookupResponse_CONNECT.Enum(), new("pulsar://"+c.socket.LocalAddr().String())
		response.Authoritative, response.ProxyThroughServiceUrl = new(true), new(true)
	}
	c.replies.add(&wire.Command{Type: wire.Command_LOOKUP_RESPONSE.Enum(), LookupResponse: response})
}

// partitions answers that a topic has none.
func (c *connection) partitions(request *wire.Partitions) {
	name, err := c.authorizeLookUp(request.GetTopic())
	if err == nil && !request.GetAutoCreate() {
		_, err = c.server.broker.Topic(c.ctx, name)
	}
	response := &wire.PartitionsResponse{RequestId: request.RequestId}
	if err != nil {
		response.Outcome, response.Code, response.Text = wire.PartitionsResponse_FAILED.Enum(), codeOf(err), textOf(err)
	} else {
		response.Outcome, response.Partitions = wire.PartitionsResponse_SUCCESS.Enum(), new(uint32(0))
	}
	c.replies.add(&wire.Command{Type: wire.Command_PARTITIONS_RESPONSE.Enum(), PartitionsResponse: response})
}

// listTopics serves subscriptions by pattern. It leaves the matching to the client.
func (c *connection) listTopics(request *wire.ListTopics) {
	const onlyNonPersistent = 1
	var names []spec.Name
	namespace, err := spec.ParseNamespace(request.GetNamespace())
	if err == nil {
		err = c.authorize(access.Inspect, namespace.Name(""))
	}
	if err == nil && request.GetMode() != onlyNonPersistent {
		names, err = c.server.broker.TopicNames(c.ctx, namespace)
	}
	response := &wire.ListTopicsResponse{RequestId: request.RequestId}
	for _, name := range names {
		response.Topics = append(response.Topics, persistent+name.String())
	}
	if response.SizeVT() > message.MaxSize {
		err = fault.TooLarge.Errorf("the names of the %d topics in %s do not fit in a frame", len(names), namespace)
	}
	if err != nil {
		c.answer(request.GetRequestId(), err)
		return
	}
	c.replies.add(&wire.Command{Type: wire.Command_LIST_TOPICS_RESPONSE.Enum(), ListTopicsResponse: response})
}
