package vector

import (
	"time"

	"weir/internal/fault"
)

// The first and last TIMESTAMP: the years 0000 to 9999, which RFC 3339 can write.
const (
	MinTimestamp int64 = -62167219200_000000
	MaxTimestamp int64 = 253402300799_999999
)

// AppendTimestamp appends microseconds since 1970 as RFC 3339 in UTC, with a fraction only if there is one.
func AppendTimestamp(dst []byte, micros int64) []byte {
	return time.UnixMicro(micros).UTC().AppendFormat(dst, time.RFC3339Nano)
}

// ParseTimestamp returns the microseconds since 1970 of text such as 2013-01-31T05:00:00.25-05:00.
// A space may stand for the T. The zone (UTC if absent), the seconds or the whole time may be left out.
// Digits finer than a microsecond are dropped.
func ParseTimestamp(text []byte) (int64, error) {
	micros, ok := TryTimestamp(text)
	if !ok {
		const longestShown = 64
		return 0, fault.Invalid.Errorf("%q is not a timestamp; write one like 2013-01-31T05:00:00Z",
			string(text[:min(len(text), longestShown)]))
	}
	return micros, nil
}

// TryTimestamp is ParseTimestamp for callers that expect failures and need no reason.
func TryTimestamp(text []byte) (micros int64, ok bool) {
	if len(text) < len("2006-01-02") || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	century, year, month, day := twoDigits(text), twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	if century > 99 || year > 99 {
		return 0, false
	}
	year += 100 * century
	if month < 1 || month > 12 || day < 1 || day > DaysInMonth(year, month) {
		return 0, false
	}
	micros = DaysFromDate(year, month, day) * 86400e6
	if text = text[10:]; len(text) == 0 {
		return micros, true
	}
	clock, text, ok := parseClock(text)
	if !ok {
		return 0, false
	}
	zone, ok := parseZone(text)
	micros += clock - zone
	return micros, ok && micros >= MinTimestamp && micros <= MaxTimestamp
}

// twoDigits returns the number that text starts with, or one above 99 if it does not start with two digits.
func twoDigits(text []byte) int {
	tens, ones := text[0]-'0', text[1]-'0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return int(tens)*10 + int(ones)
}

// parseClock reads "T15:04[:05[.999]]" as microseconds.
func parseClock(text []byte) (micros int64, rest []byte, ok bool) {
	if len(text) < len("T15:04") || text[0] != 'T' && text[0] != ' ' && text[0] != 't' || text[3] != ':' {
		return 0, nil, false
	}
	hour, minute, second := twoDigits(text[1:]), twoDigits(text[4:]), 0
	if text = text[6:]; len(text) >= len(":05") && text[0] == ':' {
		second, text = twoDigits(text[1:]), text[3:]
		if len(text) >= 2 && text[0] == '.' && text[1]-'0' <= 9 {
			text = text[1:]
			for scale := int64(100000); len(text) > 0 && text[0]-'0' <= 9; scale /= 10 {
				micros, text = micros+scale*int64(text[0]-'0'), text[1:]
			}
		}
	}
	return micros + int64(hour*3600+minute*60+second)*1e6, text, hour < 24 && minute < 60 && second < 60
}

// parseZone reads nothing, "Z", "UTC", "+07", "+0700" or "+07:00", perhaps after a space, as microseconds.
func parseZone(text []byte) (micros int64, ok bool) {
	if len(text) > 1 && text[0] == ' ' {
		text = text[1:]
	}
	switch string(text) {
	case "", "Z", "z", "UTC":
		return 0, true
	}
	minutes := 0
	switch {
	case len(text) == len("+07:00") && text[3] == ':', len(text) == len("+0700"):
		minutes = twoDigits(text[len(text)-2:])
	case len(text) != len("+07"):
		return 0, false
	}
	hours := twoDigits(text[1:])
	micros = int64(hours*60+minutes) * 60e6
	if text[0] == '-' {
		micros = -micros
	}
	return micros, (text[0] == '+' || text[0] == '-') && hours < 24 && minutes < 60
}

// DaysInMonth returns the length of a month, 1 to 12, in the Gregorian calendar.
func DaysInMonth(year, month int) int {
	switch {
	case month != 2:
		return 30 + (month+month/8)%2
	case year%4 == 0 && (year%100 != 0 || year%400 == 0):
		return 29
	default:
		return 28
	}
}

// DaysFromDate returns the days from 1970-01-01 to a date in the year 0 or later.
func DaysFromDate(year, month, day int) int64 {
	// Years are counted from March, which puts the leap day last, and from 400 years early, which keeps them positive.
	y, m := uint(year+400), uint(month-3)
	if month < 3 {
		y, m = y-1, uint(month+9)
	}
	const daysTo1970 = 719468 + 146097
	return int64(365*y+y/4-y/100+y/400+(153*m+2)/5) + int64(day-1) - daysTo1970
}
