package log

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"weir/internal/fault"
	"weir/internal/store"
)

var rootFormat = store.Format{Name: "checkpoint", Magic: "WCKP", Version: 1}

var (
	errFenced = errors.New("another server has taken the shard over")
	errStale  = errors.New("the key-value store has not caught up")
)

func fenced(shard string) error {
	return fault.Unavailable.Errorf("cannot use %s: %w", shard, errFenced)
}

// root is a shard's item in the key-value store: its owner and its checkpoint.
// They share one conditional write, so a stale owner cannot checkpoint.
type root struct {
	owner    uint64 // random; tells a lost reply from a takeover
	epoch    uint64
	openings uint64 // 0 until the shard is known to be new
	position position
	runs     []runRef // newest first
}

// position is a point in the journal between two records.
type position struct {
	sequence uint64 // of the frame before it
	checksum uint32
	time     int64 // of the record before it
}

type runRef struct {
	name string
	size int64
}

func (r root) encode() []byte {
	var p []byte
	for _, field := range []uint64{r.owner, r.epoch, r.openings, r.position.sequence, uint64(r.position.time)} {
		p = binary.LittleEndian.AppendUint64(p, field)
	}
	p = binary.LittleEndian.AppendUint32(p, r.position.checksum)
	for _, run := range r.runs {
		p = binary.AppendUvarint(store.AppendPrefixed(p, run.name), uint64(run.size))
	}
	return rootFormat.Seal(p)
}

func decodeRoot(item store.Item) (root, error) {
	body, err := rootFormat.Unseal(item.Value, placeOfKey(item.Key))
	if err != nil {
		return root{}, err
	}
	d := store.NewDecoder(body)
	r := root{owner: d.Uint64(), epoch: d.Uint64(), openings: d.Uint64()}
	r.position = position{sequence: d.Uint64(), time: int64(d.Uint64()), checksum: d.Uint32()}
	for d.Len() > 0 {
		r.runs = append(r.runs, runRef{name: d.Text(), size: int64(d.Uvarint())})
	}
	if err := d.Err(); err != nil {
		return root{}, rootFormat.Damaged(placeOfKey(item.Key), err.Error())
	}
	return r, nil
}

// owner is this process's hold on a shard.
type owner struct {
	kv       store.KV
	shard    string
	id       uint64
	root     root // as last written for certain
	revision uint64
}

func newOwner(kv store.KV, shard string) owner { return owner{kv: kv, shard: shard, id: rand.Uint64()} }

func (o *owner) key() string { return "log/shards/" + o.shard }

// claim takes the shard from whoever has it, in a new epoch. After a stale read it fails with fault.Conflict.
func (o *owner) claim(ctx context.Context, blobs store.Blobs, blobPrefix string) error {
	var next root
	item, err := o.kv.Get(ctx, o.key())
	if err == nil {
		next, err = decodeRoot(item)
	}
	if err != nil && !errors.Is(err, fault.NotFound) {
		return err
	}
	next.owner, next.epoch = o.id, next.epoch+1
	if next.openings > 0 {
		next.openings++
	}
	if o.revision, err = o.kv.Put(ctx, o.key(), next.encode(), item.Revision, store.Essential); err != nil {
		return err
	}
	if o.root = next; next.openings > 0 {
		return nil
	}
	return o.found(ctx, blobs, blobPrefix)
}

// found starts a shard that had no root, unless it has blobs: with the checkpoint lost, they would pass for garbage.
func (o *owner) found(ctx context.Context, blobs store.Blobs, blobPrefix string) error {
	names, err := blobs.List(ctx, blobPrefix)
	if err != nil {
		return err
	}
	if len(names) > 0 {
		return rootFormat.Damaged(placeOfKey(o.key()), "it is missing, although the shard has data such as "+blobs.Locate(names[0]))
	}
	return o.update(ctx, func(r *root) { r.openings = 1 })
}

// update changes the root. After an error the change may or may not be stored, and the next update starts without it.
func (o *owner) update(ctx context.Context, change func(*root)) error {
	next := o.root
	change(&next)
	for {
		revision, err := o.kv.Put(ctx, o.key(), next.encode(), o.revision, store.Essential)
		if err == nil {
			o.root, o.revision = next, revision
			return nil
		}
		if !errors.Is(err, fault.Conflict) {
			return err
		}
		if err := o.explainConflict(ctx); err != nil {
			return err
		}
	}
}

// explainConflict returns nil if the root moved on by a write of this owner whose reply was lost.
func (o *owner) explainConflict(ctx context.Context) error {
	item, err := o.kv.Get(ctx, o.key())
	if err != nil && !errors.Is(err, fault.NotFound) {
		return err
	}
	if item.Revision <= o.revision {
		return fault.Unavailable.Errorf("cannot update %s: %w", o.key(), errStale)
	}
	stored, err := decodeRoot(item)
	if err != nil {
		return err
	}
	if stored.owner != o.id {
		return fenced(o.shard)
	}
	o.revision = item.Revision
	return nil
}
