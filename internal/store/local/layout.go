package local

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"weir/internal/fault"
	"weir/internal/store"
)

// The layout file versions the directory and lists its journals, so that one that vanishes is not taken for a new one.
const layoutFile = "layout"

var layoutFormat = store.Format{Name: "layout file", Magic: "WDIR", Version: 1}

// readLayout returns the shards that have a journal, and whether the directory has been used before.
func readLayout(fsys store.FS, dir string) (shards []string, used bool, err error) {
	path := filepath.Join(dir, layoutFile)
	sealed, err := store.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	shards, err = decodeLayout(sealed, path)
	return shards, true, err
}

// checkUnused looks at a directory with no layout file. The server empties and replaces things in its directory,
// so it keeps out of one that has somebody else's folders.
func (d *disk) checkUnused(dir string) error {
	entries, err := d.fs.List(dir)
	if err != nil {
		return err
	}
	has := func(name string) bool { return slices.Contains(entries, store.DirEntry{Name: name, IsDir: true}) }
	if has("kv") && has("journal") {
		d.options.Logger.Warn("the layout file is missing, and is made again", "path", filepath.Join(dir, layoutFile))
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir && isPlainName(entry.Name) && !slices.Contains([]string{"blobs", "journal", "kv", "lost+found"}, entry.Name) {
			return fault.Invalid.Errorf("%s is not a Weir data directory, and holds other things, such as %s; give --data-dir a new or empty one",
				dir, entry.Name)
		}
	}
	return nil
}

func decodeLayout(sealed []byte, path string) (shards []string, err error) {
	body, err := layoutFormat.Unseal(sealed, path)
	if err != nil {
		return nil, err
	}
	fields := store.NewDecoder(body)
	for fields.Len() > 0 {
		shards = append(shards, fields.Text())
	}
	if err := fields.Err(); err != nil {
		return nil, layoutFormat.Damaged(path, err.Error())
	}
	return shards, nil
}

func (d *disk) writeLayout(dir string, shards []string) error {
	var body []byte
	for _, shard := range shards {
		body = store.AppendPrefixed(body, shard)
	}
	return d.reserve.write(store.Essential, func() error {
		return store.WriteFileAtomic(d.fs, filepath.Join(dir, layoutFile), layoutFormat.Seal(body))
	})
}
