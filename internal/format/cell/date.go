package cell

import (
	"bytes"
	"time"

	"weir/internal/vector"
)

// date is a time in a spelling other than ISO 8601's, such as "1/31/2024 5:00 PM" or "31 Jan 2024", taken apart.
type date struct {
	numbers   [3]int    // as written
	order     DateOrder // 0 unless the spelling shows it
	shortYear bool
	clock     []byte
}

func (d *date) parse(text []byte) bool {
	if colon := bytes.IndexByte(text, ':'); colon >= 0 {
		day := bytes.TrimRight(text[:colon], "0123456789")
		text, d.clock = bytes.TrimRight(day, " ,T"), text[len(day):]
	}
	if word, rest := cutLetters(text); isWeekday(word) {
		text = bytes.TrimLeft(rest, " ,")
	}
	var widths [3]int // 0 for a month's name
	var gaps [3][]byte
	for i := range d.numbers {
		var field []byte
		if field, text = cutDigits(text); len(field) > 0 && len(field) <= 4 {
			d.numbers[i], widths[i] = int(withDigits(0, field)), len(field)
		} else if len(field) > 0 {
			return false
		} else if field, text = cutLetters(text); !d.setMonth(i, field) {
			return false
		}
		rest := bytes.TrimLeft(text, "/.-, ")
		gaps[i], text = text[:len(text)-len(rest)], rest
	}
	return len(text)+len(gaps[2]) == 0 && d.readShape(widths, gaps)
}

func (d *date) setMonth(i int, word []byte) bool {
	for month := time.January; month <= time.December; month++ {
		if abbreviates(word, month.String()) {
			d.numbers[i] = int(month)
			return true
		}
	}
	return false
}

func isWeekday(word []byte) bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if abbreviates(word, day.String()) {
			return true
		}
	}
	return false
}

func abbreviates(word []byte, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && word[0]&^0x20 == name[0] && bytes.EqualFold(word, []byte(name[:len(word)]))
}

// readShape tells whether fields of these widths make a date, and notes what they show of its order.
func (d *date) readShape(widths [3]int, gaps [3][]byte) bool {
	named := widths[0] == 0 || widths[1] == 0
	gap := string(gaps[0])
	switch {
	case widths[2] == 0 || widths[0]+widths[1] == 0 || widths[0] == 3 || widths[1] > 2:
		return false
	case !named && (gap != string(gaps[1]) || gap != "/" && gap != "." && gap != "-"):
		return false
	}
	twoDigitsEach := widths[0] != 1 && widths[1] == 2 && widths[2] == 2 // unlike versions, such as 2024.1.2 and 1.2.10
	if widths[0] == 4 {
		d.order = YearFirst
		return widths[2] <= 2 && (named || gap != "." || twoDigitsEach)
	}
	if widths[0] == 0 {
		d.order = MonthFirst
	} else if widths[1] == 0 {
		d.order = DayFirst
	}
	d.shortYear = widths[2] == 2
	return widths[2] == 4 || d.shortYear && (named || gap == "/" || twoDigitsEach)
}

// micros returns the time, reading the numbers in the given order unless the spelling shows its own.
func (d *date) micros(order DateOrder) (int64, bool) {
	if d.order != 0 && (order != YearFirst || !d.shortYear || d.order == MonthFirst) {
		order = d.order
	}
	day, month, year := d.numbers[0], d.numbers[1], d.numbers[2]
	switch {
	case order == MonthFirst:
		day, month = month, day
	case order == YearFirst && (d.shortYear || d.order == YearFirst):
		day, year = year, day
	case order != DayFirst:
		return 0, false
	}
	if d.shortYear {
		const firstYear = 1969 // as in POSIX
		year = firstYear + (year+100-firstYear%100)%100
	}
	if month < 1 || month > 12 || day < 1 || day > vector.DaysInMonth(year, month) {
		return 0, false
	}
	clock, ok := parseClock(d.clock)
	micros := vector.DaysFromDate(year, month, day)*microsPerDay + clock
	return micros, ok && micros >= vector.MinTimestamp && micros <= vector.MaxTimestamp
}

const microsPerDay = 24 * 3600e6

// parseClock reads nothing, or a time of day such as "5:30 PM" or "17:30:00.5 +01:00", as microseconds from midnight UTC.
func parseClock(text []byte) (int64, bool) {
	if len(text) == 0 {
		return 0, true
	}
	digits, rest := cutDigits(text)
	if len(digits) == 0 || len(digits) > 2 {
		return 0, false
	}
	hour := withDigits(0, digits)
	zone := bytes.TrimLeft(rest, ":.0123456789")
	minutes := rest[:len(rest)-len(zone)]
	zone = bytes.TrimSpace(zone)
	if len(zone) >= 2 && zone[1]|0x20 == 'm' && (zone[0]|0x20 == 'a' || zone[0]|0x20 == 'p') {
		if hour > 12 {
			return 0, false
		}
		if hour %= 12; zone[0]|0x20 == 'p' {
			hour += 12
		}
		zone = bytes.TrimSpace(zone[2:])
	}
	iso := append(make([]byte, 0, 48), "1970-01-01T"...)
	iso = append(append(iso, byte('0'+hour/10), byte('0'+hour%10)), minutes...)
	return vector.TryTimestamp(append(iso, bytes.TrimPrefix(zone, []byte("GMT"))...))
}

// dateTraits returns what text says about its column as a date, or 0 if it is none.
func dateTraits(text []byte) traits {
	var d date
	if !d.parse(text) {
		return 0
	}
	const t = isTime | notISO
	dayFirst, dayFits := d.micros(DayFirst)
	monthFirst, monthFits := d.micros(MonthFirst)
	_, yearFits := d.micros(YearFirst)
	switch {
	case !dayFits && !monthFits && !yearFits:
		return 0
	case d.shortYear:
		return t | shortYear
	case !dayFits:
		return t | notDayFirst
	case !monthFits:
		return t | notMonthFirst
	case dayFirst != monthFirst:
		return t | dateEitherWay
	default:
		return t
	}
}

func cutLetters(text []byte) (letters, rest []byte) {
	n := 0
	for n < len(text) && (text[n]|0x20)-'a' < 26 {
		n++
	}
	return text[:n], text[n:]
}
