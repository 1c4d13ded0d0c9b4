package format

import (
	"io"
	"strconv"
	"strings"

	"weir/internal/fault"
	"weir/internal/format/cell"
)

// Input is a file that can be read more than once, also by two readers at a time. It may be gzipped.
type Input struct {
	Name string // for messages; an ending such as .csv or .jsonl.gz also tells the format
	Open func() (io.ReadCloser, error)
}

// Options settle what a file leaves ambiguous. What is left empty is found from the file.
// Messages name each as a flag: --format, --separator, --header-line, --data-lines, --date-order and --decimal.
type Options struct {
	Format     string `json:"format,omitempty" query:"format" doc:"json or csv, or to produce each line as it is, lines"`
	Separator  string `json:"separator,omitempty" query:"separator" doc:"the character between CSV fields, or tab"`
	HeaderLine string `json:"headerLine,omitempty" query:"headerLine" doc:"the number of the CSV line with the column names, or none"`
	DataLines  string `json:"dataLines,omitempty" query:"dataLines" doc:"the CSV lines that hold rows, such as 3-120, 3- or -120"`
	DateOrder  string `json:"dateOrder,omitempty" query:"dateOrder" doc:"how to read dates such as 01/02/2024: dmy, mdy, ymd, or none to keep them as text"`
	Decimal    string `json:"decimal,omitempty" query:"decimal" doc:"the decimal mark in CSV numbers: point or comma"`
}

// Validate reports an option that has no meaning.
func (o Options) Validate() error {
	_, err := o.parse()
	return err
}

type fileFormat string

const (
	jsonFormat fileFormat = "json"
	csvFormat  fileFormat = "csv"
	// linesFormat is only for Records.
	linesFormat fileFormat = "lines"
)

// noHeader is the header line of a file that has none.
const noHeader = -1

// settings are checked Options. A zero field is still to be found.
type settings struct {
	format              fileFormat
	separator           byte
	headerLine          int
	firstLine, lastLine int // of the rows
	spelling            cell.Spelling
}

func (o Options) parse() (s settings, err error) {
	if s.format, err = choose("--format", o.Format, "json, csv or lines", map[string]fileFormat{
		"json": jsonFormat, "jsonl": jsonFormat, "ndjson": jsonFormat, "csv": csvFormat, "tsv": csvFormat, "lines": linesFormat,
	}); err != nil {
		return s, err
	}
	if s.spelling.Order, err = choose("--date-order", o.DateOrder, "dmy, mdy, ymd or none", map[string]cell.DateOrder{
		"dmy": cell.DayFirst, "mdy": cell.MonthFirst, "ymd": cell.YearFirst, "none": cell.NoOrder,
	}); err != nil {
		return s, err
	}
	if s.spelling.Decimal, err = choose("--decimal", o.Decimal, "point or comma", map[string]byte{
		"point": '.', ".": '.', "comma": ',', ",": ',',
	}); err != nil {
		return s, err
	}
	if s.separator, err = parseSeparator(o.Separator); err != nil {
		return s, err
	}
	if s.firstLine, s.lastLine, err = parseDataLines(o.DataLines); err != nil {
		return s, err
	}
	s.headerLine, err = parseHeaderLine(o.HeaderLine)
	return s, err
}

func choose[T any](flag, value, allowed string, choices map[string]T) (T, error) {
	choice, ok := choices[strings.ToLower(value)]
	if !ok && value != "" {
		return choice, badOption(flag, value, allowed)
	}
	return choice, nil
}

func parseSeparator(value string) (byte, error) {
	switch {
	case value == "":
		return 0, nil
	case strings.EqualFold(value, "tab") || value == `\t`:
		return '\t', nil
	case len(value) != 1 || value[0] > '~' || strings.ContainsAny(value, "\"\r\n\x00"):
		return 0, badOption("--separator", value, "tab, or one ASCII character other than a quote or a line break")
	default:
		return value[0], nil
	}
}

func parseHeaderLine(value string) (int, error) {
	if strings.EqualFold(value, "none") {
		return noHeader, nil
	}
	line, err := strconv.Atoi(value)
	if value != "" && (err != nil || line < 1) {
		return 0, badOption("--header-line", value, "a line's number, from 1, or none")
	}
	return line, nil
}

func parseDataLines(value string) (first, last int, err error) {
	if value == "" {
		return 0, 0, nil
	}
	from, to, ok := strings.Cut(value, "-")
	first, _ = strconv.Atoi(from)
	last, _ = strconv.Atoi(to)
	if !ok || from != "" && first < 1 || to != "" && last < max(first, 1) {
		return 0, 0, badOption("--data-lines", value, "a range of lines such as 3-120, 3- or -120")
	}
	return first, last, nil
}

// checkFits refuses options that would have no effect on a file that is not CSV.
func (s settings) checkFits(name string) error {
	if s.format == csvFormat || s.separator == 0 && s.headerLine == 0 && s.firstLine == 0 && s.lastLine == 0 && s.spelling.Decimal == 0 {
		return nil
	}
	return fault.Invalid.Errorf("--separator, --header-line, --data-lines and --decimal are for CSV; if %s is CSV, add --format csv", name)
}

func badOption(flag, value, allowed string) error {
	return fault.Invalid.Errorf("%s is %s, but it takes %s", flag, cell.Show([]byte(value)), allowed)
}
