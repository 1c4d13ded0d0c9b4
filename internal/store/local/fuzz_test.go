package local

import (
	"bytes"
	"errors"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

func checkRefusal(t *testing.T, err error) {
	t.Helper()
	if err != nil && !errors.Is(err, fault.Damaged) && !errors.Is(err, fault.Invalid) {
		t.Fatalf("%v is of the kind %q", err, fault.KindOf(err))
	}
}

// FuzzJournal seals the head and the file header, so that their fields are explored and not only their checksums.
func FuzzJournal(f *testing.F) {
	fields := func(format store.Format, value any) []byte {
		body, _ := format.Unseal(sealFields(format, value), "")
		return body
	}
	frames := storetest.NextFrames(nil, 1, 5, 0)
	appended := append(appendDescriptors(nil, 7, store.BlockSize, frames), frames[0].Data...)
	header := fields(journalFormat, fileHeader{ID: 1, Stamp: 7, Size: 4 * store.BlockSize, First: 1})
	f.Add(fields(headFormat, head{First: 1, Last: fileEnd{1, 7, 2 * store.BlockSize}, Next: 3, Closed: true}), header, appended)
	f.Add(fields(headFormat, head{First: 1, Last: fileEnd{1, 7, store.BlockSize}, Next: 1}), header, appended)
	f.Fuzz(func(t *testing.T, headFields, headerFields, appends []byte) {
		fsys := storetest.NewMemFS(1)
		file := make([]byte, 4*store.BlockSize)
		copy(file, journalFormat.Seal(headerFields))
		copy(file[store.BlockSize:], appends)
		check(t, errors.Join(
			store.MakeDir(fsys, shardDir),
			store.WriteFileAtomic(fsys, shardDir+"/head", headFormat.Seal(headFields)),
			store.WriteFileAtomic(fsys, filePath(shardDir, 1), file)))
		stores := mustOpen(t, fsys, "data", SmallOptions())
		defer stores.Close()
		j, err := stores.Journal(ctx, "s")
		check(t, err)
		_, err = replayAll(j, 1)
		checkRefusal(t, err)
		checkRefusal(t, j.Fence(ctx, 1<<64-1))
		got, err := replayAll(j, 1)
		checkRefusal(t, err)
		for i, frame := range got {
			if frame.Sequence != uint64(i+1) || frame.Sum() != frame.Checksum {
				t.Fatalf("frame %d is %+v", i+1, frame)
			}
		}
	})
}

func FuzzLayout(f *testing.F) {
	f.Add(store.AppendPrefixed(nil, "shard"))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, err := decodeLayout(layoutFormat.Seal(body), "layout")
		checkRefusal(t, err)
	})
}

func FuzzItem(f *testing.F) {
	f.Add(encodeItem(store.Item{Key: "k", Value: []byte("v"), Revision: 300}))
	f.Fuzz(func(t *testing.T, data []byte) {
		item, err := decodeItem(data)
		if checkRefusal(t, err); err != nil {
			return
		}
		again, err := decodeItem(encodeItem(item))
		if err != nil || again.Key != item.Key || again.Revision != item.Revision || again.Deleted != item.Deleted || !bytes.Equal(again.Value, item.Value) {
			t.Fatalf("%+v comes back as %+v, %v", item, again, err)
		}
	})
}
