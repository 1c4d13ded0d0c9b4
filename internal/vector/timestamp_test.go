package vector

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

var timestampCases = map[string]string{
	"2013-01-31":                         "2013-01-31T00:00:00Z",
	"2013-01-31 05:15":                   "2013-01-31T05:15:00Z",
	"2013-01-31t05:15:07z":               "2013-01-31T05:15:07Z",
	"2013-01-31 05:15:07 UTC":            "2013-01-31T05:15:07Z",
	"2013-01-31T05:15:07.1234569-05:30":  "2013-01-31T10:45:07.123456Z",
	"2013-01-31 05:15:07 +0100":          "2013-01-31T04:15:07Z",
	"2013-01-31 05:15:07+01":             "2013-01-31T04:15:07Z",
	"2000-02-29":                         "2000-02-29T00:00:00Z",
	"0000-01-01T00:00:00Z":               "0000-01-01T00:00:00Z",
	"9999-12-31T23:59:59.999999999Z":     "9999-12-31T23:59:59.999999Z",
	"":                                   "",
	"1900-02-29":                         "",
	"2013-04-31":                         "",
	"2013-13-01":                         "",
	"2013-1-31 ":                         "",
	"2013-01-31T":                        "",
	"2013-01-31T24:00:00Z":               "",
	"2013-01-31T05:15:60Z":               "",
	"2013-01-31T05:15:07.Z":              "",
	"2013-01-31T05:15:07 EST":            "",
	"2013-01-31T05:15:07+24:00":          "",
	"0000-01-01T00:00:00+00:01":          "",
	"2013-01-31T05:15:07Z and some more": "",
}

func TestParseTimestamp(t *testing.T) {
	for text, want := range timestampCases {
		got := ""
		if micros, err := ParseTimestamp([]byte(text)); err == nil {
			got = string(AppendTimestamp(nil, micros))
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestEveryTimestampReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Int64Range(MinTimestamp, MaxTimestamp).Draw(t, "micros")
		if got, err := ParseTimestamp(AppendTimestamp(nil, want)); got != want || err != nil {
			t.Fatal(got, err)
		}
	})
}

func TestTheCalendarAgreesWithPackageTime(t *testing.T) {
	for year := range 10000 {
		for month := 1; month <= 12; month++ {
			last := time.Date(year, time.Month(month+1), 0, 0, 0, 0, 0, time.UTC)
			if days := DaysInMonth(year, month); days != last.Day() || DaysFromDate(year, month, days)*86400 != last.Unix() {
				t.Fatal(last)
			}
		}
	}
}

func FuzzParseTimestamp(f *testing.F) {
	for text := range timestampCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := TryTimestamp([]byte(text))
		if !ok {
			return
		}
		want, err := time.Parse(time.RFC3339, text)
		if got < MinTimestamp || got > MaxTimestamp || err == nil && got != want.UnixMicro() {
			t.Errorf("got %d, want %v", got, want)
		}
	})
}
