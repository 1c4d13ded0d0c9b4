package log_test

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"weir/internal/log"
	"weir/internal/store"
	"weir/internal/store/local"
)

// onDisk opens one shard with the production sizes, on the real file system.
func onDisk(b *testing.B, dir string) *machine {
	m := &machine{t: b}
	var err error
	m.stores, err = local.Open(store.OS, dir, local.Options{})
	m.must(err)
	m.shards, err = log.Open(ctx, log.Config{Stores: m.stores})
	m.must(err)
	m.Shard = m.shards.All()[0]
	b.Cleanup(func() { m.must(m.stop()) })
	return m
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// stream submits entries round the logs, with some records in flight.
func (m *machine) stream(logs []log.ID, entries, size, perRecord, inFlight int) {
	data, free := payload(0, 0, size), make(chan *log.Record, inFlight)
	for range inFlight {
		free <- new(log.Record)
	}
	for sent := 0; sent < entries; {
		r := <-free
		r.Reset()
		for range min(perRecord, entries-sent) {
			r.Append(logs[sent%len(logs)], data, 1)
			sent++
		}
		m.Submit(r, func(err error) { m.must(err); free <- r })
	}
	for range inFlight {
		<-free
	}
}

// follow reads entries from the logs as they come.
func (m *machine) follow(logs []log.ID, entries int) {
	wake, next := make(chan struct{}, 1), make([]uint64, len(logs))
	for _, id := range logs {
		defer m.Notify(id, wake)()
	}
	var buf log.ReadBuffer
	for entries > 0 {
		before := entries
		for i, id := range logs {
			read, err := m.Read(ctx, id, next[i], 1<<20, &buf)
			m.must(err)
			next[i], entries = next[i]+uint64(len(read)), entries-len(read)
		}
		if entries == before {
			<-wake
		}
	}
}

// BenchmarkWriteAndFollow counts an entry as an operation. Its processor time takes in syncing and sealing.
func BenchmarkWriteAndFollow(b *testing.B) {
	for name, shape := range map[string]struct{ logs, size, perRecord, inFlight int }{
		"small": {16, 150, 48, 42},
		"many":  {2000, 8 << 10, 16, 64},
		"bulk":  {1, 128 << 10, 1, 64},
	} {
		b.Run(name, func(b *testing.B) {
			m := onDisk(b, b.TempDir())
			logs, began := m.newLogs(shape.logs), processorTime()
			b.SetBytes(int64(shape.size))
			b.ResetTimer()
			var reader sync.WaitGroup
			reader.Go(func() { m.follow(logs, b.N) })
			m.stream(logs, b.N, shape.size, shape.perRecord, shape.inFlight)
			reader.Wait()
			b.ReportMetric(float64(processorTime()-began)/float64(b.N), "cpu-ns/op")
		})
	}
}

// BenchmarkLatency times one 10 KB record from Submit until a reader has it.
func BenchmarkLatency(b *testing.B) {
	m := onDisk(b, b.TempDir())
	id, data, wake, done := m.NewID(), payload(0, 0, 10_000), make(chan struct{}, 1), make(chan error, 1)
	defer m.Notify(id, wake)()
	var r log.Record
	var buf log.ReadBuffer
	var times []time.Duration
	for offset := uint64(0); b.Loop(); offset++ {
		began := time.Now()
		r.Reset()
		r.Append(id, data, 1)
		m.Submit(&r, func(err error) { done <- err })
		<-wake
		_, err := m.Read(ctx, id, offset, 1<<20, &buf)
		times = append(times, time.Since(began))
		m.must(err)
		m.must(<-done)
	}
	slices.Sort(times)
	for name, share := range map[string]float64{"p50": 0.5, "p99": 0.99, "p99.9": 0.999, "max": 1} {
		b.ReportMetric(float64(times[int(share*float64(len(times)-1))].Microseconds()), name+"-µs")
	}
}

// BenchmarkReadSealed counts a pass over 256 MiB as an operation, and reports the first apart.
func BenchmarkReadSealed(b *testing.B) {
	const total = 256 << 20
	for _, size := range []int{150, 128 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			m := onDisk(b, b.TempDir())
			logs := m.newLogs(1)
			m.stream(logs, total/size, size, 1+(64<<10)/size, 64)
			began, cpu := time.Now(), processorTime()
			m.follow(logs, total/size)
			first, firstCPU := time.Since(began), processorTime()-cpu
			b.SetBytes(total)
			for b.Loop() {
				m.follow(logs, total/size)
			}
			b.ReportMetric(total/1e6/first.Seconds(), "first-MB/s")
			b.ReportMetric(firstCPU.Seconds()/(total/1e9), "first-cpu-s/GB")
		})
	}
}

// BenchmarkGet reads keys at random from a state of a million, larger than the cache.
func BenchmarkGet(b *testing.B) {
	const keys = 1_000_000
	m := onDisk(b, b.TempDir())
	key := func(i int) string { return fmt.Sprint("b/topic/public/default/topic-", i*7919%keys) }
	for i := 0; i < keys; i += 1000 {
		m.commit(func(r *log.Record) {
			for j := range 1000 {
				r.Put(key(i+j), payload(0, uint64(i+j), 24))
			}
		})
	}
	for i := 0; b.Loop(); i++ {
		if !m.has(key(i * 31)) {
			b.Fatal("a key is missing")
		}
	}
}
