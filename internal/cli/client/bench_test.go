package client_test

import (
	"bytes"
	"testing"
	"time"

	"weir/internal/cli/client"
	"weir/internal/gateway/api"
	"weir/internal/sample"
	"weir/internal/server"
	"weir/internal/server/servertest"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/store/local"
)

// onDisk returns a client of a server with the sizes of production, and some flights as lines.
func onDisk(b *testing.B) (c *client.Client, flights []byte) {
	config := servertest.Config(store.OS, 1)
	config.DataDir = b.TempDir()
	config.OpenStores = local.Opener(local.Options{})
	s, err := server.Start(b.Context(), config)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = s.Close() })
	for source := sample.NewFlights(1); len(flights) < 32<<20; {
		flights = append(source.AppendJSON(flights, time.Unix(0, 0)), '\n')
	}
	return client.New("http://"+s.HTTPAddr(), ""), flights
}

func BenchmarkProduce(b *testing.B) {
	c, flights := onDisk(b)
	b.SetBytes(int64(len(flights)))
	for b.Loop() {
		_, err := c.Produce(b.Context(), events, func(yield func([]byte) error) error {
			for line := range bytes.Lines(flights) {
				if err := yield(line); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkLargeResult(b *testing.B) {
	c, flights := onDisk(b)
	file := client.File{Name: "flights.jsonl", Data: bytes.NewReader(flights), Size: int64(len(flights))}
	loaded, err := c.Load(b.Context(), events, client.LoadOptions{}, file)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		rows, err := c.SQL(b.Context(), spec.DefaultNamespace, api.Query{SQL: "SELECT * FROM events"})
		if err != nil {
			b.Fatal(err)
		}
		count := int64(0)
		for rows.Next() {
			count++
		}
		if rows.Close(); rows.Err() != nil || count != loaded.Rows {
			b.Fatal(count, rows.Err())
		}
	}
	b.ReportMetric(float64(loaded.Rows)*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}
