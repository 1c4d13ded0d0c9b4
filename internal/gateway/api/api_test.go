package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/danielgtaylor/huma/v2/casing"
	"go.uber.org/goleak"

	"weir/internal/format"
	"weir/internal/gateway/api"
	"weir/internal/server"
	"weir/internal/server/servertest"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is a server, spoken to as curl would.
type site struct {
	*testing.T
	*server.Server
	disk  *storetest.MemFS
	admin string // an Authorization header
}

func newSite(t *testing.T) *site {
	disk := storetest.NewMemFS(1)
	s, _ := servertest.Start(t, disk, 1)
	return &site{t, s, disk, "Authorization: Bearer " + servertest.AdminToken(t, disk)}
}

// open sends a request line such as "GET /readyz". A path with no leading slash is one of the API's.
func (s *site) open(line, body string, headers ...string) *http.Response {
	s.Helper()
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = api.Prefix + "/" + path
	}
	request, err := http.NewRequest(method, "http://"+s.HTTPAddr()+path, strings.NewReader(body))
	if err != nil {
		s.Fatal(err)
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { response.Body.Close() })
	return response
}

// expect checks an answer's status and that its body has some text, and returns the body.
func (s *site) expect(status int, text, line, body string, headers ...string) string {
	s.Helper()
	response := s.open(line, body, headers...)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !strings.Contains(string(answer), text) {
		s.Errorf("%s %.40q: got %d %.300q, %v; want %d with %q", line, headers, response.StatusCode, answer, err, status, text)
	}
	return string(answer)
}

const (
	topicManifest    = "{apiVersion: weir.dev/v1, kind: Topic, metadata: {name: events}, spec: {columns: {n: LONG, at: TIMESTAMP}}}"
	pipelineManifest = `{apiVersion: weir.dev/v1, kind: Pipeline, metadata: {name: copy}, spec: {edges: [{from: a, to: b}],
  vertices: [{name: a, source: {topic: {name: events}}}, {name: b, sink: {topic: {name: copies}}}]}}`
)

func TestEveryRouteHasARule(t *testing.T) {
	s := newSite(t)
	var description struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal([]byte(s.expect(200, `"openapi"`, "GET openapi.json", "")), &description); err != nil {
		t.Fatal(err)
	}
	if len(description.Paths) < 10 {
		t.Fatalf("only these are described: %v", description.Paths)
	}
	bodies := map[string]string{"apply": topicManifest, "delete": `{"resources":[{"kind":"Topic","name":"x"}]}`, "sql": `{"sql":"SELECT 1"}`}
	for path, operations := range description.Paths {
		for method, operation := range operations {
			line, body := strings.ToUpper(method)+" "+strings.Replace(path, "{name}", "x", 1), bodies[operation.OperationID]
			s.expect(401, `"unauthenticated"`, line, body, "Authorization: Bearer wrong")
			if operation.OperationID != "get-openapi" { // it is in no namespace
				s.expect(403, `"denied"`, line+"?namespace=private/a", body)
			}
		}
	}
}

func TestWhatNeedsNoToken(t *testing.T) {
	s := newSite(t)
	s.expect(200, "created", "POST apply", topicManifest)
	s.expect(200, "unchanged", "POST apply", topicManifest)
	s.expect(200, "written", "POST topics/events/messages", "{}")
	s.expect(200, "rows", "POST sql", `{"sql":"SELECT * FROM events"}`, "Origin: http://"+s.HTTPAddr())
	s.expect(200, "rows", "POST tables/t/loads?namespace=other", `{"a":1}`)

	s.expect(403, "token", "POST apply", strings.Replace(topicManifest, "LONG", "INT", 1))
	s.expect(403, "token", "POST apply", pipelineManifest)
	s.expect(403, "token", "DELETE topics/events?deleteData=true", "")
	s.expect(200, "written", "POST topics/secret/messages?namespace=private/a", "{}", s.admin)
	s.expect(403, "token", "GET topics/private%2Fa%2Fsecret/messages", "")
	s.expect(403, "token", "POST sql", `{"sql":"SELECT * FROM \"private/a/secret\""}`)

	s.expect(409, "delete-data", "DELETE topics/events", "", s.admin)
	s.expect(204, "", "DELETE topics/events?deleteData=true", "", s.admin)
}

// A caller with no token gets the same answers about another tenant before and after its resources exist.
func TestOtherTenantsCannotBeToldOf(t *testing.T) {
	s := newSite(t)
	table := "{apiVersion: weir.dev/v1, kind: Table, metadata: {name: t}, spec: {from: {topic: events}, columns: {n: LONG}}}"
	ask := func() (answers []string) {
		for _, name := range []string{"events", "event", "t"} {
			answers = append(answers,
				s.expect(403, "", "POST sql", `{"sql":"SELECT * FROM \"private/a/`+name+`\""}`),
				s.expect(403, "", "POST sql", `{"sql":"SELECT * FROM topic.\"private/a/`+name+`\""}`),
				s.expect(403, "", "POST tables/"+name+"/loads?namespace=private/a", "{}"),
				s.expect(403, "", "POST delete", `{"resources":[{"kind":"Topic","name":"private/a/`+name+`"}]}`),
				s.expect(400, "", "POST apply", strings.Replace(table, "events", "private/a/"+name, 1)),
				s.expect(403, "", "POST apply", strings.Replace(pipelineManifest, "events", "private/a/"+name, 1)))
		}
		return answers
	}
	before := ask()
	s.expect(200, "created", "POST apply?namespace=private/a", topicManifest+"\n---\n"+pipelineManifest+"\n---\n"+table, s.admin)
	for i, answer := range ask() {
		if answer != before[i] {
			t.Errorf("%s became %s", before[i], answer)
		}
	}

	s.expect(200, "created", "POST apply", topicManifest+"\n---\n"+pipelineManifest, s.admin)
	s.expect(200, `"private/a/copy"`, "GET /metrics", "", s.admin)
	if metrics := s.expect(200, `"public/default/copy"`, "GET /metrics", ""); strings.Contains(metrics, "private") {
		t.Errorf("the metrics name another tenant:\n%s", metrics)
	}
}

func TestReadinessFollowsTheJournal(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", produce, "kept")
	s.disk.Inject(func(op storetest.Op, _ string) error {
		if op == storetest.OpSync {
			return syscall.EIO
		}
		return nil
	})
	s.expect(503, `"unavailable"`, produce, "unknown")
	s.expect(503, "not ready", "GET /readyz", "")
	s.expect(200, "ok", "GET /healthz", "")
	s.disk.Inject(nil)
	s.expect(200, "kept", consume, "") // waits for the shard to recover
	s.expect(200, "ok", "GET /readyz", "")
}

func TestWhoIsNeverAnonymous(t *testing.T) {
	s := newSite(t)
	for _, header := range []string{
		"Origin: http://example.com", "Origin: null", "Host: example.com", "X-Forwarded-For: 127.0.0.1", "Forwarded: for=127.0.0.1",
	} {
		s.expect(401, "token", "POST topics/events/messages", "{}", header)
		s.expect(401, "token", "GET /metrics", "", header)
		s.expect(200, `"resources":[]`, "GET topics", "", header, s.admin)
		s.expect(200, "ok", "GET /healthz", "", header)
		s.expect(200, "ok", "GET /readyz", "", header)
	}
}

func TestBadRequests(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{"/", "/docs", "/debug/pprof/", "nothing", "topics/a/b"} {
		s.expect(404, "", "GET "+path, "", s.admin)
	}
	s.expect(400, "query.cuont: unknown query parameter", "GET topics/a/messages?cuont=1", "")
	s.expect(400, "cannot have", "GET topics/$a/messages", "")
	s.expect(400, "namespace", "GET topics?namespace=a/b/c", "")
	s.expect(400, `"invalid"`, "POST sql", `{"query":"SELECT 1"}`)
	s.expect(413, `"too_large"`, "POST sql", `{"sql":"`+strings.Repeat(" ", 1<<20)+`"}`)
	s.expect(413, `"too_large"`, "POST apply", strings.Repeat(" ", 2<<20+1))
	s.expect(400, "manifest:2: ", "POST apply", "\n"+strings.Replace(topicManifest, "columns", "colums", 1))
	s.expect(400, "malformed", "POST apply", "--x\r\nbroken", "Content-Type: multipart/form-data; boundary=x")
	s.expect(200, `weir_api_requests_total{operation="sql",status="413"} 1`, "GET /metrics", "")
}

func TestLoad(t *testing.T) {
	s := newSite(t)
	const columns = `"columns":[{"name":"a","type":"LONG"},{"name":"b","type":"STRING"}]`
	s.expect(200, `{`+columns+`,"rows":1,"created":true,"repeated":false}`, "POST tables/t/loads?id=1&separator=|", "a|b\n1|x\n")
	s.expect(200, `"repeated":true`, "POST tables/t/loads?id=1&separator=|", "a|b\n1|x\n")
	s.expect(400, "rows.csv", "POST tables/t/loads?filename=rows.csv", "a,b\nx,x\n")
	for option := range reflect.TypeFor[format.Options]().Fields() {
		name, _, _ := strings.Cut(option.Tag.Get("json"), ",")
		s.expect(400, "--"+casing.Kebab(name), "POST tables/t/loads?"+name+"=nonsense", "")
	}

	const form = "Content-Type: multipart/form-data; boundary=x"
	const part = "--x\r\nContent-Disposition: form-data; name=f; filename=f.csv\r\n\r\na,b\n2,y\n\r\n"
	events := s.expect(200, `{"result":{`+columns+`,"rows":2,`, "POST tables/t/loads?progress=true", part+part+"--x--\r\n", form)
	if !strings.HasPrefix(events, `{"progress":{"phase":`) {
		t.Errorf("no progress in %s", events)
	}
	for _, cutShort := range []string{part, part + "--x\r\n", part + "--x\r\nContent-Disposition: form-data\r\n", part + part[:len(part)-4]} {
		s.expect(400, "cut short", "POST tables/t/loads", cutShort, form)
	}
	s.expect(200, `"rows":1,`, "POST tables/t/loads", part+"--x--", form)
	s.expect(200, "[4]", "POST sql", `{"sql":"SELECT COUNT(*) FROM t"}`)
}
