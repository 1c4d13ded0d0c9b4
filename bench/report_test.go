package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestVerdicts(t *testing.T) {
	rate := measure{higherIsBetter: true, times: 5, peer: pulsarSystem}
	latency := measure{times: 2, peer: pulsarSystem}
	type figures = map[string]float64
	for _, c := range []struct {
		row  row
		want string
	}{
		{row{rate, figures{weirSystem: 500, pulsarSystem: 100}}, "met"},
		{row{rate, figures{weirSystem: 499, pulsarSystem: 100}}, "**missed**"},
		{row{rate, figures{weirSystem: 400, pulsarSystem: 100, relaySystem: 500}}, "met, at 80% of the relay"},
		{row{rate, figures{weirSystem: 399, pulsarSystem: 100, relaySystem: 500}}, "**missed**"},
		{row{rate, figures{weirSystem: 500, relaySystem: 500}}, "not judged"},
		{row{latency, figures{weirSystem: 1, pulsarSystem: 2}}, "met"},
		{row{latency, figures{weirSystem: 4, pulsarSystem: 2, relaySystem: 0.1}}, "**missed**"},
		{row{measure{under: 20}, figures{weirSystem: 19}}, "met"},
		{row{measure{under: 20}, figures{weirSystem: 20}}, "**missed**"},
		{row{measure{under: 20}, figures{}}, "not judged"},
	} {
		if got := c.row.verdict(); got != c.want {
			t.Errorf("%+v: %s, want %s", c.row, got, c.want)
		}
	}
}

func TestReportPutsSystemsSideBySide(t *testing.T) {
	var r report
	m := measure{workload: "small", name: "rate", higherIsBetter: true, times: 5, peer: pulsarSystem}
	r.add(weirSystem, m, 612_345)
	r.add(pulsarSystem, m, 50_000)
	var text strings.Builder
	r.print(&text)
	pulsar := systemNames[pulsarSystem]
	if want := "| small | rate | 612,000 | " + pulsar + ": 50,000 | 12.25× | 5× " + pulsar + " | met |\n"; !strings.Contains(text.String(), want) {
		t.Errorf("got\n%swant\n%s", &text, want)
	}
}

func TestPercentile(t *testing.T) {
	var samples []time.Duration
	for i := range 200 {
		samples = append(samples, time.Duration(200-i)*time.Millisecond)
	}
	if p50, p99 := percentile(samples, 0.5), percentile(samples, 0.99); p50 != 100 || p99 != 198 {
		t.Errorf("p50 %v, p99 %v", p50, p99)
	}
}

func TestAnswersMayDifferOnlyByRounding(t *testing.T) {
	answer := [][]any{{"JFK", 0.3, 0.0}}
	if !sameRows(answer, [][]any{{"JFK", 0.30000000000000004, 0.0}}) {
		t.Error("rounding counted as a difference")
	}
	for _, other := range [][][]any{nil, {{"LGA", 0.3, 0.0}}, {{"JFK", 0.3001, 0.0}}, {{"JFK", 0.3, nil}}, {{"JFK", 0.3}}} {
		if sameRows(answer, other) {
			t.Errorf("%v passed for %v", other, answer)
		}
	}
}

func TestSelectWorkloads(t *testing.T) {
	if got, err := selectWorkloads([]string{"pipeline", "bulk"}); err != nil || !slices.Equal(got, []string{"bulk", "filter", "window"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := selectWorkloads([]string{"bulk", "--rounds"}); err == nil {
		t.Error("an unknown name was accepted")
	}
}
