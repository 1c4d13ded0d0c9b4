package spec

import (
	"math"
	"strconv"
	"strings"
	"time"

	"weir/internal/fault"
)

// Duration is a length of time written like 90s, 24h or 7d.
type Duration time.Duration

// Forever is the longest Duration, written "forever". Adding it to a time overflows: compare with it first.
const Forever = Duration(math.MaxInt64)

const day = 24 * time.Hour

// ParseDuration reads Go's durations, whole days before them (7d, 1d12h), and "forever". None is negative.
func ParseDuration(text string) (Duration, error) {
	if text == "forever" {
		return Forever, nil
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	count, daysErr := strconv.ParseUint(days, 10, 63)
	part, partErr := time.ParseDuration(rest)
	if daysErr != nil || partErr != nil || part < 0 || count > uint64((math.MaxInt64-part)/day) {
		return 0, fault.Invalid.Errorf("%.40q is not a length of time: write it like 500ms, 90s, 15m, 24h or 7d", text)
	}
	return Duration(time.Duration(count)*day + part), nil
}

func (d Duration) String() string {
	length := time.Duration(d)
	switch {
	case d == Forever:
		return "forever"
	case length > day && length%day == 0:
		return strconv.FormatInt(int64(length/day), 10) + "d"
	case length != 0 && length%time.Hour == 0:
		return strings.TrimSuffix(length.String(), "0m0s")
	case length != 0 && length%time.Minute == 0:
		return strings.TrimSuffix(length.String(), "0s")
	}
	return length.String()
}

// MarshalText is String.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is ParseDuration.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}
