// Package cli is the weir command: a file per verb, each of them but serve and demo a client of the HTTP API.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"weir/internal/cli/render"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

// app is what the verbs share.
type app struct {
	openStores store.Opener
	// defaultHTTP and defaultPulsar are the addresses to use when the user names none.
	defaultHTTP, defaultPulsar string

	namespaceFlag string
	// out is standard output. It is flushed at the end, and by any verb before it waits.
	out *bufio.Writer
}

// Main runs the process's command line and returns its exit status.
func Main(openStores store.Opener) int {
	return (&app{openStores: openStores, defaultHTTP: "127.0.0.1:8080", defaultPulsar: "127.0.0.1:6650"}).run()
}

func (a *app) run() int {
	const bufferSize = 64 << 10
	a.out = bufio.NewWriterSize(os.Stdout, bufferSize)
	root := a.root()
	root.SetArgs(shieldComments(os.Args[1:]))
	err := root.Execute()
	if err = cmp.Or(err, a.out.Flush()); err != nil {
		a.notice("%v", err)
		return 1
	}
	return 0
}

// shieldComments keeps a query that starts with an SQL comment from being taken for a flag.
func shieldComments(args []string) []string {
	shielded := slices.Clone(args)
	for i, arg := range args {
		if strings.HasPrefix(arg, "--") && strings.Contains(arg, "\n") {
			shielded[i] = " " + arg
		}
	}
	return shielded
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "weir",
		Short: "Weir takes events in, keeps them, processes them and answers SQL on them",
		Long: `Weir takes events in, keeps them, processes them and answers SQL on them. Start with: weir demo

The commands find this user's running server. To choose one, set WEIR_DATA_DIR, or WEIR_URL and WEIR_TOKEN.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	cobra.EnableCommandSorting = false
	root.AddCommand(a.demoCommand(), a.serveCommand())
	for _, command := range []*cobra.Command{
		a.applyCommand(), a.getCommand(), a.describeCommand(), a.deleteCommand(),
		a.produceCommand(), a.consumeCommand(), a.loadCommand(), a.sqlCommand(),
	} {
		command.Flags().StringVarP(&a.namespaceFlag, "namespace", "n", "", "`TENANT/NAMESPACE` to work in (default public/default)")
		root.AddCommand(command)
	}
	for _, verb := range []string{"pause", "resume", "logs", "run", "token", "secret", "login", "backup", "restore", "check"} {
		root.AddCommand(&cobra.Command{
			Use: verb, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return errUnbuilt("`weir " + verb + "`") },
		})
	}
	return root
}

func errUnbuilt(what string) error { return fault.Invalid.Errorf("%s is not supported yet", what) }

// refuseFlags declares flags that do nothing yet, so that giving one a value is refused by name.
func refuseFlags(command *cobra.Command, names ...string) {
	for _, name := range names {
		command.Flags().Func(name, "", func(value string) error {
			if value == "" {
				return nil
			}
			return errUnbuilt("--" + name)
		})
		command.Flags().Lookup(name).Hidden = true
	}
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "unknown"
}

// arguments accepts from fewest to most arguments, and otherwise shows the usage.
func arguments(fewest, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < fewest || len(args) > most {
			return errUsage(command)
		}
		return nil
	}
}

func errUsage(command *cobra.Command) error {
	return fault.Invalid.Errorf("usage: weir %s\nFor example:\n%s", command.Use, command.Example)
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// oneOf returns a choice whose default is the first word.
func oneOf(allowed ...string) *choice { return &choice{value: allowed[0], allowed: allowed} }

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fault.Invalid.Errorf("choose from %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// askedNamespace is the namespace of -n, or the zero Namespace if there was no -n.
func (a *app) askedNamespace() (spec.Namespace, error) {
	if a.namespaceFlag == "" {
		return spec.Namespace{}, nil
	}
	return spec.ParseNamespace(a.namespaceFlag)
}

func (a *app) namespace() (spec.Namespace, error) {
	asked, err := a.askedNamespace()
	return cmp.Or(asked, spec.DefaultNamespace), err
}

func (a *app) name(text string) (spec.Name, error) {
	namespace, err := a.namespace()
	if err != nil {
		return spec.Name{}, err
	}
	return spec.ParseName(text, namespace)
}

// notice writes to standard error, after what has been written to standard output.
func (a *app) notice(format string, args ...any) {
	_ = a.out.Flush() // the error stays in the writer, and is reported at the end
	fmt.Fprintln(os.Stderr, "weir:", render.Lines(fmt.Sprintf(format, args...)))
}

// untilSignal returns a context that SIGINT or SIGTERM ends. A second signal ends the process.
func untilSignal(parent context.Context, more ...os.Signal) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, append(more, os.Interrupt, syscall.SIGTERM)...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
