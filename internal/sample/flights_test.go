package sample_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"weir/internal/sample"
)

var noon = time.Date(2013, 7, 4, 12, 0, 0, 0, time.UTC)

func TestSeedDecidesTheFlights(t *testing.T) {
	first := sample.NewFlights(1).AppendJSON(nil, noon)
	if again := sample.NewFlights(1).AppendJSON(nil, noon.In(time.FixedZone("", 3600))); !bytes.Equal(first, again) {
		t.Errorf("one seed gave\n%s\n%s", first, again)
	}
	if other := sample.NewFlights(2).AppendJSON(nil, noon); bytes.Equal(first, other) {
		t.Errorf("two seeds both gave %s", first)
	}
	if !bytes.HasSuffix(first, []byte(`"time_hour":"2013-07-04T12:00:00Z"}`)) {
		t.Errorf("wrong time in %s", first)
	}
}

func TestFlightsResembleTheRealOnes(t *testing.T) {
	const count = 30_000
	flights := sample.NewFlights(1)
	values := map[string]map[any]int{}
	late := 0
	for range count {
		var flight map[string]any
		if err := json.Unmarshal(flights.AppendJSON(nil, noon), &flight); err != nil || len(flight) != 19 {
			t.Fatalf("flight %v: %v", flight, err)
		}
		for field, value := range flight {
			if values[field] == nil {
				values[field] = map[any]int{}
			}
			values[field][value]++
		}
		if delay, _ := flight["dep_delay"].(float64); delay > 15 {
			late++
		}
	}
	for _, c := range []struct {
		what           string
		got, low, high int
	}{
		{"origins", len(values["origin"]), 3, 3},
		{"carriers", len(values["carrier"]), 16, 16},
		{"destinations", len(values["dest"]), 100, 105},
		{"planes", len(values["tailnum"]), 3000, 4100},
		{"flight numbers", len(values["flight"]), 3000, 3900},
		{"late flights", late, count * 19 / 100, count * 23 / 100},
		{"null delays", values["dep_delay"][nil], count * 2 / 100, count * 3 / 100},
		{"null planes", values["tailnum"][nil], count / 200, count / 100},
	} {
		if c.got < c.low || c.got > c.high {
			t.Errorf("%d %s, want %d to %d", c.got, c.what, c.low, c.high)
		}
	}
}
