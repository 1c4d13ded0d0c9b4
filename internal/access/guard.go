// Package access says who a caller is and holds the one check of what they may do. docs/security.md has the rules.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/fault"
	"weir/internal/store"
)

// Config sets up a Guard.
type Config struct {
	FS store.FS
	// Dir is the data directory, which exists and is locked.
	Dir     string
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Guard authenticates and authorises every request. It is safe for concurrent use.
type Guard struct {
	adminDigest [sha256.Size]byte
	refusals    *prometheus.CounterVec
}

// Identity is who a caller has proved to be. The zero value is nobody, and may do nothing.
type Identity struct{ role role }

type role int

const (
	nobody role = iota
	anonymous
	admin
)

func (i Identity) String() string { return [...]string{"nobody", "anonymous", "admin"}[i.role] }

// Credentials is what a protocol knows of a caller.
type Credentials struct {
	// Token is empty if none was offered.
	Token string
	// Local says that the caller is on loopback, and shows no sign of acting for a web page or through a proxy.
	Local bool
}

// The reasons for a refusal, as the metric labels them.
const (
	wrongToken   = "wrong_token"
	missingToken = "missing_token"
	notPermitted = "not_permitted"
)

const tokenRemedy = "send the token in the server's " + TokenFile + " (the CLI reads WEIR_TOKEN)"

// Open reads the admin token, or writes one at the first start.
func Open(config Config) (*Guard, error) {
	path := filepath.Join(config.Dir, TokenFile)
	token, created, err := loadOrCreateToken(config.FS, path)
	if err != nil {
		return nil, err
	}
	if created && config.Logger != nil {
		config.Logger.Info("wrote the admin token", "path", path)
	}
	refusals := promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "weir_access_refusals_total",
		Help: "Requests refused for who the caller is or is not.",
	}, []string{"reason"})
	for _, reason := range []string{wrongToken, missingToken, notPermitted} {
		refusals.WithLabelValues(reason) // so that a rate has a zero to start from
	}
	return &Guard{adminDigest: sha256.Sum256([]byte(token)), refusals: refusals}, nil
}

// Authenticate identifies a caller, or fails with fault.Unauthenticated. A wrong token never counts as none.
func (g *Guard) Authenticate(credentials Credentials) (Identity, error) {
	if credentials.Token != "" {
		return g.checkToken(credentials.Token)
	}
	if !credentials.Local {
		return Identity{}, g.needsToken(fromElsewhere)
	}
	return Identity{anonymous}, nil
}

// checkToken compares digests, so that the time it takes tells nothing of the token, not even its length.
func (g *Guard) checkToken(token string) (Identity, error) {
	digest := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(digest[:], g.adminDigest[:]) != 1 {
		return Identity{}, g.refuse(wrongToken, fault.Unauthenticated.Errorf("this server does not know that token; %s", tokenRemedy))
	}
	return Identity{admin}, nil
}

func (g *Guard) needsToken(because string) error {
	return g.refuse(missingToken, fault.Unauthenticated.Errorf("a request %s needs a token; %s", because, tokenRemedy))
}

func (g *Guard) refuse(reason string, err error) error {
	g.refusals.WithLabelValues(reason).Inc()
	return err
}
