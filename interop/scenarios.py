"""What the Go tests do with Python's Pulsar client: scenarios.py SCENARIO URL ADMIN_TOKEN."""

import queue
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import pulsar
from pulsar import CompressionType, ConsumerType, MessageId

SCENARIO, URL, ADMIN_TOKEN = sys.argv[1:]
PATIENCE_MS = 20_000
ENCODED_EVENTS = 120
COMPRESSIONS = {
    "none": CompressionType.NONE,
    "lz4": CompressionType.LZ4,
    "zlib": CompressionType.ZLib,
    "zstd": CompressionType.ZSTD,
    "snappy": CompressionType.SNAPPY,
}


def connect(**options: Any) -> pulsar.Client:
    return pulsar.Client(URL, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn), **options)


def ask_server_to(action: str) -> None:
    """Has the Go test restart or crash the server, and waits until it is back."""
    print(f"\n{action}", flush=True)
    sys.stdin.readline()


def event(n: int) -> bytes:
    return b'{"n":%d,"padding":"%s"}' % (n, b"x" * (n % 50))


def labels(n: int) -> tuple[str, dict[str, str], int]:
    """Returns the key, properties and event time that both clients give to event n."""
    return f"key-{n}", {"n": str(n), "place": "Zürich"}, 1000 + n


def send_async(producer: pulsar.Producer, numbers: range) -> Callable[[], list[MessageId]]:
    """Sends events, and returns a function that waits for their ids."""
    outcomes: queue.Queue[tuple[pulsar.Result, MessageId]] = queue.Queue()
    for n in numbers:
        key, properties, event_time = labels(n)
        producer.send_async(
            event(n),
            lambda result, sent: outcomes.put((result, MessageId.deserialize(sent.serialize()))),
            partition_key=key,
            properties=properties,
            event_timestamp=event_time,
        )

    def wait() -> list[MessageId]:
        results, ids = zip(*(outcomes.get() for _ in numbers), strict=True)
        assert set(results) == {pulsar.Result.Ok}, set(results)
        return list(ids)

    return wait


def create_producer(client: pulsar.Client, topic: str, batch: int, **options: Any) -> pulsar.Producer:
    """Returns a producer of batches of the given size or, if that is 0, of unbatched messages."""
    return client.create_producer(
        topic, batching_enabled=batch > 0, batching_max_messages=max(batch, 2), block_if_queue_full=True, **options
    )


def fill(client: pulsar.Client, topic: str, count: int, batch: int = 0, **options: Any) -> list[MessageId]:
    return send_async(create_producer(client, topic, batch, **options), range(count))()


def subscribe(client: pulsar.Client, topic: str, **options: Any) -> pulsar.Consumer:
    return client.subscribe(topic, "s", initial_position=pulsar.InitialPosition.Earliest, **options)


def receive(consumer: pulsar.Consumer, count: int) -> list[pulsar.Message]:
    return [consumer.receive(PATIENCE_MS) for _ in range(count)]


def read(client: pulsar.Client, topic: str, start: MessageId = MessageId.earliest, **options: Any) -> list[pulsar.Message]:
    """Reads for as long as the reader says that there is more."""
    reader = client.create_reader(topic, start, **options)
    messages = []
    while reader.has_message_available():
        messages.append(reader.read_next(PATIENCE_MS))
    reader.close()
    return messages


def expect(messages: list[pulsar.Message], numbers: Iterable[int]) -> None:
    got, want = [message.data() for message in messages], [event(n) for n in numbers]
    assert got == want, f"got {len(got)} messages from {got[:3]}, want {len(want)} from {want[:3]}"


@contextmanager
def raises(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


def look_up(client: pulsar.Client) -> None:
    full = "persistent://public/default/t"
    for n, name in enumerate(["t", "public/default/t", full]):
        client.create_producer(name).send(event(n))
    expect(read(client, "t"), range(3))
    assert client.get_topic_partitions("t") == [full]


def write_encodings(client: pulsar.Client) -> None:
    for name, compression in COMPRESSIONS.items():
        fill(client, f"{name}_batched", ENCODED_EVENTS, 50, compression_type=compression)
        fill(client, f"{name}_single", ENCODED_EVENTS, compression_type=compression)


def read_encodings(client: pulsar.Client) -> None:
    for topic in (f"{name}_{form}" for name in COMPRESSIONS for form in ("batched", "single")):
        messages = receive(subscribe(client, topic), ENCODED_EVENTS)
        expect(messages, range(ENCODED_EVENTS))
        for n, message in enumerate(messages):
            assert (message.partition_key(), message.properties(), message.event_timestamp()) == labels(n), (topic, n)


def read_produced(client: pulsar.Client) -> None:
    expect(receive(subscribe(client, "t"), 20_000), range(20_000))
    expect(read(client, "t"), range(20_000))


def exclusive(client: pulsar.Client) -> None:
    fill(client, "t", 10)
    first = subscribe(client, "t")
    with raises(pulsar.ConsumerBusy):
        subscribe(client, "t")
    first.acknowledge_cumulative(receive(first, 10)[3])
    first.close()
    expect(receive(subscribe(client, "t"), 6), range(4, 10))


def shared(client: pulsar.Client) -> None:
    leaving, staying = (subscribe(client, "t", consumer_type=ConsumerType.Shared, receiver_queue_size=10) for _ in range(2))
    fill(client, "t", 500)
    done = receive(leaving, 100)[:50]
    for message in done:
        leaving.acknowledge(message)
    done += receive(staying, 100)
    leaving.close()
    done += receive(staying, 350)
    expect(sorted(done, key=lambda message: message.event_timestamp()), range(500))


def readers(client: pulsar.Client) -> None:
    for batch in (0, 10):
        topic = f"t{batch}"
        expect(read(client, topic), [])
        ids = fill(client, topic, 50, batch)
        expect(read(client, topic), range(50))
        expect(read(client, topic, ids[23]), range(24, 50))
        expect(read(client, topic, ids[23], start_message_id_inclusive=True), range(23, 50))
        expect(read(client, topic, ids[49]), [])
        latest = client.create_reader(topic, MessageId.latest)
        assert not latest.has_message_available()
        client.create_producer(topic).send(event(50))
        expect([latest.read_next(PATIENCE_MS)], [50])


def small_queues(client: pulsar.Client) -> None:
    for kind in (ConsumerType.Exclusive, ConsumerType.Shared):
        fill(client, kind.name, 300, 40)
        expect(receive(subscribe(client, kind.name, consumer_type=kind, receiver_queue_size=1), 300), range(300))
    fill(client, "single", 20)
    without_queue = subscribe(client, "single", receiver_queue_size=0)
    expect([without_queue.receive() for _ in range(20)], range(20))


def acknowledgements_survive(client: pulsar.Client) -> None:
    batches = {"single": 0, "batched": 10}
    for topic, batch in batches.items():
        fill(client, topic, 60, batch)
        consumer = subscribe(client, topic, batch_index_ack_enabled=True)
        for n, message in enumerate(receive(consumer, 60)):
            if n % 3 != 2:
                consumer.acknowledge(message)
        consumer.close()
    ask_server_to("restart")
    for topic in batches:
        expect(receive(subscribe(client, topic, batch_index_ack_enabled=True), 20), range(2, 60, 3))


def redelivery(client: pulsar.Client) -> None:
    fill(client, "t", 3)
    consumer = subscribe(client, "t", consumer_type=ConsumerType.Shared, negative_ack_redelivery_delay_ms=100)
    done, failing, _ = receive(consumer, 3)
    consumer.acknowledge(done)
    for count in (1, 2):
        consumer.negative_acknowledge(failing)
        failing = consumer.receive(PATIENCE_MS)
        assert (failing.data(), failing.redelivery_count()) == (event(1), count)
    consumer.redeliver_unacknowledged_messages()
    expect(receive(consumer, 2), [1, 2])


def sends_across_kills(client: pulsar.Client) -> None:
    """A send whose receipt was lost is repeated by the client, so a message may be stored twice, but never lost."""
    kills, burst = 3, 3000
    producer = create_producer(client, "t", 20)
    for kill in range(kills):
        wait = send_async(producer, range(kill * burst, (kill + 1) * burst))
        ask_server_to("crash")
        wait()
    expect(list({message.data(): message for message in read(client, "t")}.values()), range(kills * burst))


def tokens(client: pulsar.Client) -> None:
    private = "persistent://acme/shop/t"
    admin = connect(authentication=pulsar.AuthenticationToken(ADMIN_TOKEN))
    fill(admin, private, 3)
    expect(read(admin, private), range(3))
    admin.close()
    with raises(pulsar.AuthorizationError):
        client.create_producer(private)
    with raises(pulsar.AuthorizationError):
        subscribe(client, private)
    # The client retries a refused connection until its operation times out.
    wrong = connect(authentication=pulsar.AuthenticationToken("wrong"), operation_timeout_seconds=1)
    with raises(pulsar.PulsarException):
        wrong.create_producer("t")
    wrong.close()


def unsupported(client: pulsar.Client) -> None:
    """An answer that the client took for a passing fault would show here as a Timeout."""
    attempts: list[Callable[[], object]] = [
        lambda: subscribe(client, "t", consumer_type=ConsumerType.Failover),
        lambda: subscribe(client, "t", consumer_type=ConsumerType.KeyShared),
        lambda: subscribe(client, "t", schema=pulsar.schema.StringSchema()),
        lambda: client.create_producer("t", schema=pulsar.schema.StringSchema()),
        lambda: client.create_producer("t", access_mode=pulsar.ProducerAccessMode.Exclusive),
        lambda: client.create_producer("non-persistent://public/default/t"),
    ]
    for attempt in attempts:
        with raises(pulsar.NotAllowedError):
            attempt()
    # This client repeats a refused send for ever, unless its producer is ended with this error.
    with raises(pulsar.ProducerFenced):
        client.create_producer("t").send(b"later", deliver_after=timedelta(hours=1))
    with raises(pulsar.ProducerFenced):
        client.create_producer("t", chunking_enabled=True).send(bytes(6 << 20))
    fill(client, "t", 3)
    expect(read(client, "t"), range(3))


if __name__ == "__main__":
    anonymous = connect()
    try:
        globals()[SCENARIO](anonymous)
    finally:
        anonymous.close()
