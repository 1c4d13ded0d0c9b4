package access

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

func open(t testing.TB, config Config) (*Guard, string) {
	t.Helper()
	guard, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	token, err := store.ReadFile(config.FS, TokenFile)
	if err != nil {
		t.Fatal(err)
	}
	return guard, strings.TrimSpace(string(token))
}

func TestTokenIsMadeOnceAndSurvivesPowerCuts(t *testing.T) {
	tokens := map[string]bool{}
	for seed := range uint64(60) {
		fsys := storetest.NewMemFS(seed)
		fsys.CutAfter(int(seed % 6))
		_, _ = Open(Config{FS: fsys}) // cut short
		fsys = fsys.PowerCut()
		_, token := open(t, Config{FS: fsys})
		if _, again := open(t, Config{FS: fsys.PowerCut()}); again != token || tokens[token] {
			t.Fatalf("the token %q is followed by %q", token, again)
		}
		tokens[token] = true
	}
}

func TestUnusableTokenFileIsRefused(t *testing.T) {
	for _, content := range []string{"", "\n", "short\n", strings.Repeat("\x00", 40), "two lines, each long enough\ntwo lines, each long enough"} {
		fsys := storetest.NewMemFS(1)
		if err := store.WriteFileAtomic(fsys, TokenFile, []byte(content)); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(Config{FS: fsys}); !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), TokenFile) {
			t.Errorf("%q gives %v", content, err)
		}
	}
}

func checkIdentity(t *testing.T, what any, want role, got Identity, err error) {
	t.Helper()
	if got.role != want || errors.Is(err, fault.Unauthenticated) != (want == nobody) {
		t.Errorf("%v is %s, with %v; want %s", what, got, err, Identity{want})
	}
}

func TestAuthenticate(t *testing.T) {
	guard, token := open(t, Config{FS: storetest.NewMemFS(1)})
	for credentials, want := range map[Credentials]role{
		{"", true}: anonymous, {"", false}: nobody, {token, true}: admin, {token, false}: admin,
		{"wrong", true}: nobody, {token[:len(token)-1], true}: nobody, {token + "x", true}: nobody, {" ", true}: nobody,
	} {
		identity, err := guard.Authenticate(credentials)
		checkIdentity(t, credentials, want, identity, err)
		if err != nil && strings.Contains(err.Error(), token[:20]) {
			t.Errorf("%q shows a token", err)
		}
	}
}

// request is from loopback to loopback, but for lines of "Name: value". It is never sent.
func request(lines string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8080/", nil)
	r.RemoteAddr = "127.0.0.1:50000"
	for line := range strings.Lines(lines) {
		switch name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); name {
		case "Host":
			r.Host = value
		case "Peer":
			r.RemoteAddr = value
		default:
			r.Header.Add(name, value)
		}
	}
	return r
}

func TestAuthenticateHTTP(t *testing.T) {
	guard, token := open(t, Config{FS: storetest.NewMemFS(1)})
	notLocal := []string{
		"Peer: 192.0.2.1:1", "Peer: ", "Peer: [2001:db8::1]:1",
		"Host: example.com", "Host: ", "Host: localhost.example.com:8080", "Host: 127.0.0.1.example.com", "Host: 0.0.0.0:8080",
		"Origin: http://example.com", "Origin: null", "Origin: ", "Origin: http://127.0.0.1:3000", "Origin: http://localhost:8080",
		"Origin: http://127.0.0.1:8080\nOrigin: http://example.com", "Host: example.com\nOrigin: http://example.com",
		"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		"Forwarded: for=127.0.0.1", "x-forwarded-for: ", "X-Forwarded-Host: localhost", "X-Forwarded-Proto: http", "X-Real-IP: 127.0.0.1", "Via: 1.1 proxy",
	}
	cases := map[role][]string{
		anonymous: {
			"", "Host: localhost", "Host: LOCALHOST:9", "Host: [::1]:8080\nPeer: [::1]:1", "Host: [::1]", "Peer: [::ffff:127.0.0.1]:1",
			"Origin: http://127.0.0.1:8080\nSec-Fetch-Site: same-origin", "Sec-Fetch-Site: none",
		},
		admin: {"Authorization: bearer " + token},
		nobody: append([]string{
			"Authorization: Bearer wrong", "Authorization: Bearer ", "Authorization: Bearer", "Authorization: ", "Authorization: " + token,
			"Authorization: Basic " + token, "Authorization: Bearer " + token + "\nAuthorization: Bearer wrong",
		}, notLocal...),
	}
	for _, lines := range notLocal {
		cases[admin] = append(cases[admin], lines+"\nAuthorization: Bearer "+token)
	}
	for want, requests := range cases {
		for _, lines := range requests {
			identity, err := guard.AuthenticateHTTP(request(lines))
			checkIdentity(t, lines, want, identity, err)
		}
	}
}

func FuzzAuthenticateHTTP(f *testing.F) {
	guard, _ := open(f, Config{FS: storetest.NewMemFS(1)})
	f.Add("Authorization: Bearer x\nHost: [::1]:80\nOrigin: http://[::1]:80")
	f.Fuzz(func(t *testing.T, lines string) {
		r := request(lines)
		identity, err := guard.AuthenticateHTTP(r)
		if identity.role == admin || (err == nil) != (identity.role == anonymous) || err == nil && r.Header["Authorization"] != nil {
			t.Fatalf("%q is %s, with %v", lines, identity, err)
		}
	})
}

func TestAuthorize(t *testing.T) {
	guard, _ := open(t, Config{FS: storetest.NewMemFS(1)})
	free := []string{
		"inspect Topic", "read Topic", "write Topic", "create Topic",
		"inspect Table", "read Table", "write Table", "create Table", "inspect Pipeline",
	}
	for _, action := range []Action{Inspect, Read, Write, Create, Alter, Delete, "unheard of"} {
		for _, kind := range append(spec.Kinds(), "", "Job") {
			for _, tenant := range []string{"public", "Public", "team", ""} {
				name := spec.Namespace{Tenant: tenant, Project: "public"}.Name("x")
				want := map[role]error{nobody: fault.Unauthenticated, anonymous: fault.Denied, admin: nil}
				if tenant == "public" && slices.Contains(free, string(action)+" "+string(kind)) {
					want[anonymous] = nil
				}
				for who, want := range want {
					if err := guard.Authorize(Identity{who}, action, kind, name); !errors.Is(err, want) {
						t.Errorf("%s, to %s %s %s: got %v, want %v", Identity{who}, action, kind, name, err, want)
					}
				}
			}
		}
	}
}

func TestRefusalsAreCounted(t *testing.T) {
	registry := prometheus.NewRegistry()
	guard, _ := open(t, Config{FS: storetest.NewMemFS(1), Metrics: registry})
	for _, lines := range []string{"", "Via: proxy", "Host: example.com", "Authorization: Bearer wrong"} {
		if identity, err := guard.AuthenticateHTTP(request(lines)); err == nil {
			_ = guard.Authorize(identity, Delete, spec.KindTopic, spec.DefaultNamespace.Name("x")) // counted below
		}
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, metric := range families[0].GetMetric() {
		got[metric.GetLabel()[0].GetValue()] = metric.GetCounter().GetValue()
	}
	if want := map[string]float64{wrongToken: 1, missingToken: 2, notPermitted: 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCheckBindAddress(t *testing.T) {
	for want, addrs := range map[error][]string{
		nil:           {"127.0.0.1:8080", "127.0.0.2:0", "[::1]:6650", "localhost:80"},
		fault.Invalid: {"", ":8080", "8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:80", "example.com:80", "127.0.0.1"},
	} {
		for _, addr := range addrs {
			if err := CheckBindAddress(addr); !errors.Is(err, want) {
				t.Errorf("%q gives %v", addr, err)
			}
		}
	}
}
