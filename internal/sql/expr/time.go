package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/vector"
)

// Lengths in microseconds.
const (
	second = int64(1e6)
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

var errTimestampRange = errors.New("timestamp overflow: the result is outside the years 0000 to 9999")

// timeFields are what EXTRACT takes.
var timeFields = map[string]func(micros int64) int64{
	"YEAR":    func(t int64) int64 { return int64(utc(t).Year()) },
	"QUARTER": func(t int64) int64 { return int64(utc(t).Month()+2) / 3 },
	"MONTH":   func(t int64) int64 { return int64(utc(t).Month()) },
	"WEEK":    func(t int64) int64 { _, week := utc(t).ISOWeek(); return int64(week) },
	"DAY":     func(t int64) int64 { return int64(utc(t).Day()) },
	"DOW":     func(t int64) int64 { return int64(utc(t).Weekday()) },
	"DOY":     func(t int64) int64 { return int64(utc(t).YearDay()) },
	"HOUR":    func(t int64) int64 { return floorModulo(t, day) / hour },
	"MINUTE":  func(t int64) int64 { return floorModulo(t, hour) / minute },
	"SECOND":  func(t int64) int64 { return floorModulo(t, minute) / second },
	"EPOCH":   func(t int64) int64 { return floorDivide(t, second) },
}

// timeUnits are what DATE_TRUNC takes.
var timeUnits = map[string]func(micros int64) int64{
	"YEAR":        func(t int64) int64 { return startOfMonths(t, 12) },
	"QUARTER":     func(t int64) int64 { return startOfMonths(t, 3) },
	"MONTH":       func(t int64) int64 { return startOfMonths(t, 1) },
	"WEEK":        func(t int64) int64 { return t - floorModulo(t+3*day, 7*day) }, // 1970 began three days after a Monday
	"DAY":         func(t int64) int64 { return t - floorModulo(t, day) },
	"HOUR":        func(t int64) int64 { return t - floorModulo(t, hour) },
	"MINUTE":      func(t int64) int64 { return t - floorModulo(t, minute) },
	"SECOND":      func(t int64) int64 { return t - floorModulo(t, second) },
	"MILLISECOND": func(t int64) int64 { return t - floorModulo(t, 1000) },
}

func utc(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func isTimestamp(micros int64) bool {
	return micros >= vector.MinTimestamp && micros <= vector.MaxTimestamp
}

func floorModulo(x, unit int64) int64 {
	rest := x % unit
	return rest + rest>>63&unit
}

func floorDivide(x, unit int64) int64 { return x/unit + x%unit>>63 }

func startOfMonths(micros int64, months int) int64 {
	year, month, _ := utc(micros).Date()
	return vector.DaysFromDate(year, int(month)-int(month-1)%months, 1) * day
}

// addInterval adds the months first. A day that the new month lacks becomes its last.
func addInterval(t, months, micros int64) (int64, error) {
	const allMonths = 10000 * 12
	if months != 0 {
		year, month, date := utc(t).Date()
		if months += int64(year*12 + int(month) - 1); months < 0 || months >= allMonths {
			return 0, errTimestampRange
		}
		year, month = int(months/12), time.Month(months%12+1)
		date = min(date, vector.DaysInMonth(year, int(month)))
		t = vector.DaysFromDate(year, int(month), date)*day + floorModulo(t, day)
	}
	t, err := addInt(t, micros)
	if err != nil || !isTimestamp(t) {
		return 0, errTimestampRange
	}
	return t, nil
}

// ofTimestamp binds a function of one timestamp. A run of equal times, which events often have, is computed once.
func ofTimestamp(result spec.Type, f func(micros int64) int64) binder {
	return overloads(sig(result, func(out *vector.Vector, args []*vector.Vector) error {
		times := args[0].Ints
		for i, t := range times {
			if i > 0 && t == times[i-1] {
				out.Ints[i] = out.Ints[i-1]
			} else {
				out.Ints[i] = f(t)
			}
			if out.Ints[i] < vector.MinTimestamp && !out.IsNull(i) {
				return errTimestampRange
			}
		}
		return nil
	}, tTime))
}

// risingOfTimestamp is ofTimestamp for a function that never falls, so that a test of its result can prune.
func risingOfTimestamp(result spec.Type, f func(micros int64) int64) binder {
	return func(s site, args []*Expr) (*Expr, error) {
		e, err := ofTimestamp(result, f)(s, args)
		if err == nil && e.op == opCall {
			e.rising = f
		}
		return e, err
	}
}

func timeField(field string) binder {
	if field == "YEAR" || field == "EPOCH" {
		return risingOfTimestamp(tLong, timeFields[field])
	}
	return ofTimestamp(tLong, timeFields[field])
}

func bindDatePart(s site, args []*Expr) (*Expr, error) {
	field, err := chooseUnit(args[0], timeFields)
	if err != nil {
		return nil, err
	}
	return timeField(field)(site{s.at, field}, args[1:])
}

func bindDateTrunc(s site, args []*Expr) (*Expr, error) {
	unit, err := chooseUnit(args[0], timeUnits)
	if err != nil {
		return nil, err
	}
	return risingOfTimestamp(tTime, timeUnits[unit])(site{s.at, s.name + " to " + unit}, args[1:])
}

// chooseUnit returns the key of units that a constant names.
func chooseUnit(name *Expr, units map[string]func(int64) int64) (string, error) {
	if name.Type != spec.String || !name.isValue() {
		return "", placed(name.At, errors.New("the unit comes first and is a constant, such as 'day'"))
	}
	given := string(name.value.StringAt(0))
	if unit := strings.ToUpper(given); units[unit] != nil {
		return unit, nil
	}
	known := slices.Sorted(maps.Keys(units))
	return "", placed(name.At, fmt.Errorf("%.64q is not one of %s%s", given, strings.Join(known, ", "), fault.Suggest(given, known)))
}
