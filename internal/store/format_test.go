package store_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/store"
)

var format = store.Format{Name: "test file", Magic: "TEST", Version: 3}

func TestChecksumIsCRC32C(t *testing.T) {
	const checkValue = 0xe3069283 // of "123456789", as the catalogues of CRCs give it
	if sum := store.ExtendChecksum(store.Checksum([]byte("1234")), []byte("56789")); sum != checkValue {
		t.Errorf("got %#x", sum)
	}
}

func TestFrameSumCoversAllButItself(t *testing.T) {
	frame := store.Frame{Epoch: 1, Sequence: 2, Previous: 3, Checksum: 99, Data: []byte("data")}
	want := store.Checksum([]byte("\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00data"))
	if frame.Sum() != want {
		t.Errorf("got %#x, want %#x", frame.Sum(), want)
	}
}

func TestEveryFlipAndCutOfASealedFileIsDamage(t *testing.T) {
	sealed := format.Seal([]byte("body"))
	if body, err := format.Unseal(sealed, "here"); err != nil || string(body) != "body" {
		t.Fatalf("got %q, %v", body, err)
	}
	for bit := range 8 * len(sealed) {
		flipped := bytes.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, bad := range [][]byte{flipped, sealed[:bit/8]} {
			if _, err := format.Unseal(bad, "here"); !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), "test file here") {
				t.Errorf("%q gives %v", bad, err)
			}
		}
	}
}

func TestOnlyNewerVersionsAreRefused(t *testing.T) {
	for version, want := range map[uint16]error{2: nil, 3: nil, 4: fault.Invalid} {
		written := format
		written.Version = version
		if _, err := format.Unseal(written.Seal(nil), "here"); !errors.Is(err, want) {
			t.Errorf("version %d gives %v", version, err)
		}
	}
}

type fields struct {
	a    uint8
	b    uint16
	c    uint32
	d, e uint64
	f    int64
	g    string
}

func (f fields) encode() []byte {
	p := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16([]byte{f.a}, f.b), f.c)
	p = binary.AppendVarint(binary.AppendUvarint(binary.LittleEndian.AppendUint64(p, f.d), f.e), f.f)
	return store.AppendPrefixed(p, f.g)
}

func decode(p []byte) (fields, error) {
	d := store.NewDecoder(p)
	return fields{d.Uint8(), d.Uint16(), d.Uint32(), d.Uint64(), d.Uvarint(), d.Varint(), d.Text()}, d.Finish()
}

func TestDecoderReadsWhatWasWrittenAndNoOtherLength(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := fields{
			rapid.Uint8().Draw(t, "a"), rapid.Uint16().Draw(t, "b"), rapid.Uint32().Draw(t, "c"), rapid.Uint64().Draw(t, "d"),
			rapid.Uint64().Draw(t, "e"), rapid.Int64().Draw(t, "f"), rapid.String().Draw(t, "g"),
		}
		p := want.encode()
		if got, err := decode(p); got != want || err != nil {
			t.Fatalf("got %v, %v", got, err)
		}
		for _, bad := range [][]byte{p[:rapid.IntRange(0, len(p)-1).Draw(t, "cut")], append(p, 0)} {
			if _, err := decode(bad); !errors.Is(err, fault.Damaged) {
				t.Fatalf("%d bytes of %d give %v", len(bad), len(p), err)
			}
		}
	})
}

func FuzzDecoder(f *testing.F) {
	f.Add(fields{f: -1, g: "text"}.encode())
	f.Add(format.Seal([]byte("body")))
	f.Fuzz(func(t *testing.T, p []byte) {
		if got, err := decode(p); err == nil {
			if again, err := decode(got.encode()); again != got || err != nil {
				t.Fatalf("%v comes back as %v, %v", got, again, err)
			}
		}
		if count := store.NewDecoder(p).Count(4); count < 0 || 4*count > len(p) {
			t.Fatalf("%d items of 4 bytes cannot fit in %d", count, len(p))
		}
		if body, err := format.Unseal(p, "here"); err == nil && len(body) != len(p)-store.HeaderSize-store.ChecksumSize {
			t.Fatalf("%d bytes have a body of %d", len(p), len(body))
		}
	})
}
