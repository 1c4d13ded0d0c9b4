package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
)

// shell runs the queries on standard input. From a file or a pipe, the first that fails is the last.
func (q *queries) shell(ctx context.Context) error {
	interactive := isTerminal(os.Stdin)
	if interactive {
		fmt.Fprintf(os.Stderr, "Queries run in %s. End each with ; and leave with Ctrl-D.\n", q.namespace)
	}
	input := bufio.NewReader(os.Stdin)
	var script splitter
	for {
		if interactive {
			fmt.Fprint(os.Stderr, script.prompt())
		}
		line, err := input.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !script.started && slices.Contains([]string{"exit", "quit", `\q`}, strings.Trim(line, "; \r\n")) {
			return nil
		}
		ended := err != nil
		for _, query := range script.add(strings.TrimPrefix(line, "\ufeff"), ended) {
			if interactive {
				q.askInterruptibly(ctx, query)
			} else if err := q.ask(ctx, query); err != nil {
				return err
			}
		}
		if ended {
			if interactive {
				fmt.Fprintln(os.Stderr)
			}
			return nil
		}
	}
}

// askInterruptibly lets Ctrl-C end the query and not the shell.
func (q *queries) askInterruptibly(ctx context.Context, query string) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if err := q.ask(ctx, query); err != nil {
		q.notice("%v", err)
	}
}

// splitter cuts a script at the semicolons that are outside quotes and comments.
type splitter struct {
	query   strings.Builder
	started bool   // the query has more than space and comments
	closer  string // what ends the present quote or comment
}

func (s *splitter) prompt() string {
	if s.started || s.closer != "" {
		return "   -> "
	}
	return "weir> "
}

// add takes a line and returns the queries that it completes.
func (s *splitter) add(line string, last bool) (queries []string) {
	end := func() {
		if s.started || s.closer == "*/" { // a comment that is never closed is the parser's to report
			queries = append(queries, strings.TrimSpace(s.query.String()))
		}
		*s = splitter{}
	}
	for line != "" {
		if s.closer == "" && line[0] == ';' {
			end()
			line = line[1:]
			continue
		}
		size := s.step(line)
		s.query.WriteString(line[:size])
		line = line[size:]
	}
	if last {
		end()
	}
	return queries
}

// step passes over the start of text, and returns how much of it.
func (s *splitter) step(text string) int {
	switch {
	case s.closer != "":
		_, rest, closed := strings.Cut(text, s.closer)
		if closed {
			s.closer = ""
		}
		return len(text) - len(rest)
	case strings.HasPrefix(text, "--"):
		return len(text)
	case strings.HasPrefix(text, "/*"):
		s.closer = "*/"
		return len("/*")
	case strings.ContainsAny(text[:1], "'\"`"):
		s.closer = text[:1]
	}
	s.started = s.started || strings.TrimSpace(text[:1]) != ""
	return 1
}
