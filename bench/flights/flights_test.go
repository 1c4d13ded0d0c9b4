package flights

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	late    = `{"year":2013,"month":12,"day":31,"dep_time":2350,"sched_dep_time":2330,"dep_delay":20,"arr_time":null,"sched_arr_time":130,"arr_delay":null,"carrier":"UA","flight":7,"tailnum":null,"origin":"JFK","dest":"LAX","air_time":null,"distance":1000,"hour":23,"minute":30,"time_hour":"2014-01-01T04:00:00Z"}`
	lateCSV = `2013,12,31,2350,2330,20,,130,,UA,7,,JFK,LAX,,1000,23,30,2014-01-01 04:00:00`
)

// twoCopies is a year of one late flight and one cancelled, twice over.
func twoCopies(t *testing.T) *Set {
	path := filepath.Join(t.TempDir(), "flights.jsonl")
	cancelled := strings.Replace(late, `"dep_delay":20`, `"dep_delay":null`, 1)
	if err := os.WriteFile(path, []byte(late+"\n"+cancelled+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	set, err := Open(path, 3.5/fullRows)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestEachCopyIsAYearEarlier(t *testing.T) {
	set, earlier := twoCopies(t), strings.NewReplacer("2013", "2012", "2014", "2013")
	var json, csv strings.Builder
	if err := set.WriteJSON(&json, 0, 2); err != nil || json.String() != earlier.Replace(late)+"\n"+late+"\n" {
		t.Errorf("JSON: %v\n%s", err, &json)
	}
	if err := set.WriteCSV(&csv, 2, 4); err != nil || !strings.HasSuffix(csv.String(), ",minute,time_hour\n"+lateCSV+"\n") {
		t.Errorf("CSV: %v\n%s", err, &csv)
	}
}

func TestOnlyTheRightResultsPass(t *testing.T) {
	set := twoCopies(t)
	const filtered = `{"carrier":"UA","flight":7,"km":1609.0000000000002}` + "\n"
	window := func(year string) string {
		return `{"origin":"JFK","window_start":"` + year + `-01-01T00:00:00Z","late":1}` + "\n"
	}
	for _, c := range []struct {
		lines string
		want  Results
		right bool
	}{
		{filtered + filtered, set.Filtered(), true},
		{filtered, set.Filtered(), false},
		{filtered + strings.Replace(filtered, "1609.0", "1609.1", 1), set.Filtered(), false},
		{window("2014") + window("2013"), set.Windowed(), true},
		{window("2014") + window("2014"), set.Windowed(), false},
	} {
		var got Results
		if err := got.Read(strings.NewReader(c.lines)); err != nil {
			t.Fatal(err)
		}
		if err := got.Check(c.want); (err == nil) != c.right {
			t.Errorf("%s: %v", c.lines, err)
		}
	}
}
