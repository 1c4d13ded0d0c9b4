package discover

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"weir/internal/access"
	"weir/internal/fault"
	"weir/internal/gateway/api"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fake is a server that proves that it has a directory's token, and notes the last token that it was sent.
type fake struct {
	*httptest.Server
	dir, token string
	sent       atomic.Value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startFake(t *testing.T, dir string) *fake {
	f := &fake{dir: dir, token: "token of " + dir}
	f.sent.Store("")
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(api.ProofHeader, api.Proof(f.token, r.Header.Get(api.ChallengeHeader)))
		if token := r.Header.Get("Authorization"); token != "" {
			f.sent.Store(strings.TrimPrefix(token, "Bearer "))
		}
	}))
	t.Cleanup(f.Close)
	must(t, os.MkdirAll(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, access.TokenFile), []byte(f.token+"\n"), 0o600))
	must(t, Publish(dir, Address{HTTP: f.URL}))
	return f
}

func register(t *testing.T, home Home, dir string) func() {
	unregister, err := home.Register(dir)
	must(t, err)
	t.Cleanup(unregister)
	return unregister
}

// expect checks which server a search leads to, and with what token.
func (f *fake) expect(t *testing.T, search Search, token string) {
	t.Helper()
	f.sent.Store("")
	c, err := search.Connect(t.Context())
	must(t, err)
	c.Close()
	if sent := f.sent.Load(); sent != token {
		t.Errorf("the server of %s was sent %q, want %q", f.dir, sent, token)
	}
}

func newSearch(t *testing.T) Search {
	return Search{Home: Home(t.TempDir()), DefaultURL: "http://127.0.0.1:0", Notice: t.Logf}
}

func TestTheDefaultServerComesFirstAndThenTheNewest(t *testing.T) {
	search := newSearch(t)
	var stops []func()
	servers := []*fake{startFake(t, search.Home.DataDir()), startFake(t, t.TempDir()), startFake(t, t.TempDir())}
	for _, f := range servers {
		stops = append(stops, register(t, search.Home, f.dir))
	}
	for _, i := range []int{0, 2, 1} {
		servers[i].expect(t, search, servers[i].token)
		stops[i]()
	}
}

func TestTheEnvironmentChooses(t *testing.T) {
	search := newSearch(t)
	usual, other := startFake(t, search.Home.DataDir()), startFake(t, t.TempDir())
	other.expect(t, Search{Home: search.Home, DataDir: other.dir}, other.token)
	other.expect(t, Search{Home: search.Home, DataDir: other.dir, Token: "mine"}, "mine")
	other.expect(t, Search{Home: search.Home, URL: other.URL}, "")
	usual.expect(t, Search{Home: search.Home, URL: usual.URL}, usual.token)
	register(t, search.Home, other.dir)
	other.expect(t, Search{Home: search.Home, URL: other.URL}, other.token)
}

func TestAKilledServersPortIsNotTrusted(t *testing.T) {
	search := newSearch(t)
	killed, squatter := startFake(t, search.Home.DataDir()), startFake(t, t.TempDir())
	killed.Close()
	must(t, Publish(killed.dir, Address{HTTP: squatter.URL}))
	must(t, os.MkdirAll(search.Home.registry(), 0o700))
	must(t, os.WriteFile(filepath.Join(search.Home.registry(), "stale"), []byte(killed.dir), 0o600))

	if _, err := search.Connect(t.Context()); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "weir serve") {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(search.Home.registry()); len(entries) > 0 {
		t.Errorf("still registered: %v", entries)
	}
	search.DefaultURL = squatter.URL
	squatter.expect(t, search, "")
	search.DataDir = killed.dir
	if _, err := search.Connect(t.Context()); !errors.Is(err, fault.Unavailable) || squatter.sent.Load() != "" {
		t.Errorf("got %v, and sent %q", err, squatter.sent.Load())
	}
}

func TestAServerThatIsStartingIsWaitedFor(t *testing.T) {
	search, dir := newSearch(t), t.TempDir()
	register(t, search.Home, dir)
	if _, starting, err := search.try(t.Context()); !starting || !errors.Is(err, fault.Unavailable) {
		t.Errorf("got %v, %v", starting, err)
	}
	f := startFake(t, dir)
	f.expect(t, search, f.token)
}

func TestAnAddressTakesTheRoomOfTheLast(t *testing.T) {
	dir := t.TempDir()
	must(t, Publish(dir, Address{HTTP: "http://localhost:12345", PID: 1234567}))
	first, err := os.Open(filepath.Join(dir, AddressFile)) // kept open, so that its inode is not reused
	must(t, err)
	defer first.Close()
	for _, stop := range []func(string){Withdraw, func(string) {}} {
		stop(dir)
		want := Address{HTTP: "http://localhost:1", PID: 1}
		must(t, Publish(dir, want))
		got, err := readAddress(dir)
		before, beforeErr := first.Stat()
		after, afterErr := os.Stat(first.Name())
		must(t, errors.Join(err, beforeErr, afterErr))
		if got != want || !os.SameFile(before, after) {
			t.Fatalf("got %+v; in the same file: %t", got, os.SameFile(before, after))
		}
	}
}
