package message

import (
	"reflect"
	"testing"
)

func FuzzShortFieldsAreReadAsLongOnesAre(f *testing.F) {
	f.Add([]byte{1 << 3, 5, 2<<3 | 2, 1, 'a', 2<<3 | 2, 0, 1 << 3, 0x80, 1, 0x80, 1, 0, 2<<3 | 2, 2, 'a'})
	f.Add([]byte{0, 0})
	f.Add([]byte{1 << 3})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		got, want := Fields{Rest: encoded}, Fields{Rest: encoded}
		for len(want.Rest) > 0 && !want.Malformed {
			if more := want.nextLong(); got.Next() != more || got.Malformed != want.Malformed || more && !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}
