package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"weir/bench/launch"
)

// isolatedVariable tells the program that it runs inside the namespaces, and holds its temporary directory.
const isolatedVariable = "WEIR_BENCH_DIR"

var installers = map[string]func(context.Context) error{
	pulsarSystem: launch.InstallPulsar,
	flinkSystem:  launch.InstallFlink,
	pinotSystem:  launch.InstallPinot,
	duckDBSystem: launch.InstallDuckDB,
}

// prepareAndIsolate does what needs the network, then runs the program again where there is none.
// The peers listen on every interface, hence the network namespace; the PID namespace ends them all however the run ends.
func (r *run) prepareAndIsolate(ctx context.Context) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmarks need Linux, for its namespaces and /proc")
	}
	if r.flightFile != "" {
		if _, err := os.Stat(r.flightFile); err != nil {
			return fmt.Errorf("--flights: %w", err)
		}
	}
	if err := r.installPeers(ctx); err != nil {
		return err
	}
	// The system's temporary directory is often in memory, where a sync costs nothing.
	cache, err := launch.CacheDir()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(cmp.Or(r.dir, cache), "bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if r.binary == "" && r.uses(weirSystem) {
		if _, err := launch.BuildWeir(ctx, dir); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	namespaces := []string{"--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", self}
	command := exec.CommandContext(ctx, "unshare", append(namespaces, os.Args[1:]...)...)
	command.Env = append(os.Environ(), isolatedVariable+"="+dir)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("the run failed: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func (r *run) installPeers(ctx context.Context) error {
	for _, g := range groups {
		for _, peer := range g.peers {
			if r.uses(peer) && slices.ContainsFunc(g.workloads, r.wants) {
				if err := installers[peer](ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// enterIsolation sets up the new namespaces, and takes up what prepareAndIsolate made.
func (r *run) enterIsolation(ctx context.Context) (err error) {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is for the benchmark's own use; unset it", isolatedVariable)
	}
	// The JVMs look up the host's name, which must resolve without a network.
	for _, args := range [][]string{{"ip", "link", "set", "lo", "up"}, {"hostname", "localhost"}} {
		if _, err := launch.Output(exec.CommandContext(ctx, args[0], args[1:]...)); err != nil {
			return err
		}
	}
	if r.dir, err = filepath.Abs(os.Getenv(isolatedVariable)); err != nil {
		return err
	}
	r.binary, err = filepath.Abs(cmp.Or(r.binary, filepath.Join(r.dir, "weir")))
	return err
}

// conditions says on what and how the figures were taken.
func (r *run) conditions() string {
	return fmt.Sprintf("`go run ./bench %s` on %d cores (%s), %s.",
		strings.Join(os.Args[1:], " "), runtime.NumCPU(), cpuid.CPU.BrandName, runtime.Version())
}

// inScratch gives work a directory and removes it afterwards, so that one system's dirty pages do not slow the next.
func (r *run) inScratch(work func(dir string) error) error {
	dir, err := os.MkdirTemp(r.dir, "")
	if err != nil {
		return err
	}
	return errors.Join(work(dir), os.RemoveAll(dir))
}
