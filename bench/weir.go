package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"weir/bench/launch"
)

// withWeir runs work against a new server with default settings, if Weir is among the systems.
func (r *run) withWeir(ctx context.Context, work func(*launch.Weir) error) error {
	if !r.uses(weirSystem) {
		return nil
	}
	var flags []string
	if r.profileDir != "" {
		flags = append(flags, "--pprof")
	}
	return r.inScratch(func(dir string) error {
		weir, err := launch.StartWeir(ctx, r.binary, dir, flags...)
		if err != nil {
			return err
		}
		defer weir.Kill()
		if err := work(weir); err != nil {
			return fmt.Errorf("%w\nWeir's log:\n%s", err, weir.Log())
		}
		return weir.Stop()
	})
}

// profiled runs work and, if asked, profiles Weir meanwhile. The server must be told a profile's length beforehand,
// so it takes one a second, as NAME-N.pprof; `go tool pprof` adds up the files that it is given.
func (r *run) profiled(ctx context.Context, weir *launch.Weir, name string, work func() error) error {
	if r.profileDir == "" || weir == nil {
		return work()
	}
	if err := os.MkdirAll(r.profileDir, 0o755); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- work() }()
	for piece := 1; ; piece++ {
		profile, err := weir.Get(ctx, "/debug/pprof/profile?seconds=1")
		if err == nil {
			err = os.WriteFile(filepath.Join(r.profileDir, fmt.Sprintf("%s-%d.pprof", name, piece)), profile, 0o644)
		}
		if err != nil || len(done) > 0 {
			return errors.Join(<-done, err)
		}
	}
}
