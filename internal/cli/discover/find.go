package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"weir/internal/access"
	"weir/internal/cli/client"
	"weir/internal/fault"
)

// How long to wait for a server: one that may have been started a moment ago, and one that is known to be starting.
const (
	BriefWait    = 3 * time.Second
	startingWait = time.Minute
)

// Search is what the user has said about the server. Any of it may be empty.
type Search struct {
	URL, Token, DataDir string
	Home                Home
	// DefaultURL is tried when nothing else leads to a server.
	DefaultURL string
	// Wait is how long to go on looking when there is no sign of a server.
	Wait time.Duration
	// Client is the configuration of the client, apart from its URL and token.
	Client client.Config
	// Notice tells the user of a choice that was made for them.
	Notice func(format string, args ...any)
}

// Connect returns a client of a server that answers. A server that is found by its data directory is followed
// to whichever port it restarts on, and is never exchanged for another.
func (s Search) Connect(ctx context.Context) (*client.Client, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startingWait, fault.Unavailable.Errorf("the server does not answer"))
	defer cancel()
	// Each pause is a tenth of the wait so far, so the answer is never much later than the server.
	for start := time.Now(); ; time.Sleep(min(2*time.Millisecond+time.Since(start)/10, time.Second/4)) {
		c, starting, err := s.try(ctx)
		if fault.KindOf(err) != fault.Unavailable {
			return c, err
		}
		if ctx.Err() != nil || !starting && time.Since(start) >= s.Wait {
			return nil, fmt.Errorf("%w\nStart a server with `weir serve`, or point WEIR_URL or WEIR_DATA_DIR at one that runs", err)
		}
	}
}

func (s Search) try(ctx context.Context) (c *client.Client, starting bool, err error) {
	if s.URL != "" {
		c, err = s.at(ctx, s.URL, true)
		return c, false, err
	}
	running := s.Home.running()
	dir := s.dataDirs(running)[0]
	c, err = s.serverOf(ctx, dir)
	if err == nil && s.DataDir == "" && len(running) > 1 && dir != s.Home.DataDir() {
		s.Notice("%d servers are running; this is the newest, in %s. Set WEIR_DATA_DIR to choose", len(running), dir)
	}
	if err == nil || slices.Contains(running, dir) {
		return c, true, err
	}
	// A server in a container, or of another user, has no address here that works.
	c, defaultErr := s.at(ctx, s.DefaultURL, s.DataDir == "" || s.Token != "")
	if defaultErr != nil && s.DataDir != "" {
		return nil, false, err
	}
	if defaultErr != nil { // whatever holds the default port, this user's server may yet start on another
		return nil, false, fault.Unavailable.Errorf("%w", defaultErr)
	}
	return c, false, nil
}

// dataDirs lists the directories whose server may be meant, the likeliest first.
func (s Search) dataDirs(running []string) []string {
	if s.DataDir != "" {
		return []string{s.DataDir}
	}
	return append(running, s.Home.DataDir())
}

// serverOf connects to the address that a data directory gives.
func (s Search) serverOf(ctx context.Context, dir string) (*client.Client, error) {
	first, err := readAddress(dir)
	if dir == "" || errors.Is(err, os.ErrNotExist) {
		return nil, fault.Unavailable.Errorf("no server is running in %s", dir)
	} else if err != nil {
		return nil, fault.Unavailable.Errorf("cannot find the server of %s: %w", dir, err)
	}
	if first.HTTP == "" {
		return nil, fault.Invalid.Errorf("the server in %s has no HTTP listener; start it with --http ADDR", dir)
	}
	url := func() string {
		now, _ := readAddress(dir) // while it is down, the first address is as good as any
		return cmp.Or(now.HTTP, first.HTTP)
	}
	admin, err := s.asAdmin(ctx, dir, url)
	if err != nil || s.Token == "" {
		return admin, err
	}
	admin.Close()
	return s.ping(ctx, url, s.Token, false)
}

// at connects to a URL, with the user's token or else the admin token of whichever directory the server is of.
func (s Search) at(ctx context.Context, fixed string, anyServer bool) (*client.Client, error) {
	url := func() string { return fixed }
	plain, err := s.ping(ctx, url, s.Token, false) // first, as a new server has no token until it answers
	if err != nil || s.Token != "" || strings.HasPrefix(fixed, "https:") {
		return plain, err
	}
	for _, dir := range s.dataDirs(s.Home.running()) {
		admin, adminErr := s.asAdmin(ctx, dir, url)
		if adminErr == nil {
			plain.Close()
			return admin, nil
		}
		if !errors.Is(adminErr, client.ErrOtherServer) && !errors.Is(adminErr, errNoToken) || !anyServer {
			plain.Close()
			return nil, adminErr
		}
	}
	return plain, nil
}

var errNoToken = errors.New("cannot read the admin token")

func (s Search) asAdmin(ctx context.Context, dir string, url func() string) (*client.Client, error) {
	token, err := os.ReadFile(filepath.Join(dir, access.TokenFile))
	if dir == "" || err != nil {
		return nil, fault.Unavailable.Errorf("%w: %w", errNoToken, err)
	}
	return s.ping(ctx, url, strings.TrimSpace(string(token)), true)
}

func (s Search) ping(ctx context.Context, url func() string, token string, proveFirst bool) (*client.Client, error) {
	config := s.Client
	config.URL, config.Token, config.ProveFirst = url, token, proveFirst
	c := client.Open(config)
	if err := c.Ping(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
