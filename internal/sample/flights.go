// Package sample generates flights for the demo, the examples and the benchmarks.
//
// They have the 19 fields of nycflights13, the departures from New York in 2013, and resemble it
// in the number of distinct values, the spread of delays and the share of nulls.
package sample

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// Three-letter airport codes and two-letter carrier codes, busiest first.
const (
	origins      = "EWRJFKLGA"
	carriers     = "UAB6EVDLAAMQUS9EWNVXFLASF9YVHAOO"
	destinations = "ORDATLLAXBOSMCOCLTSFOFLLMIADCADTWDFWRDUTPADENIAHMSPPBIBNALASSJUIADBUFPHXCLESTLMDW" +
		"CVGSEAMSYRSWCMHCHSPITMKESANJAXBTVSLCRICAUSROCPWMHOUINDMCIMEMBWISYRPHLGSOORFDAYPDXSRQSDFXNAMHT" +
		"BQNCAKGSPOMASNASAVGRRHNLSATLGBTYSMSNDSMSTTBDLALBPVDBGRBURPSEOKCSJCTULOAKBHMSMFAVLACKABQMVYEGE" +
		"CRWCAEILMTVCMYRCHOBZNJACPSPEYWHDNMTJSBNANCLEX"
)

const (
	planes        = 4000
	flightNumbers = 3800
	// Shares of all flights.
	cancelledShare = 0.025
	divertedShare  = 0.003
	delayedShare   = 0.33
)

// Flights is an endless sequence of flights, the same for the same seed. One goroutine uses it.
type Flights struct {
	random *rand.Rand
}

// NewFlights returns the sequence of a seed.
func NewFlights(seed uint64) *Flights {
	return &Flights{random: rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // Sample data must repeat.
}

// AppendJSON appends the next flight as a JSON object, with no newline.
// Its time_hour is at, in UTC and to the second; in the real data that is always a whole hour.
func (f *Flights) AppendJSON(dst []byte, at time.Time) []byte {
	at = at.UTC()
	year, month, day := at.Date()
	minute := f.random.IntN(60)
	departure := at.Hour()*60 + minute

	origin := f.random.IntN(len(origins) / 3)
	dest := f.popular(len(destinations)/3, 20)
	// A plane and a flight number keep to one carrier, and to few of the destinations.
	carrier := f.popular(len(carriers)/2, 3.5)
	plane := (carrier*planes/12 + dest*37 + f.popular(planes, 110)) % planes
	number := 1 + (carrier*331+dest*97+f.popular(flightNumbers, 6))%flightNumbers
	distance := 90 + (dest*769+630)%1200 + dest%5/2%2*1100 + origin*7
	airTime := 18 + distance/8
	arrival := departure + airTime + 30

	depDelay := f.delay()
	arrDelay := depDelay - 6 + int(f.random.NormFloat64()*17)
	fate := f.random.Float64()
	departed, arrived := fate >= cancelledShare, fate >= cancelledShare+divertedShare

	dst = appendInt(dst, `{"year":`, year)
	dst = appendInt(dst, `,"month":`, int(month))
	dst = appendInt(dst, `,"day":`, day)
	dst = appendIntIf(dst, `,"dep_time":`, clock(departure+depDelay), departed)
	dst = appendInt(dst, `,"sched_dep_time":`, clock(departure))
	dst = appendIntIf(dst, `,"dep_delay":`, depDelay, departed)
	dst = appendIntIf(dst, `,"arr_time":`, clock(arrival+arrDelay), arrived)
	dst = appendInt(dst, `,"sched_arr_time":`, clock(arrival))
	dst = appendIntIf(dst, `,"arr_delay":`, arrDelay, arrived)
	dst = appendCode(dst, `,"carrier":`, carriers, 2, carrier)
	dst = appendInt(dst, `,"flight":`, number)
	dst = appendTailNumber(dst, plane, fate >= cancelledShare/3)
	dst = appendCode(dst, `,"origin":`, origins, 3, origin)
	dst = appendCode(dst, `,"dest":`, destinations, 3, dest)
	dst = appendIntIf(dst, `,"air_time":`, airTime+f.random.IntN(25), arrived)
	dst = appendInt(dst, `,"distance":`, distance)
	dst = appendInt(dst, `,"hour":`, at.Hour())
	dst = appendInt(dst, `,"minute":`, minute)
	dst = append(dst, `,"time_hour":"`...)
	return append(at.AppendFormat(dst, time.RFC3339), `"}`...)
}

// popular picks one of n ranks, the early ones far more often.
func (f *Flights) popular(n int, mean float64) int {
	return int(f.random.ExpFloat64()*mean) % n
}

// delay is in minutes: most flights leave a little early, and the rest have a long tail.
func (f *Flights) delay() int {
	if f.random.Float64() < delayedShare {
		return int(math.Pow(f.random.ExpFloat64(), 1.25) * 40)
	}
	return int(f.random.NormFloat64()*4) - 4
}

// clock writes minutes from midnight as the real data does: 1405 for 14:05.
func clock(minutes int) int {
	const day = 24 * 60
	minutes = (minutes + day) % day
	return minutes/60*100 + minutes%60
}

func appendInt(dst []byte, key string, value int) []byte {
	return strconv.AppendInt(append(dst, key...), int64(value), 10)
}

func appendIntIf(dst []byte, key string, value int, known bool) []byte {
	if !known {
		return append(append(dst, key...), "null"...)
	}
	return appendInt(dst, key, value)
}

func appendCode(dst []byte, key, codes string, width, rank int) []byte {
	dst = append(append(dst, key...), '"')
	return append(append(dst, codes[rank*width:][:width]...), '"')
}

func appendTailNumber(dst []byte, plane int, known bool) []byte {
	if !known {
		return append(dst, `,"tailnum":null`...)
	}
	dst = appendInt(dst, `,"tailnum":"N`, 100+plane%900)
	return append(append(dst, carriers[plane/900*2:][:2]...), '"')
}
