package catalog

import (
	"encoding/json"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
)

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"resource":{"apiVersion":"weir.dev/v1","kind":"Topic","metadata":{"name":"a","namespace":"public/default"},` +
		`"spec":{"columns":{"x":"INT"},"retention":"7d"}},"deleting":true}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		item := store.Item{Key: "catalog/Topic/public/default/a", Value: value}
		r, err := decodeRecord(item)
		if err != nil {
			if fault.KindOf(err) == "" {
				t.Fatalf("%v has no kind", err)
			}
			return
		}
		if item.Value, err = json.Marshal(r); err == nil {
			_, err = decodeRecord(item)
		}
		if err != nil {
			t.Fatalf("%s does not survive being stored again: %v", value, err)
		}
	})
}
