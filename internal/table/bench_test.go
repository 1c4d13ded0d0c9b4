package table

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"weir/internal/broker"
	"weir/internal/log"
	"weir/internal/sample"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/table/segment"
)

const benchFlights = 500_000

func sampleFlights() (payloads []string) {
	flights, start := sample.NewFlights(1), time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range benchFlights {
		payloads = append(payloads, string(flights.AppendJSON(nil, start.Add(time.Duration(i/40)*time.Hour))))
	}
	return payloads
}

func fullSize(n *node) {
	n.config.Segments = segment.Limits{}
	n.logConfig = func(stores store.Stores, shards int) log.Config { return log.Config{Stores: stores, Shards: shards} }
}

func reportRows(b *testing.B) {
	b.ReportMetric(float64(b.N*benchFlights)/b.Elapsed().Seconds(), "rows/s")
}

// BenchmarkCatchUp times a new table from a filled topic until its rows are sealed.
func BenchmarkCatchUp(b *testing.B) {
	n, payloads := newNode(b, fullSize), sampleFlights()
	inferred, err := n.load("", lines(payloads[:1000]))
	n.must(err)
	for batch := range slices.Chunk(payloads, 5000) {
		n.must(n.topic("flights").Write(n.ctx, broker.Write{Entries: entries(batch, 500)}))
	}
	for b.Loop() {
		n.must(n.delete(spec.KindTable, "events", true))
		n.declare(fedBy("flights", inferred.Columns))
		n.declare(spec.Table{Columns: inferred.Columns})
	}
	if rows := n.status().Rows; rows != benchFlights {
		b.Fatalf("the table has %d rows", rows)
	}
	reportRows(b)
}

// BenchmarkLoad times a load of JSON lines that creates its table.
func BenchmarkLoad(b *testing.B) {
	n := newNode(b, fullSize)
	var file bytes.Buffer
	_, err := file.ReadFrom(lines(sampleFlights()))
	n.must(err)
	for b.Loop() {
		_, err := n.load("", bytes.NewReader(file.Bytes()))
		n.must(err)
		n.must(n.delete(spec.KindTable, "events", true))
	}
	reportRows(b)
}
