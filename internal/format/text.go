package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"weir/internal/fault"
)

// openText opens an input, gunzipped if it needs that, and in UTF-8 without a byte order mark.
func openText(in Input) (io.ReadCloser, error) {
	file, err := in.Open()
	if err != nil {
		return nil, err
	}
	stored := &counter{source: file}
	buffered := bufio.NewReaderSize(stored, 64<<10)
	var plain io.Reader = buffered
	magic, err := buffered.Peek(2)
	if string(magic) == "\x1f\x8b" {
		plain, err = gzip.NewReader(buffered)
		plain = expansionLimit{packed: stored, unpacked: &counter{source: plain}}
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	if err != nil {
		_ = file.Close()
		return nil, readError(in.Name, err)
	}
	if !bytes.HasSuffix(magic, []byte("\n")) { // looking for a mark takes three bytes, and would hold back a shorter line
		plain = transform.NewReader(plain, unicode.BOMOverride(transform.Nop))
	}
	return struct {
		io.Reader
		io.Closer
	}{&blankLimit{text: plain}, file}, nil
}

// IsDataFile reports whether a name ends as that of a file in a known format does.
func IsDataFile(name string) bool { return formatOfName(name) != "" }

// readError tells a fault in the file's compression, which is the sender's, from a failure to read it.
func readError(name string, err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	if corrupt || errors.Is(err, gzip.ErrHeader) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fault.Invalid.Errorf("%s is damaged or cut short: %w", name, err)
	}
	return fmt.Errorf("reading %s: %w", name, err)
}

// extension returns the ending of a file's name in lower case, passing over .gz.
func extension(name string) string { return path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")) }

func formatOfName(name string) fileFormat {
	switch extension(name) {
	case ".csv", ".tsv":
		return csvFormat
	case ".json", ".jsonl", ".ndjson":
		return jsonFormat
	default:
		return ""
	}
}

const notText = "this is not text; only JSON and CSV in UTF-8 can be read, gzipped or not"

// isText judges a file by its first line.
func isText(start []byte) bool { return bytes.IndexByte(start[:lineLength(start)], 0) < 0 }

// A line ends with LF, CR LF or CR.

// lineLength returns the length of text's first line, with its end.
func lineLength(text []byte) int {
	switch i := bytes.IndexAny(text, "\r\n"); {
	case i < 0:
		return len(text)
	case bytes.HasPrefix(text[i:], []byte("\r\n")):
		return i + 2
	default:
		return i + 1
	}
}

// wholeLines returns the length of the lines in text that are known to have ended, if more text may follow.
func wholeLines(text []byte) int {
	return bytes.LastIndexAny(bytes.TrimSuffix(text, []byte("\r")), "\r\n") + 1
}

func countLineEnds(text []byte) int {
	n := bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		n += returns - bytes.Count(text, []byte("\r\n"))
	}
	return n
}

func lineError(name string, line int, format string, args ...any) error {
	return fault.Invalid.Errorf("%s, line %d: %w", name, line, fmt.Errorf(format, args...))
}
