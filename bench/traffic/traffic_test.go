package traffic

import (
	"strings"
	"testing"
	"time"

	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
)

func TestGeneratorDeliversEveryShapeThroughTheRelay(t *testing.T) {
	relay, err := StartRelay()
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	for name, shape := range map[string]Shape{
		"unbatched": {Topics: 3, Size: 100, InFlight: 7},
		"shared":    {Topics: 1, Size: 16, InFlight: 2000, Shared: true},
		"batched":   {Topics: 400, Size: 1024, Batch: 8, InFlight: 50},
		"paced":     {Topics: 1, Size: 64, Batch: 10, InFlight: 100, Rate: 1_000_000},
	} {
		t.Run(name, func(t *testing.T) {
			generator, err := NewGenerator(t.Context(), relay.Address(), name, shape)
			if err != nil {
				t.Fatal(err)
			}
			defer generator.Close()
			for range 2 {
				result, err := generator.Round(t.Context(), Limit{Time: time.Hour, Messages: 2400})
				if err != nil || result.Messages != 2400 || (shape.Rate > 0) != (len(result.Latencies) == 2400) {
					t.Fatalf("%d messages and %d latencies: %v", result.Messages, len(result.Latencies), err)
				}
			}
		})
	}
}

func TestConsumersNoticeWhatABrokerGetsWrong(t *testing.T) {
	shape := Shape{Topics: 2, Size: 100, Batch: 4}
	entry := func(topic int, first uint64) []byte {
		frame := newProducers(nil, shape, nil).appendSend(nil, topic, first, time.Now())
		frames := wire.NewReader(strings.NewReader(string(frame)))
		if err := frames.Fill(); err != nil {
			t.Fatal(err)
		}
		sent, _, _ := frames.Next()
		if _, err := message.Inspect(sent.Entry); err != nil {
			t.Fatal(err)
		}
		return sent.Entry
	}
	altered := entry(0, 4)
	altered[len(altered)-1]++
	for name, c := range map[string]struct {
		entry []byte
		want  string
	}{
		"repeated":    {entry(0, 0), "delivered message 0 in place of 4"},
		"lost":        {entry(0, 8), "delivered message 8 in place of 4"},
		"misdirected": {entry(1, 4), "message 4 of topic 0 was altered"},
		"altered":     {altered, "message 7 of topic 0 was altered"},
	} {
		consumers := newConsumers(nil, shape, nil)
		if err := consumers.check(0, entry(0, 0)); err != nil {
			t.Fatal(err)
		}
		if err := consumers.check(0, c.entry); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
