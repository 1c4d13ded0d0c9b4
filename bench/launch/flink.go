package launch

import (
	"context"
	_ "embed" // for the Java that drives Flink
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// FlinkVersion is the Apache Flink that is run.
const FlinkVersion = "2.3.0"

var flink = javaPeer{
	name: "flink", group: "org.apache.flink", version: FlinkVersion,
	artifacts: []string{
		"flink-clients", "flink-table-api-java-bridge", "flink-table-planner-loader", "flink-table-runtime",
		"flink-connector-files", "flink-json",
	},
	opens: []string{
		"java.base/java.lang", "java.base/java.nio", "java.base/java.time", "java.base/java.util",
		"java.base/java.util.concurrent.atomic", "java.base/sun.nio.ch",
	},
}

//go:embed flinkdriver/TimeStatements.java
var flinkDriver string

// InstallFlink downloads Flink unless it is cached.
func InstallFlink(ctx context.Context) error {
	_, err := flink.install(ctx)
	return err
}

// RunFlink runs SQL statements in one JVM, checkpointing every second.
// It returns the time of each INSERT from its submission to its end, which leaves out planning and start-up.
func RunFlink(ctx context.Context, dir string, parallelism int, statements []string) ([]time.Duration, error) {
	driver := filepath.Join(dir, "TimeStatements.java")
	if err := writeLines(driver, flinkDriver); err != nil {
		return nil, err
	}
	command, err := flink.java(ctx, dir, append([]string{
		"-Xms4g", "-Xmx4g", "-Dtaskmanager.memory.managed.size=1g",
		fmt.Sprint("-Dparallelism.default=", parallelism), "-Dpipeline.object-reuse=true",
		"-Dexecution.checkpointing.interval=1s", "-Dexecution.checkpointing.dir=file://" + filepath.Join(dir, "checkpoints"),
		"-Drestart-strategy.type=none", driver,
	}, statements...)...)
	if err != nil {
		return nil, err
	}
	output, err := Output(command)
	if err != nil {
		return nil, err
	}
	var times []time.Duration
	for field := range strings.FieldsSeq(string(output)) {
		elapsed, err := time.ParseDuration(field)
		if err != nil {
			return nil, fmt.Errorf("flink printed %s", tail(output))
		}
		times = append(times, elapsed)
	}
	return times, nil
}
