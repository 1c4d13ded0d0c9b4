package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// CacheDir is where peers and clients are installed: weir under the user's cache directory.
func CacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "weir")
	return dir, os.MkdirAll(dir, 0o755)
}

// installOnce returns the cached directory for a recipe, calling fill unless an earlier call finished.
func installOnce(name, recipe string, fill func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", name, digest[:6]))
	marker := filepath.Join(dir, "installed")
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s in %s\n", name, dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("installing %s: %w", name, err)
	}
	return dir, writeLines(marker, recipe)
}

// Python returns the interpreter of a virtual environment that holds one version of a package.
func Python(ctx context.Context, name, version string) (string, error) {
	requirement := name + "==" + version
	dir, err := installOnce(name, requirement, func(dir string) error {
		if _, err := Output(exec.CommandContext(ctx, "python3", "-m", "venv", dir)); err != nil {
			return err
		}
		_, err := Output(exec.CommandContext(ctx, filepath.Join(dir, "bin", "pip"), "install", "--quiet", requirement))
		return err
	})
	return filepath.Join(dir, "bin", "python"), err
}

// javaPeer is a program made of Maven artifacts that share a group and a version.
type javaPeer struct {
	name, group, version string
	artifacts            []string
	// parent is the artifact whose table of versions settles conflicts between dependencies.
	parent   string
	excluded []string
	// opens lists the JDK packages, as module/package, that it reaches into.
	opens []string
}

func (j javaPeer) pom() string {
	var pom strings.Builder
	coordinates := func(artifact string) string {
		return fmt.Sprintf("<groupId>%s</groupId><artifactId>%s</artifactId>", j.group, artifact)
	}
	dependency := func(artifact, more string) {
		fmt.Fprintf(&pom, "<dependency>%s<version>%s</version>%s</dependency>\n", coordinates(artifact), j.version, more)
	}
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion>\n")
	fmt.Fprintf(&pom, "<groupId>weir.bench</groupId><artifactId>%s</artifactId><version>0</version>\n", j.name)
	if j.parent != "" {
		pom.WriteString("<dependencyManagement><dependencies>\n")
		dependency(j.parent, "<type>pom</type><scope>import</scope>")
		pom.WriteString("</dependencies></dependencyManagement>\n")
	}
	var exclusions strings.Builder
	for _, artifact := range j.excluded {
		exclusions.WriteString("<exclusion>" + coordinates(artifact) + "</exclusion>")
	}
	pom.WriteString("<dependencies>\n")
	for _, artifact := range j.artifacts {
		dependency(artifact, "<exclusions>"+exclusions.String()+"</exclusions>")
	}
	pom.WriteString("</dependencies></project>")
	return pom.String()
}

// install returns the directory of the peer's jars.
func (j javaPeer) install(ctx context.Context) (string, error) {
	return installOnce(j.name, j.pom(), func(dir string) error {
		pom := filepath.Join(dir, "pom.xml")
		if err := writeLines(pom, j.pom()); err != nil {
			return err
		}
		_, err := Output(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom,
			"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+dir))
		return err
	})
}

// java returns a command that runs the JVM on the peer's jars, logging only warnings.
func (j javaPeer) java(ctx context.Context, dir string, args ...string) (*exec.Cmd, error) {
	jars, err := j.install(ctx)
	if err != nil {
		return nil, err
	}
	logging := filepath.Join(dir, "log4j2.properties")
	err = writeLines(logging, "appender.console.type=Console", "appender.console.name=console",
		"rootLogger.level=WARN", "rootLogger.appenderRef.console.ref=console")
	if err != nil {
		return nil, err
	}
	options := []string{
		"-classpath", filepath.Join(jars, "*"), "-Djava.io.tmpdir=" + dir, "-XX:-UsePerfData", "-Duser.timezone=UTC",
		"-Djava.net.preferIPv4Stack=true", "-Dio.netty.tryReflectionSetAccessible=true", "-Dlog4j2.configurationFile=" + logging,
	}
	for _, name := range j.opens {
		options = append(options, "--add-opens", name+"=ALL-UNNAMED")
	}
	return exec.CommandContext(ctx, "java", append(options, args...)...), nil
}

// start runs the peer as a server.
func (j javaPeer) start(ctx context.Context, dir, logName string, args ...string) (*Process, error) {
	command, err := j.java(ctx, dir, args...)
	if err != nil {
		return nil, err
	}
	return start(dir, logName, command)
}
