package segment

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"testing"

	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

var flightFields = []string{
	"year", "month", "day", "dep_time", "sched_dep_time", "dep_delay", "arr_time", "sched_arr_time", "arr_delay",
	"flight", "air_time", "distance", "hour", "minute", "carrier", "tailnum", "origin", "dest", "time_hour",
}

func realFlights(b *testing.B) ([]Column, *vector.Batch) {
	file, err := os.Open("../../../../shared/data/flights/flights.jsonl.gz")
	if err != nil {
		b.Skip("the flights data is absent:", err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		b.Fatal(err)
	}
	var columns []Column
	for i := range flightFields {
		columns = append(columns, Column{ID: uint32(i), Type: spec.Int})
		if i >= 14 {
			columns[i].Type = spec.String
		}
	}
	columns[18].Type = spec.Timestamp
	batch := emptyBatch(columns)
	for decoder := json.NewDecoder(text); decoder.More(); batch.Len++ {
		var row map[string]any
		if err := decoder.Decode(&row); err != nil {
			b.Fatal(err)
		}
		for i, v := range batch.Columns {
			switch x := row[flightFields[i]].(type) {
			case nil:
				v.AppendNull()
			case float64:
				v.AppendInt(int64(x))
			case string:
				if i == 18 {
					n, _ := vector.ParseTimestamp([]byte(x))
					v.AppendInt(n)
				} else {
					v.AppendString([]byte(x))
				}
			}
		}
	}
	return columns, batch
}

func BenchmarkFlights(b *testing.B) {
	columns, rows := realFlights(b)
	build := func() *Builder {
		builder := NewBuilder(columns, roomy(1<<15), NewCache(0))
		for from := 0; from < rows.Len; from += vector.BatchSize {
			builder.Append(rows, from, min(rows.Len, from+vector.BatchSize))
		}
		return builder
	}
	perRow := func(b *testing.B, columns int) float64 {
		return float64(b.Elapsed().Nanoseconds()) / float64(b.N*rows.Len*columns)
	}
	b.Run("write", func(b *testing.B) {
		size := 0
		for b.Loop() {
			size = len(encoded(b, build()))
		}
		b.ReportMetric(perRow(b, 1), "ns/row")
		b.ReportMetric(float64(size)/float64(rows.Len), "bytes/row")
	})
	scan := func(name string, cacheBytes int64, used ...int) {
		b.Run(name, func(b *testing.B) {
			r := stored(b, build(), NewCache(cacheBytes))
			for b.Loop() {
				if err := each(b.Context(), r, columns, sql.Scan{Columns: used}, func(*vector.Batch) error { return nil }); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(perRow(b, len(used)), "ns/value")
		})
	}
	scan("cold", 0, everyColumn(columns).Columns...)
	scan("warm", 1<<30, 2, 5, 14, 15)
}
