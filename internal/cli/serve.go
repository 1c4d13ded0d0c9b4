package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/cli/discover"
	"weir/internal/fault"
	"weir/internal/server"
	"weir/internal/spec"
	"weir/internal/store"
)

// settings are a server's flags, and the fields of its configuration file.
type settings struct {
	DataDir  string     `json:"dataDir,omitempty"`
	HTTP     []string   `json:"http,omitempty"`
	Pulsar   []string   `json:"pulsar,omitempty"`
	Shards   int        `json:"shards,omitempty"`
	Pprof    bool       `json:"pprof,omitempty"`
	LogLevel slog.Level `json:"logLevel,omitempty"`
}

// UnbuiltFields lists the settings that do nothing yet.
func (settings) UnbuiltFields() []string {
	return []string{"mqtt", "advertise", "tlsCert", "tlsKey", "behindProxy", "cluster", "join", "blob", "zone"}
}

func (a *app) serveCommand() *cobra.Command {
	var flags settings
	var configPath string
	command := &cobra.Command{
		Use:     "serve",
		Short:   "Run the server",
		Long:    "Run the server until SIGINT or SIGTERM. It listens on loopback only. An empty ADDR turns a listener off.",
		Example: "  weir serve\n  weir serve --data-dir ./data --http 127.0.0.1:9090 --pulsar ''",
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			chosen, err := settle(flags, command.Flags().Changed, configPath)
			if err != nil {
				return err
			}
			return a.serve(command.Context(), chosen)
		},
	}
	set := command.Flags()
	set.StringVar(&flags.DataDir, "data-dir", "", "the `DIR` that holds the data (default $WEIR_DATA_DIR, or else ~/.local/state/weir)")
	set.StringSliceVar(&flags.HTTP, "http", []string{a.defaultHTTP}, "the `ADDR` of the HTTP API")
	set.StringSliceVar(&flags.Pulsar, "pulsar", []string{a.defaultPulsar}, "the `ADDR` of the Pulsar protocol")
	set.StringVar(&configPath, "config", "", "a YAML `FILE` of these settings; flags override it")
	set.IntVar(&flags.Shards, "shards", 0, "`N` shards for a new data directory (default 1)")
	set.BoolVar(&flags.Pprof, "pprof", false, "serve /debug/pprof/ to the admin")
	set.TextVar(&flags.LogLevel, "log-level", slog.LevelInfo, "the `LEVEL` of the log: debug, info, warn or error")
	refuseFlags(command, "mqtt", "advertise", "tls-cert", "tls-key", "behind-proxy", "cluster", "join", "blob", "zone")
	set.Lookup("behind-proxy").NoOptDefVal = "true"
	return command
}

// settle takes each setting from its flag if that was given, or else from the file, or else from its default.
func settle(flags settings, given func(flag string) bool, configPath string) (settings, error) {
	chosen := flags
	if configPath != "" {
		chosen.DataDir = ""
		file, err := readYAML(configPath)
		if err == nil {
			err = spec.DecodeFile(file, &chosen)
		}
		if err != nil {
			return settings{}, err
		}
		if chosen.DataDir != "" && !filepath.IsAbs(chosen.DataDir) {
			chosen.DataDir = filepath.Join(filepath.Dir(configPath), chosen.DataDir)
		}
	}
	override(&chosen.HTTP, flags.HTTP, given("http"))
	override(&chosen.Pulsar, flags.Pulsar, given("pulsar"))
	override(&chosen.Shards, flags.Shards, given("shards"))
	override(&chosen.Pprof, flags.Pprof, given("pprof"))
	override(&chosen.LogLevel, flags.LogLevel, given("log-level"))
	dir := cmp.Or(flags.DataDir, chosen.DataDir, os.Getenv("WEIR_DATA_DIR"), discover.UserHome().DataDir())
	if dir == "" {
		return settings{}, fault.Invalid.Errorf("there is no home directory to keep the data in; give --data-dir")
	}
	var err error
	chosen.DataDir, err = filepath.Abs(dir)
	return chosen, err
}

func override[T any](setting *T, flag T, given bool) {
	if given {
		*setting = flag
	}
}

func (a *app) serve(ctx context.Context, chosen settings) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	config := a.serverConfig(chosen)
	return runServer(ctx, config, func(address discover.Address) error {
		config.Logger.Info("ready", "http", address.HTTP, "pulsar", address.Pulsar, "dataDir", config.DataDir)
		<-ctx.Done()
		config.Logger.Info("stopping")
		return nil
	})
}

func (a *app) serverConfig(chosen settings) server.Config {
	return server.Config{
		FS: store.OS, OpenStores: a.openStores, DataDir: chosen.DataDir, Shards: chosen.Shards, Pprof: chosen.Pprof,
		HTTP: strings.Join(chosen.HTTP, ","), Pulsar: strings.Join(chosen.Pulsar, ","), Version: version(),
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: chosen.LogLevel})),
	}
}

// runServer keeps a server running, where the CLI can find it, for as long as while runs.
// It serves even if it cannot say where it is, since a full disk must not keep it from starting.
func runServer(ctx context.Context, config server.Config, while func(discover.Address) error) error {
	if unregister, err := discover.UserHome().Register(config.DataDir); err != nil {
		config.Logger.Warn("commands will need WEIR_DATA_DIR to find this server", "error", err)
	} else {
		defer unregister()
	}
	server.PaceCollector()
	// A signal during the start is answered by a clean stop just after it.
	s, err := server.Start(context.WithoutCancel(ctx), config)
	if err != nil {
		return err
	}
	address := discover.Address{HTTP: withScheme("http", s.HTTPAddr()), Pulsar: withScheme("pulsar", s.PulsarAddr()), PID: os.Getpid()}
	if err := discover.Publish(config.DataDir, address); err != nil {
		config.Logger.Warn("commands may need WEIR_URL to find this server", "error", err)
	}
	err = while(address)
	discover.Withdraw(config.DataDir)
	return errors.Join(err, s.Close())
}

func withScheme(scheme, address string) string {
	if address == "" {
		return ""
	}
	return scheme + "://" + address
}
