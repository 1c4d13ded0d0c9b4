package launch

import (
	"context"
	_ "embed" // for the Python that drives DuckDB
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// DuckDBVersion is the DuckDB that is run.
const DuckDBVersion = "2.0.0"

//go:embed duckdb_pipe.py
var duckDBDriver string

// DuckDB is a database file that a Python process has open.
type DuckDB struct {
	command    *exec.Cmd
	statements io.WriteCloser
	answers    *json.Decoder
}

// InstallDuckDB downloads DuckDB unless it is cached.
func InstallDuckDB(ctx context.Context) error {
	_, err := Python(ctx, "duckdb", DuckDBVersion)
	return err
}

// StartDuckDB opens or creates a database file.
func StartDuckDB(ctx context.Context, path string) (*DuckDB, error) {
	python, err := Python(ctx, "duckdb", DuckDBVersion)
	if err != nil {
		return nil, err
	}
	d := &DuckDB{command: exec.CommandContext(ctx, python, "-c", duckDBDriver, path)}
	d.command.Stderr = os.Stderr
	if d.statements, err = d.command.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := d.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	d.answers = json.NewDecoder(answers)
	return d, d.command.Start()
}

// Query runs a statement of one line and returns its rows.
func (d *DuckDB) Query(_ context.Context, sql string) (rows [][]any, err error) {
	if _, err = fmt.Fprintln(d.statements, sql); err == nil {
		err = d.answers.Decode(&rows)
	}
	if err != nil {
		return nil, fmt.Errorf("duckdb ended: %w", err)
	}
	return rows, nil
}

// Close waits for the process to end.
func (d *DuckDB) Close() error {
	d.statements.Close()
	return d.command.Wait()
}
