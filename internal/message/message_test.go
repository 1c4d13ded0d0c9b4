package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"pgregory.net/rapid"

	"weir/internal/fault"
)

var compressors = map[uint64]func([]byte) []byte{
	compressionNone:   func(p []byte) []byte { return p },
	compressionSnappy: func(p []byte) []byte { return s2.EncodeSnappy(nil, p) },
	compressionZstd:   func(p []byte) []byte { return zstd.EncodeTo(nil, p) },
	compressionLZ4: func(p []byte) []byte {
		out := make([]byte, lz4.CompressBlockBound(len(p)))
		size, _ := lz4.CompressBlock(p, out, nil)
		return out[:size]
	},
	compressionZlib: func(p []byte) []byte {
		var out bytes.Buffer
		writer := zlib.NewWriter(&out)
		_, _ = writer.Write(p)
		_ = writer.Flush()
		return out.Bytes()
	},
}

func batchOf(payloads [][]byte) (batches Batches) {
	for _, payload := range payloads {
		batches.Add(&Message{Payload: payload})
	}
	return batches
}

func compressedBatch(payloads [][]byte, compression uint64, sizeError int) []byte {
	batch := batchOf(payloads).batch
	metadata := appendVarintField(nil, fieldCompression, compression)
	metadata = appendVarintField(metadata, fieldExpandedSize, uint64(len(batch)+sizeError))
	metadata = appendVarintField(metadata, fieldBatchCount, uint64(len(payloads)))
	size := binary.BigEndian.AppendUint32(nil, uint32(len(metadata)))
	return AppendWithChecksum(nil, slices.Concat(size, metadata, compressors[compression](batch)))
}

func TestBatchesComeBackWholeInEveryCompression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payloads := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 300), 1, 20).Draw(t, "payloads")
		batches := batchOf(payloads)
		entries := batches.Take()
		for compression := range compressors {
			entries = append(entries, compressedBatch(payloads, compression, 0))
		}
		var decoder Decoder
		var messages []Message
		for _, entry := range entries {
			header, err := Inspect(entry)
			if err != nil || header.Count != len(payloads) {
				t.Fatalf("Inspect gave %d messages, %v", header.Count, err)
			}
			if messages, err = decoder.Append(messages, entry); err != nil {
				t.Fatal(err)
			}
		}
		for i := range len(entries) * len(payloads) {
			if !bytes.Equal(messages[i].Payload, payloads[i%len(payloads)]) {
				t.Fatalf("message %d came back changed", i)
			}
		}
	})
}

func TestAWrongExpandedSizeIsRefused(t *testing.T) {
	for compression := uint64(compressionLZ4); compression <= compressionSnappy; compression++ {
		for _, sizeError := range []int{-1, 1, MaxExpandedSize} {
			entry := compressedBatch([][]byte{bytes.Repeat([]byte("weir"), 100)}, compression, sizeError)
			if messages, err := new(Decoder).Append(nil, entry); fault.KindOf(err) == "" || len(messages) > 0 {
				t.Errorf("compression %d, size off by %d: %d messages, %v", compression, sizeError, len(messages), err)
			}
		}
	}
}

func TestAnyPayloadIsDecompressedWithinItsDeclaredSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SliceOfN(rapid.ByteMax(3), 1, 200).Draw(t, "text")
		for compression := uint64(compressionLZ4); compression <= compressionSnappy; compression++ {
			for _, payload := range [][]byte{compressors[compression](text), bytes.Repeat([]byte{0x30}, len(text))} {
				header := Header{compression: compression, payload: payload, expandedSize: rapid.Uint64Max(40).Draw(t, "size")}
				if out, err := new(Decoder).expand(&header); err == nil && uint64(len(out)) != header.expandedSize {
					t.Fatalf("compression %d gave %d bytes", compression, len(out))
				}
				room := bytes.Repeat([]byte{0xff}, 300)
				if _, _ = (&Decoder{expanded: room[:0]}).expand(&header); bytes.Count(room[header.expandedSize:], []byte{0xff}) != len(room[header.expandedSize:]) {
					t.Fatalf("compression %d wrote past the size", compression)
				}
			}
		}
	})
}

func TestAnyFlippedBitFailsTheChecksum(t *testing.T) {
	entry := compressedBatch([][]byte{[]byte("weir")}, compressionNone, 0)
	for bit := 16; bit < 8*len(entry); bit++ {
		entry[bit/8] ^= 1 << (bit % 8)
		if _, err := Inspect(entry); !errors.Is(err, ErrChecksum) {
			t.Errorf("bit %d: %v", bit, err)
		}
		entry[bit/8] ^= 1 << (bit % 8)
	}
}

func FuzzDecoder(f *testing.F) {
	for compression := range compressors {
		f.Add(compressedBatch([][]byte{[]byte("one"), nil, []byte("three")}, compression, 0))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		header, _ := ReadHeader(entry)
		messages, err := new(Decoder).Append(nil, entry)
		if err == nil && len(messages) != header.Count || err != nil && len(messages) > 0 {
			t.Fatalf("%d messages of %d, %v", len(messages), header.Count, err)
		}
	})
}

func TestAMessageKeepsItsKeyTimeAndAttributesInANewBatch(t *testing.T) {
	property := appendBytesField(appendBytesField(nil, 1, []byte("colour")), 2, []byte("red"))
	metadata := appendBytesField(appendBytesField(nil, fieldProperty, property), fieldKey, []byte("k"))
	metadata = appendVarintField(metadata, fieldEventTime, 7)
	metadata = appendBytesField(appendVarintField(metadata, fieldKeyIsBase64, 1), fieldOrderingKey, []byte("order"))
	metadata = appendVarintField(metadata, fieldNullPayload, 1)
	kept := appendVarintField(appendBytesField(nil, slotFieldProperty, property), slotFieldKeyIsBase64, 1)
	kept = appendBytesField(kept, slotFieldOrderingKey, []byte("order"))
	null := appendVarintField(nil, slotFieldNullPayload, 1)
	entry := AppendWithChecksum(nil, slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(metadata))), metadata, []byte("body")))
	for range 2 { // from a lone message, then from a batch
		messages, err := new(Decoder).Append(nil, entry)
		if err != nil {
			t.Fatal(err)
		}
		if m := messages[0]; string(m.Payload) != "body" || string(m.Key) != "k" || m.EventTime != 7 {
			t.Fatalf("got %+v", m)
		}
		var batches Batches
		batches.Add(new(messages[0].WithPayload([]byte("other"))))
		if !bytes.Contains(batches.batch, kept) || bytes.Contains(batches.batch, null) {
			t.Fatalf("with another payload it is %q", batches.batch)
		}
		batches.Take()
		batches.Add(&messages[0])
		if entry = batches.Take()[0]; !bytes.Contains(entry, slices.Concat(kept, null)) {
			t.Fatalf("the copy is %q", entry)
		}
	}
}

func TestMessagesWithinTheLimitMakeEntriesWithinTheLimit(t *testing.T) {
	filler := make([]byte, MaxSize)
	sizes := rapid.SampledFrom([]int{0, 1, batchSize / 2, batchSize, MaxSize / 2, MaxSize - 100, MaxSize})
	rapid.Check(t, func(t *rapid.T) {
		var batches Batches
		for range 3 {
			m := Message{Payload: filler[:sizes.Draw(t, "payload")], Key: filler[:sizes.Draw(t, "key")]}
			if m.metadata = appendBytesField(nil, fieldProperty, filler[:sizes.Draw(t, "property")]); m.Size() <= MaxSize {
				batches.Add(&m)
			}
		}
		for _, entry := range batches.Take() {
			if len(entry) > MaxEntrySize {
				t.Fatalf("an entry of %d bytes", len(entry))
			}
		}
	})
}
