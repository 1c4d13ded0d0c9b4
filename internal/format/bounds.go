package format

import (
	"bytes"
	"io"

	"weir/internal/fault"
)

// These limits keep the work of reading a file in proportion to its size.
const (
	// maxBlankRun is the most white space in a row. It is no less than a record may hold.
	maxBlankRun = MaxRecordSize
	// A gzip may expand to freeExpansion bytes, plus maxExpansion times its size.
	freeExpansion, maxExpansion = 64 << 20, 400
)

var (
	errBlankRun  = fault.TooLarge.Errorf("it has more than %d MiB of unbroken white space, which is the limit; take out the blank lines", maxBlankRun>>20)
	errExpansion = fault.TooLarge.Errorf("it expands to more than %d times its size, the limit for gzip; if that is intended, gunzip it first", maxExpansion)
)

// counter counts the bytes read through it.
type counter struct {
	source io.Reader
	bytes  int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.bytes += int64(n)
	return n, err
}

// expansionLimit fails once what is unpacked is out of proportion to what it has come from.
type expansionLimit struct {
	packed, unpacked *counter
}

func (l expansionLimit) Read(p []byte) (int, error) {
	if l.unpacked.bytes > freeExpansion+maxExpansion*l.packed.bytes {
		return 0, errExpansion
	}
	return l.unpacked.Read(p)
}

// blankLimit fails in a run of white space that is longer than maxBlankRun.
type blankLimit struct {
	text io.Reader
	run  int
}

func (l *blankLimit) Read(p []byte) (int, error) {
	n, err := l.text.Read(p)
	rest := bytes.TrimLeft(p[:n], jsonSpace)
	if l.run += n - len(rest); l.run > maxBlankRun {
		return 0, errBlankRun
	}
	if len(rest) > 0 {
		l.run = len(rest) - len(bytes.TrimRight(rest, jsonSpace))
	}
	return n, err
}
