package format

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"weir/internal/fault"
)

func skipRecord([]byte) error { return nil }

func expectTooLarge(t *testing.T, err error, phrase string) {
	t.Helper()
	if !errors.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want a refusal with %q", err, phrase)
	}
}

func TestEndlessBlanksAreRefused(t *testing.T) {
	blanks := strings.Repeat(gzipped(strings.Repeat(strings.Repeat(" \t", 100)+"\r\n", 5000)), 20)
	for _, start := range []string{"", "a,b\n1,2\n", "{\"a\":1}\n"} {
		in := input("f", gzipped(start)+blanks)
		expectTooLarge(t, Records(t.Context(), in, Options{}, skipRecord), "white space")
		_, err := Infer(t.Context(), []Input{in}, Options{})
		expectTooLarge(t, err, "white space")
	}
}

func TestOnlyBlanksInARowCount(t *testing.T) {
	most := strings.Repeat("\n", maxBlankRun)
	if _, err := io.Copy(io.Discard, &blankLimit{text: strings.NewReader(most + "x" + most)}); err != nil {
		t.Error(err)
	}
	_, err := io.Copy(io.Discard, &blankLimit{text: strings.NewReader("x" + most + " x")})
	expectTooLarge(t, err, "white space")
}

func TestOnlyHugeExpansionIsRefused(t *testing.T) {
	line := strings.Repeat("x", 1<<20) + "\n"
	const lines = 4 * freeExpansion >> 20
	expectTooLarge(t, Records(t.Context(), input("f", strings.Repeat(gzipped(line), lines)), Options{}, skipRecord), "gunzip")

	var sparse strings.Builder // which shrinks about two hundred times
	for i := range 1000 {
		fmt.Fprint(&sparse, i*i, line[:1000])
	}
	if err := Records(t.Context(), input("f", strings.Repeat(gzipped(sparse.String()+"\n"), lines)), Options{}, skipRecord); err != nil {
		t.Error(err)
	}
}
