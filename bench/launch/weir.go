package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// BuildWeir builds cmd/weir into dir, as it is released, and returns the binary's path.
func BuildWeir(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "weir")
	command := exec.CommandContext(ctx, "go", "build", "-o", binary, "weir/cmd/weir")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := Output(command)
	return binary, err
}

// Weir is a running `weir serve`.
type Weir struct {
	*Process
	URL           string
	PulsarAddress string // host:port
	Token         string // the admin's
	DataDir       string
	StartTime     time.Duration // from exec until /readyz succeeded
	binary        string
}

// StartWeir serves dir/data on free ports, unless flags choose Pulsar's, and returns once the server is ready.
func StartWeir(ctx context.Context, binary, dir string, flags ...string) (*Weir, error) {
	w := &Weir{DataDir: filepath.Join(dir, "data"), binary: binary}
	args := append([]string{"serve", "--data-dir", w.DataDir, "--http", "127.0.0.1:0"}, flags...)
	if !slices.Contains(flags, "--pulsar") {
		args = append(args, "--pulsar", "127.0.0.1:0")
	}
	command := exec.CommandContext(ctx, binary, args...)
	// A server registers itself in the state directory, where the user's own CLI would find it.
	command.Env = append(os.Environ(), "XDG_STATE_HOME="+dir)
	began := time.Now()
	var err error
	if w.Process, err = start(dir, "weir", command); err != nil {
		return nil, err
	}
	if err := w.Await(ctx, time.Millisecond, func() error { return w.discover(ctx) }); err != nil {
		w.Kill()
		return nil, err
	}
	w.StartTime = time.Since(began)
	return w, nil
}

// discover learns the addresses and the token from the data directory, and fails until the server is ready.
func (w *Weir) discover(ctx context.Context) error {
	text, err := os.ReadFile(filepath.Join(w.DataDir, "server.json"))
	if err != nil {
		return err
	}
	var server struct {
		HTTP, Pulsar string
		PID          int
	}
	if err := json.Unmarshal(text, &server); err != nil {
		return err
	}
	if server.PID != w.command.Process.Pid {
		return fmt.Errorf("server.json is still that of process %d", server.PID)
	}
	token, err := os.ReadFile(filepath.Join(w.DataDir, "admin.token"))
	if err != nil {
		return err
	}
	w.URL, w.PulsarAddress, w.Token = server.HTTP, strings.TrimPrefix(server.Pulsar, "pulsar://"), strings.TrimSpace(string(token))
	_, err = w.Get(ctx, "/readyz")
	return err
}

// Stop sends SIGTERM and waits for a clean exit.
func (w *Weir) Stop() error {
	if err := w.command.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stopping weir: %w\n%s", err, w.Log())
	}
	<-w.exited
	if w.exitErr != nil {
		return fmt.Errorf("stopping weir: %w\n%s", w.exitErr, w.Log())
	}
	return nil
}

// Get fetches a path of the HTTP port as the admin.
func (w *Weir) Get(ctx context.Context, path string) ([]byte, error) {
	return call(ctx, http.MethodGet, w.URL+path, nil, "Authorization", "Bearer "+w.Token)
}

// Command returns a run of the CLI against this server, as the admin.
func (w *Weir) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, w.binary, args...)
	command.Env = append(os.Environ(), "WEIR_URL="+w.URL, "WEIR_TOKEN="+w.Token)
	return command
}

// Apply applies manifests with `weir apply`.
func (w *Weir) Apply(ctx context.Context, manifests string) error {
	path := filepath.Join(filepath.Dir(w.DataDir), "manifests.yaml")
	if err := writeLines(path, manifests); err != nil {
		return err
	}
	_, err := Output(w.Command(ctx, "apply", "-f", path))
	return err
}

// Status decodes the status of a resource, named by its path in the API: pipelines/delays.
func (w *Weir) Status(ctx context.Context, path string, status any) error {
	text, err := w.Get(ctx, "/api/v1/"+path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, &struct{ Status any }{status})
}

// Query returns the rows of a query's answer. It does not wait for tables to catch up.
func (w *Weir) Query(ctx context.Context, sql string) ([][]any, error) {
	text, err := postJSON(ctx, w.URL+"/api/v1/sql", map[string]string{"sql": sql})
	if err != nil {
		return nil, err
	}
	var answer struct{ Rows [][]any }
	if err := json.Unmarshal(text, &answer); err != nil {
		return nil, fmt.Errorf("%w: %s", err, tail(text))
	}
	return answer.Rows, nil
}

// Metric returns the value of a metric that has no labels.
func (w *Weir) Metric(ctx context.Context, name string) (value float64, err error) {
	text, err := w.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("no metric %s: %w", name, err)
	}
	return value, nil
}
