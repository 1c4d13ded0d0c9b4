//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"fmt"
	"os/exec"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
)

// python runs a function of scenarios.py, which may ask on its standard output for a restart or a crash.
func (s *server) python(scenario string) {
	s.t.Helper()
	command := exec.CommandContext(s.ctx, python, "scenarios.py", scenario, "pulsar://"+s.PulsarAddress, s.Token)
	var log bytes.Buffer
	command.Stderr = &log
	answers, err := command.StdinPipe()
	s.must(err)
	output, err := command.StdoutPipe()
	s.must(err)
	s.must(command.Start())
	actions := map[string]func(){"restart": s.restart, "crash": s.crash}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if action := actions[lines.Text()]; action != nil {
			action()
			fmt.Fprintln(answers, "done")
		} else {
			s.t.Log(lines.Text())
		}
	}
	if err := command.Wait(); err != nil {
		s.t.Fatalf("%s: %v\n%s", scenario, err, &log)
	}
}

func TestPython(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{
		"look_up", "exclusive", "shared", "readers", "small_queues", "acknowledgements_survive",
		"redelivery", "sends_across_kills", "tokens", "unsupported",
	} {
		t.Run(scenario, func(t *testing.T) { serve(t).python(scenario) })
	}
}

func TestPythonEncodingsAreReadByAll(t *testing.T) {
	c := serve(t).connect()
	c.python("write_encodings")
	c.python("read_encodings")
	eachEncoding(func(options pulsar.ProducerOptions) {
		c.expectLabelled(c.readAll(options.Topic), encodedEvents)
		c.expectStored(options.Topic, encodedEvents)
	})
}

func TestPythonReadsGoEncodings(t *testing.T) {
	c := serve(t).connect()
	eachEncoding(func(options pulsar.ProducerOptions) { c.sendAsync(c.producer(options), 0, encodedEvents)() })
	c.python("read_encodings")
}

func TestPythonReadsWhatWeirProduced(t *testing.T) {
	s := serve(t)
	s.cli(events(0, 20_000), "produce", "t")
	s.python("read_produced")
}
