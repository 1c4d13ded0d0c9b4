package cli

import (
	"context"
	"crypto/x509"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/cli/client"
	"weir/internal/cli/discover"
	"weir/internal/cli/render"
	"weir/internal/fault"
	"weir/internal/spec"
)

// connect finds the server that the environment means.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	return a.connectRetrying(ctx, client.DefaultRetryFor)
}

// connectRetrying is connect for a verb that carries on through an outage of a given length.
func (a *app) connectRetrying(ctx context.Context, retryFor time.Duration) (*client.Client, error) {
	search := discover.Search{
		URL: os.Getenv("WEIR_URL"), Token: os.Getenv("WEIR_TOKEN"), Home: discover.UserHome(),
		DefaultURL: "http://" + a.defaultHTTP, Wait: discover.BriefWait, Notice: a.notice,
		Client: client.Config{RetryFor: retryFor, OnRetry: func(err error) {
			a.notice("%v; trying again for up to %s", err, spec.Duration(retryFor))
		}},
	}
	if retryFor <= 0 {
		return nil, fault.Invalid.Errorf("--retry-for must be more than 0s")
	}
	if search.URL != "" && !isWebURL(search.URL) {
		return nil, fault.Invalid.Errorf("WEIR_URL is %q; write it like %s", search.URL, search.DefaultURL)
	}
	if render.Line(search.Token) != search.Token {
		return nil, fault.Invalid.Errorf("WEIR_TOKEN has a line break or another control character in it")
	}
	var err error
	if dir := os.Getenv("WEIR_DATA_DIR"); dir != "" {
		if search.DataDir, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
	}
	if path := os.Getenv("WEIR_CA"); path != "" {
		if search.Client.RootCAs, err = readAuthorities(path); err != nil {
			return nil, err
		}
	}
	return search.Connect(ctx)
}

func retryFlag(command *cobra.Command) *time.Duration {
	return command.Flags().Duration("retry-for", client.DefaultRetryFor, "how long to wait for a server that goes away")
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Invalid.Errorf("WEIR_CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fault.Invalid.Errorf("WEIR_CA: %s holds no PEM certificate", path)
	}
	return pool, nil
}
