// Package launch installs, starts, measures and stops Weir and its peers, for the benchmarks and the interop tests.
package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Process is a running server.
type Process struct {
	command *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error
}

// start runs a command in dir, which it creates, with its output appended to dir/NAME.log.
func start(dir, name string, command *exec.Cmd) (*Process, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	p := &Process{command: command, logPath: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exitErr = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Kill ends the process with SIGKILL, if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // fails only if it has exited
	<-p.exited
}

// Log returns the end of the process's output.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return tail(text)
}

func tail(text []byte) string { return string(bytes.TrimSpace(text[max(0, len(text)-4000):])) }

// Await calls check at an interval until it succeeds. It gives up if the process exits, or if the error stops changing.
func (p *Process) Await(ctx context.Context, interval time.Duration, check func() error) error {
	const patience = 90 * time.Second
	var last string
	var changed time.Time
	for {
		err := check()
		switch {
		case err == nil:
			return nil
		case err.Error() != last:
			last, changed = err.Error(), time.Now()
		case time.Since(changed) > patience:
			return fmt.Errorf("no progress in %s: %w\n%s", patience, err, p.Log())
		}
		select {
		case <-time.After(interval):
		case <-p.exited:
			return fmt.Errorf("the server exited (%s):\n%s", p.command.ProcessState, p.Log())
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

// Output runs a command to its end and returns its standard output. An error includes its standard error.
func Output(command *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(command.Path), err, tail(append(stdout.Bytes(), stderr.Bytes()...)))
	}
	return stdout.Bytes(), nil
}

// call makes an HTTP request and returns the body of a successful answer. Headers alternate names and values.
func call(ctx context.Context, method, url string, body io.Reader, headers ...string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, tail(answer))
	}
	return answer, err
}

func postJSON(ctx context.Context, url string, value any) ([]byte, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return call(ctx, http.MethodPost, url, bytes.NewReader(body), "Content-Type", "application/json")
}

// writeLines creates a file, and its directory if need be.
func writeLines(path string, lines ...string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}

// DiskUsage is the size of the files under a directory, which may be changing.
func DiskUsage(dir string) (total int64, err error) {
	err = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil
		}
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	})
	return total, err
}
