package main

import (
	"fmt"
	"io"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"weir/bench/launch"
)

// relayShare of the relay's rate meets any higher target: beyond it, the generator is what is being measured.
const relayShare = 0.8

var systemNames = map[string]string{
	relaySystem:  "relay",
	pulsarSystem: "Pulsar " + launch.PulsarVersion,
	flinkSystem:  "Flink " + launch.FlinkVersion,
	pinotSystem:  "Pinot " + launch.PinotVersion,
	duckDBSystem: "DuckDB " + launch.DuckDBVersion,
}

// A measure is one row of the report.
type measure struct {
	workload, name string
	unit           string
	higherIsBetter bool
	// The target, if any: how many times better than the peer Weir must be, or a figure that it must stay under.
	times float64
	peer  string
	under float64
}

func (m measure) hasTarget() bool { return m.times > 0 || m.under > 0 }

type row struct {
	measure
	figures map[string]float64 // by system
}

// report collects figures in the order in which their measures first appear.
type report struct {
	rows []row
}

func (r *report) add(system string, m measure, figure float64) {
	log.Printf("%s: %s, %s: %s", system, m.workload, m.name, formatFigure(figure, m.unit))
	i := slices.IndexFunc(r.rows, func(row row) bool { return row.measure == m })
	if i < 0 {
		i, r.rows = len(r.rows), append(r.rows, row{m, map[string]float64{}})
	}
	r.rows[i].figures[system] = figure
}

// print writes two Markdown tables: the measures that have targets, then the others.
func (r *report) print(w io.Writer) {
	var targets, others [][]string
	for _, row := range r.rows {
		cells := []string{row.workload, row.name, "", row.otherFigures(), ""}
		if figure, ok := row.figures[weirSystem]; ok {
			cells[2] = formatFigure(figure, row.unit)
		}
		if ratio, ok := row.ratio(); ok {
			cells[4] = fmt.Sprintf("%.2f×", ratio)
		}
		if row.hasTarget() {
			targets = append(targets, append(cells, row.target(), row.verdict()))
		} else {
			others = append(others, cells)
		}
	}
	header := []string{"Workload", "Measure", "Weir", "Others", "Weir's advantage", "Target", "Result"}
	printTable(w, header, targets)
	printTable(w, header[:5], others)
}

func printTable(w io.Writer, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	rule := slices.Repeat([]string{"---"}, len(header))
	for _, cells := range append([][]string{header, rule}, rows...) {
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
	fmt.Fprintln(w)
}

func (r row) otherFigures() string {
	var parts []string
	for _, system := range allSystems {
		if figure, ok := r.figures[system]; ok && system != weirSystem {
			parts = append(parts, systemNames[system]+": "+formatFigure(figure, r.unit))
		}
	}
	return strings.Join(parts, "; ")
}

// ratio is how many times better than the peer Weir is.
func (r row) ratio() (float64, bool) {
	weir, peer := r.figures[weirSystem], r.figures[r.peer]
	if weir == 0 || peer == 0 {
		return 0, false
	}
	if r.higherIsBetter {
		return weir / peer, true
	}
	return peer / weir, true
}

func (r row) target() string {
	if r.under > 0 {
		return "under " + formatFigure(r.under, r.unit)
	}
	return fmt.Sprintf("%g× %s", r.times, systemNames[r.peer])
}

func (r row) verdict() string {
	weir, measured := r.figures[weirSystem]
	ratio, compared := r.ratio()
	relay, relayed := r.figures[relaySystem]
	switch {
	case !measured || r.times > 0 && !compared:
		return "not judged"
	case r.under > 0 && weir < r.under, r.times > 0 && ratio >= r.times:
		return "met"
	case r.higherIsBetter && relayed && weir >= relayShare*relay:
		return fmt.Sprintf("met, at %.0f%% of the relay", 100*weir/relay)
	}
	return "**missed**"
}

// formatFigure keeps three significant digits.
func formatFigure(figure float64, unit string) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(figure, 'g', 3, 64), 64)
	return strings.TrimSpace(humanize.Commaf(rounded) + " " + unit)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }
func megabytes(bytes int64) float64        { return float64(bytes) / 1e6 }

// percentile sorts the samples and returns, in milliseconds, the least that a share of them do not exceed.
func percentile(samples []time.Duration, share float64) float64 {
	slices.Sort(samples)
	return milliseconds(samples[int(math.Ceil(share*float64(len(samples))))-1])
}
