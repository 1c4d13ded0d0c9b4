package storetest

import (
	"errors"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
)

// Opener opens the same stores each time it is called. The caller closes them first.
type Opener func() store.Stores

// RunContract checks a set of drivers against the contract of each seam, and assumes nothing more:
// any write may lose its reply, and any read may be stale for a while. fresh returns an opener of empty stores.
func RunContract(t *testing.T, fresh func(t *testing.T) Opener) {
	t.Helper()
	for _, suite := range []struct {
		seam  string
		cases []contractCase
	}{{"Journal", journalContract()}, {"KV", kvContract()}, {"Blobs", blobsContract()}} {
		for _, c := range suite.cases {
			t.Run(suite.seam+"/"+c.name, func(t *testing.T) {
				s := &subject{T: t, open: fresh(t)}
				s.stores = s.open()
				defer func() { s.must(s.stores.Close()) }()
				c.run(s)
			})
		}
	}
}

type contractCase struct {
	name string
	run  func(*subject)
}

// subject is the stores under test.
type subject struct {
	*testing.T
	open   Opener
	stores store.Stores
}

// patience bounds the attempts after which stale reads and lost replies must have ended.
const patience = 1000

func (s *subject) reopen() {
	s.Helper()
	s.must(s.stores.Close())
	s.stores = s.open()
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// persist repeats a call while it fails with a passing fault.
func (s *subject) persist(call func() error) (err error) {
	for range patience {
		if err = call(); !errors.Is(err, fault.Unavailable) {
			break
		}
	}
	return err
}

// refused checks that a call fails with a kind of error.
func (s *subject) refused(kind fault.Kind, what string, call func() error) {
	s.Helper()
	if err := s.persist(call); !errors.Is(err, kind) {
		s.Fatalf("%s: got %v, want %s", what, err, kind)
	}
}

// eventually checks that reads stop being stale.
func (s *subject) eventually(what string, holds func() bool) {
	s.Helper()
	for range patience {
		if holds() {
			return
		}
	}
	s.Fatalf("never came true: %s", what)
}
