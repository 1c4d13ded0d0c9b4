package cli

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"weir/internal/cli/discover"
	"weir/internal/gateway/api"
	"weir/internal/store/local"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"weir": func() {
		// Port 0 keeps the scripts away from any real server of this machine.
		a := &app{defaultHTTP: "127.0.0.1:0", defaultPulsar: "127.0.0.1:0"}
		a.openStores = local.Opener(local.SmallOptions())
		os.Exit(a.run())
	}})
}

func TestScripts(t *testing.T) {
	example, err := filepath.Abs(filepath.Join("..", "..", "examples", "flights"))
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("EXAMPLE", example)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"address": address, "website": website, "proxy": proxy, "stall": stall},
	})
}

// address waits for the server of a data directory, and sets $URL, $ADDR and $PID.
func address(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var found discover.Address
		text, err := os.ReadFile(filepath.Join(ts.MkAbs(args[0]), discover.AddressFile))
		if err == nil && json.Unmarshal(text, &found) == nil {
			ts.Setenv("URL", found.HTTP)
			ts.Setenv("PID", strconv.Itoa(found.PID))
			ts.Setenv("ADDR", strings.TrimPrefix(found.HTTP, "http://"))
			return
		}
	}
	ts.Fatalf("no server started in %s", args[0])
}

// website serves the script's files at $SITE.
func website(ts *testscript.TestScript, _ bool, _ []string) {
	site := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs("."))))
	ts.Defer(site.Close)
	ts.Setenv("SITE", site.URL)
}

// proxy puts TLS in front of $ADDR, at $PROXY. It writes its certificate to one file, and reads $TOKEN from another.
func proxy(ts *testscript.TestScript, _ bool, args []string) {
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: ts.Getenv("ADDR")}))
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	ts.Defer(front.Close)
	ts.Setenv("PROXY", front.URL)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	token, err := os.ReadFile(ts.MkAbs(args[1]))
	ts.Check(err)
	ts.Setenv("TOKEN", strings.TrimSpace(string(token)))
}

// stall plays a server, at $WEIR_URL, that takes a request and never answers it. "stall wait" returns once it has one.
func stall(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) > 0 {
		response, err := http.Get(ts.Getenv("WEIR_URL") + "/wait")
		ts.Check(err)
		ts.Check(response.Body.Close())
		return
	}
	taken := make(chan struct{})
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.ReadyPath, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(api.ProofHeader, "any") })
	mux.HandleFunc("GET /wait", func(http.ResponseWriter, *http.Request) { <-taken })
	mux.HandleFunc("POST /", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		taken <- struct{}{}
		<-r.Context().Done()
	})
	site := httptest.NewServer(mux)
	ts.Defer(site.Close)
	ts.Setenv("WEIR_URL", site.URL)
}

func TestSplitter(t *testing.T) {
	for script, want := range map[string][]string{
		"a; b;\n":                        {"a", "b"},
		"a\nb":                           {"a\nb"},
		"a ';\n''; ' \";\";c":            {"a ';\n''; ' \";\"", "c"},
		"a -- it's; not\n;":              {"a -- it's; not"},
		"a /* ;\n; */ b; -- nothing\n;;": {"a /* ;\n; */ b"},
		"a; /* never closed\n b;":        {"a", "/* never closed\n b;"},
	} {
		var s splitter
		var got []string
		for line := range strings.Lines(script) {
			got = append(got, s.add(line, false)...)
		}
		if got = append(got, s.add("", true)...); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}
