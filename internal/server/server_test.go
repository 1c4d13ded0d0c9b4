package server_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"weir/internal/fault"
	"weir/internal/server"
	"weir/internal/server/servertest"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, config server.Config) *server.Server {
	t.Helper()
	s, err := server.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestOnlyLoopbackIsAllowed(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "127.0.0.1:0,0.0.0.0:0"} {
		disk := storetest.NewMemFS(1)
		config := servertest.Config(disk, 1)
		config.Pulsar = address
		if _, err := server.Start(t.Context(), config); !errors.Is(err, fault.Invalid) || disk.Changes() > 0 {
			t.Errorf("%s: got %v after %d changes to the disk", address, err, disk.Changes())
		}
	}
}

func TestABusyPort(t *testing.T) {
	first := start(t, servertest.Config(storetest.NewMemFS(1), 1))
	config := servertest.Config(storetest.NewMemFS(2), 1)
	config.HTTP, config.Pulsar = "", first.PulsarAddr()
	if _, err := server.Start(t.Context(), config); !errors.Is(err, fault.Conflict) || !strings.Contains(err.Error(), "--pulsar") {
		t.Errorf("got %v", err)
	}
	config.AnyPortIfBusy = true // the start that failed has let go of the directory
	if second := start(t, config); second.HTTPAddr() != "" || second.PulsarAddr() == first.PulsarAddr() {
		t.Errorf("got %q and %q", second.HTTPAddr(), second.PulsarAddr())
	}
}

func TestAStalledUploadDoesNotHoldUpTheStop(t *testing.T) {
	s := start(t, servertest.Config(storetest.NewMemFS(1), 1))
	conn, err := net.Dial("tcp", s.HTTPAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST /api/v1/tables/t/loads HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\nExpect: 100-continue\r\n\r\n")
	if _, err := conn.Read(make([]byte, 1)); err != nil { // the handler is reading the body
		t.Fatal(err)
	}
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}

func TestProfilesAreForTheAdmin(t *testing.T) {
	disk := storetest.NewMemFS(1)
	config := servertest.Config(disk, 1)
	config.Pprof = true
	s := start(t, config)
	for status, header := range map[int]http.Header{403: {}, 200: {"Authorization": {"Bearer " + servertest.AdminToken(t, disk)}}} {
		request, _ := http.NewRequest(http.MethodGet, "http://"+s.HTTPAddr()+"/debug/pprof/goroutine", nil)
		request.Header = header
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != status {
			t.Errorf("got %d, want %d", response.StatusCode, status)
		}
	}
}
