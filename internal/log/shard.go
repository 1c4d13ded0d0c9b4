package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/fault"
	"weir/internal/log/state"
	"weir/internal/store"
)

// ID names a log. It is below 2^63, is never 0, and is never reused, by any shard.
type ID uint64

// The parts of an ID: the shard, the number of times it had been opened, and a counter.
const (
	shardBits   = 8
	openingBits = 21
	counterBits = 34
)

// common is what the shards of a process share.
type common struct {
	config  Config
	blobs   store.Blobs
	storage *state.Storage
	chunks  *chunkPool
	metrics *metrics
}

func newCommon(config Config) *common {
	blobs := config.Stores.Blobs()
	return &common{
		config:  config,
		blobs:   blobs,
		storage: &state.Storage{Blobs: blobs, Cache: state.NewCache(config.CacheBytes), BlockSize: config.BlockBytes / 8},
		chunks:  &chunkPool{smallest: config.SealBytes / 16},
		metrics: newMetrics(config.Metrics),
	}
}

// Shard is one journal with its logs and state. Its methods are safe for concurrent use.
type Shard struct {
	*common
	name       string
	logger     *slog.Logger
	firstEpoch uint64 // blobs of earlier epochs come from earlier processes
	epoch      atomic.Uint64
	lastID     atomic.Uint64
	lastBlob   atomic.Uint64
	diskFull   atomic.Bool // the last ordinary write was refused for want of room

	queue     queue
	committer committer
	watchers  watchers
	pins      pins

	journal   store.Journal
	journalMu sync.Mutex // keeps Trim from running beside Fence and Replay

	ownerMu sync.Mutex // guards owner, and is held from choosing new runs to installing them; taken before mu
	owner   owner

	mu        sync.Mutex
	active    *generation // changed only by the committer, which may read it without mu
	frozen    *generation // being sealed, or nil
	runs      *runSet
	suspended error         // why reads wait, while the shard replays
	recovered chan struct{} // closed when that ends
	stopped   error         // why the shard will never answer again

	sealWork, compactWork, tidyWork signal
	segmentsChanged                 atomic.Bool
	moves                           atomic.Uint64      // counts the effects after which data may leave the place where a reader found it
	unpublished                     *state.Run         // the sealer's: written for the frozen generation, but in no checkpoint for certain
	cancel                          context.CancelFunc // ends the work in the background
	closeOnce                       func() error
}

// signal wakes a goroutine. Signals that come while it works count as one.
type signal chan struct{}

func (s signal) raise() { poke(s) }

func poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return ctx.Err() == nil // if both are ready, select picks at random
	case <-ctx.Done():
		return false
	}
}

func openShard(ctx context.Context, c *common, index int) (*Shard, error) {
	name := fmt.Sprint("shard-", index)
	s := &Shard{
		common: c, name: name, logger: c.config.Logger.With("shard", index),
		owner:    newOwner(c.config.Stores.KV(), name),
		active:   newGeneration(),
		sealWork: make(signal, 1), compactWork: make(signal, 1), tidyWork: make(signal, 1),
	}
	s.pins.released = s.tidyWork
	s.queue.init(c)
	s.committer = committer{Shard: s, replayed: arena{pool: c.chunks}}
	if err := s.loadCheckpoint(ctx); err != nil {
		return nil, err
	}
	s.lastID.Store((uint64(index)<<openingBits | s.owner.root.openings) << counterBits)
	var err error
	if s.journal, err = c.config.Stores.Journal(ctx, name); err != nil {
		return nil, err
	}
	if err := insist(ctx, func() error { return s.committer.replay(ctx) }); err != nil {
		return nil, errors.Join(err, s.journal.Close())
	}
	s.start()
	return s, nil
}

// loadCheckpoint takes the shard over and opens the runs that its checkpoint names.
func (s *Shard) loadCheckpoint(ctx context.Context) error {
	if err := insist(ctx, func() error { return s.owner.claim(ctx, s.blobs, s.blobPrefix()) }); err != nil {
		return err
	}
	root := s.owner.root
	s.firstEpoch, s.committer.position = root.epoch, root.position
	s.epoch.Store(root.epoch)
	runs := make([]*state.Run, len(root.runs))
	for i, ref := range root.runs {
		err := insist(ctx, func() (err error) {
			runs[i], err = s.storage.Open(ctx, ref.name, ref.size)
			return err
		})
		if err != nil {
			return err
		}
	}
	s.runs = s.newRunSet(runs)
	return nil
}

func (s *Shard) start() {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	var upkeep, writers sync.WaitGroup
	upkeep.Go(func() { s.compactLoop(ctx) })
	upkeep.Go(func() { s.tidyLoop(ctx) })
	writers.Go(func() { s.sealLoop(ctx) })
	writers.Go(func() { s.committer.run(ctx) })
	s.closeOnce = sync.OnceValue(func() error {
		s.cancel()
		upkeep.Wait() // it submits records, so it ends first
		s.queue.close()
		writers.Wait()
		err := s.sealAll(context.Background())
		s.stop(errClosed)
		return errors.Join(err, s.journal.Close())
	})
}

var errClosed = fault.Unavailable.Errorf("the log is closed, because the server is stopping")

// NewID returns the id of a new log, which exists from its first append.
func (s *Shard) NewID() ID { return ID(s.lastID.Add(1)) }

// stop makes every later call fail.
func (s *Shard) stop(reason error) {
	s.mu.Lock()
	first := s.stopped == nil
	if first {
		s.stopped = reason
	}
	s.mu.Unlock()
	if first && !errors.Is(reason, errClosed) {
		s.logger.Error("the shard has stopped", "error", reason)
	}
	s.cancel()
	s.queue.refuseAll(reason)
	s.resume()
}

// recoveryPatience is how long a read waits for a recovery, which on a sound disk takes milliseconds.
const recoveryPatience = 5 * time.Second

// suspend makes reads wait, because the journal may hold more than memory does.
func (s *Shard) suspend(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recovered = make(chan struct{})
	s.suspended = fault.Unavailable.Errorf("%s is recovering from a failed write (%s); if this lasts, check the disk", s.name, cause.Error())
}

func (s *Shard) resume() {
	s.mu.Lock()
	if s.suspended != nil {
		close(s.recovered)
		s.suspended = nil
	}
	s.mu.Unlock()
	s.watchers.wakeAll()
}

func (s *Shard) ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.stopped, s.suspended)
}

// lock takes mu once the shard can answer. After an error it is not held.
func (s *Shard) lock(ctx context.Context) error {
	for {
		s.mu.Lock()
		recovered, suspended, stopped := s.recovered, s.suspended, s.stopped
		if suspended == nil && stopped == nil {
			return nil
		}
		s.mu.Unlock()
		if stopped != nil {
			return stopped
		}
		select {
		case <-recovered:
		case <-time.After(recoveryPatience):
			return suspended
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", suspended, ctx.Err())
		}
	}
}

// persist retries background work until it succeeds or ctx ends. It gives up on damage, which waiting cannot mend.
func (s *Shard) persist(ctx context.Context, what string, try func() error) error {
	var backoff fault.Backoff
	for logged := false; ; logged = true {
		err := try()
		if errors.Is(err, errFenced) {
			s.stop(err)
			return err
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		if errors.Is(err, fault.Damaged) {
			s.logger.Error("cannot "+what, "error", err)
			return err
		}
		if !logged {
			s.logger.Warn("cannot "+what+" yet; trying until it works", "error", err)
		}
		if backoff.Wait(ctx) != nil {
			return err
		}
	}
}
