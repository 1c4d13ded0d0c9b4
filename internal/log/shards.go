// Package log owns everything durable that a shard holds: logs of entries, an ordered state, and the blobs they name.
//
// A Record carries several effects and applies atomically. One goroutine per shard commits records in groups, with
// one journal sync for each, and then applies them to the active generation: the entries and state changes since
// the last checkpoint, in memory. A full generation is frozen and sealed into a segment and a state run, a
// checkpoint names those, and the journal is trimmed. In the background, runs are compacted, and a merge forgets
// trimmed data, regroups segments and deletes blobs.
//
// docs/formats/record.md, segment.md and state.md give the stored formats.
package log

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"sort"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/zeebo/xxh3"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

// MaxShards is the most shards there can be.
const MaxShards = 1 << shardBits

// Config says where shards are kept. Only Stores is required.
type Config struct {
	Stores store.Stores
	// Shards is fixed at the first start. Zero accepts what is stored, or makes one.
	Shards  int
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Now     func() time.Time

	// SealBytes is the size of a generation, and so of a segment. A shard's memory for entries, and the journal that it
	// replays after a crash, stay within about three times this.
	// Default: 16 MiB shared among the shards, and at least 2 MiB each.
	SealBytes int
	// BlockBytes is the size of a segment's blocks. Those of a state run are an eighth of it. Default: 64 KiB.
	BlockBytes int
	// CacheBytes bounds the state that all shards together keep paged in. Default: 32 MiB.
	CacheBytes int
	// MergeDelay is how long changed segments are left before they are rewritten, unless the disk is full. Default: 10 s.
	MergeDelay time.Duration
}

func (c Config) withDefaults(shards int) Config {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.SealBytes = cmp.Or(c.SealBytes, max(16<<20/shards, 2<<20))
	c.BlockBytes = cmp.Or(c.BlockBytes, 64<<10)
	c.CacheBytes = cmp.Or(c.CacheBytes, 32<<20)
	c.MergeDelay = cmp.Or(c.MergeDelay, 10*time.Second)
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

// Shards is the set of shards, and the map from names to them.
type Shards struct {
	starts []uint64 // shard i has the hashes from starts[i] up to the next
	shards []*Shard
}

// Open takes over every shard and recovers it. The caller closes the stores, after the shards.
func Open(ctx context.Context, config Config) (*Shards, error) {
	if config.Shards < 0 || config.Shards > MaxShards {
		return nil, fault.Invalid.Errorf("cannot have %d shards; ask for 1 to %d", config.Shards, MaxShards)
	}
	ss := &Shards{}
	err := insist(ctx, func() (err error) {
		ss.starts, err = loadRanges(ctx, config.Stores.KV(), max(config.Shards, 1))
		return err
	})
	if err != nil {
		return nil, err
	}
	if stored := len(ss.starts); config.Shards != 0 && config.Shards != stored {
		return nil, fault.Invalid.Errorf("the stored data has %d shards, which cannot be changed to %d; ask for %d, or use a new data directory",
			stored, config.Shards, stored)
	}
	common := newCommon(config.withDefaults(len(ss.starts)))
	for index := range ss.starts {
		shard, err := openShard(ctx, common, index)
		if err != nil {
			return nil, errors.Join(err, ss.Close())
		}
		ss.shards = append(ss.shards, shard)
	}
	return ss, nil
}

// For returns the shard that holds a resource.
func (ss *Shards) For(name spec.Name) *Shard {
	if len(ss.shards) == 1 {
		return ss.shards[0]
	}
	hash := xxh3.HashString(name.String())
	return ss.shards[sort.Search(len(ss.starts), func(i int) bool { return ss.starts[i] > hash })-1]
}

// All returns every shard. The caller must not change the slice.
func (ss *Shards) All() []*Shard { return ss.shards }

// Ready says why some shard cannot answer now, or returns nil.
func (ss *Shards) Ready() error { return ss.each((*Shard).ready) }

// Close commits what was submitted and checkpoints, so that the next start has nothing to replay.
func (ss *Shards) Close() error { return ss.each(func(s *Shard) error { return s.closeOnce() }) }

func (ss *Shards) each(do func(*Shard) error) (err error) {
	for _, shard := range ss.shards {
		err = errors.Join(err, do(shard))
	}
	return err
}

const rangesKey = "log/ranges"

var rangesFormat = store.Format{Name: "shard map", Magic: "WMAP", Version: 1}

// loadRanges returns the start of each shard's range of hashes. If none are stored, it stores count equal ones.
func loadRanges(ctx context.Context, kv store.KV, count int) ([]uint64, error) {
	item, err := kv.Get(ctx, rangesKey)
	if errors.Is(err, fault.NotFound) {
		var body []byte
		for i := range uint64(count) {
			body = binary.LittleEndian.AppendUint64(body, math.MaxUint64/uint64(count)*i)
		}
		item.Value = rangesFormat.Seal(body)
		_, err = kv.Put(ctx, rangesKey, item.Value, 0, store.Essential)
	}
	if err != nil {
		return nil, err
	}
	return decodeRanges(item.Value)
}

func decodeRanges(p []byte) (starts []uint64, err error) {
	body, err := rangesFormat.Unseal(p, placeOfKey(rangesKey))
	if err != nil {
		return nil, err
	}
	d := store.NewDecoder(body)
	for d.Len() > 0 {
		starts = append(starts, d.Uint64())
	}
	if d.Err() != nil || len(starts) == 0 || len(starts) > MaxShards || starts[0] != 0 {
		return nil, rangesFormat.Damaged(placeOfKey(rangesKey), "its ranges do not cover every hash")
	}
	return starts, nil
}

func placeOfKey(key string) string { return key + " in the key-value store" }

// insist tries a few times what has no caller to retry it. A lost reply is worth another try at once,
// and a dead disk should not hold up a start or a stop, so it waits only for a stale read to catch up.
func insist(ctx context.Context, try func() error) error {
	var backoff fault.Backoff
	for attempts := 1; ; attempts++ {
		err := try()
		stale := errors.Is(err, fault.Conflict) || errors.Is(err, errStale)
		lost := errors.Is(err, fault.Unavailable) && !errors.Is(err, errFenced)
		if attempts == 16 || !stale && !lost || stale && backoff.Wait(ctx) != nil {
			return err
		}
	}
}
