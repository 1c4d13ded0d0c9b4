package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"weir/internal/cli/client"
	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/spec"
)

func TestTheAnswerToAQuery(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", "POST apply", topicManifest)
	s.expect(200, "", produce, `{"n":9007199254740993,"at":"2013-01-01T05:00:00-05:00"}`+"\n{}")
	const columns = `{"columns":[{"name":"n","type":"LONG"},{"name":"at","type":"TIMESTAMP"}],"rows":[`
	for query, want := range map[string]string{
		"SELECT * FROM events":             columns + "\n[9007199254740993,\"2013-01-01T10:00:00Z\"],\n[null,null]\n],\"stats\":{\"rows\":2,",
		"SELECT * FROM events WHERE n = 0": columns + "\n],\"stats\":{\"rows\":0,",
	} {
		if answer := s.expect(200, want, "POST sql", fmt.Sprintf(`{"sql":%q}`, query)); !json.Valid([]byte(answer)) {
			t.Errorf("not JSON: %s", answer)
		}
	}
}

func TestABareNameIsTheTableElseTheTopic(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", "POST apply", topicManifest)
	s.expect(200, "", produce, `{"n":1}`)
	s.expect(200, "[1]", "POST sql", `{"sql":"SELECT n FROM events"}`)
	s.expect(200, "", "POST tables/events/loads", `{"n":2}`)
	s.expect(200, "[2]", "POST sql", `{"sql":"SELECT n FROM events"}`)
	s.expect(200, "[1]", "POST sql", `{"sql":"SELECT n FROM topic.events"}`)
	s.expect(404, `did you mean \"events\"?`, "POST sql", `{"sql":"SELECT n FROM evnts"}`)
	s.expect(404, "public/other", "POST sql?namespace=other", `{"sql":"SELECT n FROM events"}`)
}

func TestWaitingSeesWhatWasAcknowledged(t *testing.T) {
	s := newSite(t)
	const table = "{apiVersion: weir.dev/v1, kind: Table, metadata: {name: t}, spec: {from: {topic: copies}, columns: {n: LONG}}}"
	s.expect(200, "", "POST apply", topicManifest+"\n---\n"+pipelineManifest+"\n---\n"+table, s.admin)
	for round := 1; round <= 10; round++ {
		s.expect(200, "", produce, strings.Repeat(`{"n":1}`+"\n", 1000)+`{"n":"wrong"}`)
		if letters := s.expect(200, "", "GET topics/table-t-dead-letters/messages?wait=true", ""); strings.Count(letters, "\n") != round {
			t.Fatalf("round %d has these dead letters: %s", round, letters)
		}
		s.expect(200, "", produce, `{"n":0}`)
		s.expect(200, fmt.Sprintf("[%d]", round*1001), "POST sql", `{"sql":"SELECT COUNT(*) FROM t","wait":true}`)
	}
}

func TestAQueryThatFailsMidwayCannotPassForComplete(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", "POST apply", topicManifest)
	s.expect(200, "", produce, strings.Repeat(`{"n":1}`+"\n", 100_000)+`{"n":0}`)
	const query = "SELECT 1000000 / n FROM events"

	response := s.open("POST sql", `{"sql":"`+query+`"}`)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != 200 || err == nil || json.Valid(answer) {
		t.Errorf("got %d and %v, after %d bytes", response.StatusCode, err, len(answer))
	}

	c := client.New("http://"+s.HTTPAddr(), "")
	defer c.Close()
	rows, err := c.SQL(t.Context(), spec.DefaultNamespace, api.Query{SQL: query})
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	count := 0
	for rows.Next() {
		count++
	}
	if err := rows.Err(); count == 0 || !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "zero") {
		t.Errorf("after %d rows: %v", count, err)
	}
}
