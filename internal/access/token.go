package access

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"weir/internal/fault"
	"weir/internal/store"
)

// TokenFile is the file in the data directory that holds the admin token, as one line that only its owner may read.
const TokenFile = "admin.token"

const (
	tokenPrefix    = "weir_" // lets secret scanners spot one
	minTokenLength = 24
)

func loadOrCreateToken(fsys store.FS, path string) (token string, created bool, err error) {
	data, err := store.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		token = tokenPrefix + rand.Text()
		if err := store.WriteFileAtomic(fsys, path, []byte(token+"\n")); err != nil {
			return "", false, fmt.Errorf("writing the admin token: %w", err)
		}
		return token, true, nil
	}
	if err != nil {
		return "", false, fmt.Errorf("reading the admin token: %w", err)
	}
	token = strings.TrimSpace(string(data))
	if len(token) < minTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", false, fault.Damaged.Errorf(
			"%s does not hold a token (one line of at least %d printable characters); remove it, and the next start writes a new one",
			path, minTokenLength)
	}
	return token, false, nil
}
