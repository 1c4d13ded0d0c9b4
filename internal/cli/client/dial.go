package client

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"weir/internal/fault"
	"weir/internal/gateway/api"
)

const dialTimeout = 10 * time.Second

// ErrOtherServer says that what answers at an address does not have the admin token, which was therefore not sent.
var ErrOtherServer = errors.New("what answers there is not this data directory's server")

// Ping succeeds if a Weir server answers, ready or not.
func (c *Client) Ping(ctx context.Context) error {
	response, err := c.roundTrip(ctx, request{method: http.MethodHead, path: api.ReadyPath, header: challengeHeader(rand.Text())})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get(api.ProofHeader) == "" {
		return fault.Invalid.Errorf("what answers at %s is not a Weir server", c.config.URL())
	}
	return nil
}

func challengeHeader(challenge string) http.Header {
	return http.Header{api.ChallengeHeader: {challenge}}
}

// dial asks for the proof on every connection, since another program can take the port of a server that dies.
func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil || !c.config.ProveFirst {
		return conn, err
	}
	if err := askForProof(conn, address, c.config.Token); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func askForProof(conn net.Conn, address, token string) error {
	const longestAnswer = 16 << 10
	challenge := rand.Text()
	question, err := http.NewRequest(http.MethodHead, "http://"+address+api.ReadyPath, nil)
	if err != nil {
		return err
	}
	question.Header = challengeHeader(challenge)
	if err := errors.Join(conn.SetDeadline(time.Now().Add(dialTimeout)), question.Write(conn)); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, longestAnswer)), question)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !hmac.Equal([]byte(response.Header.Get(api.ProofHeader)), []byte(api.Proof(token, challenge))) {
		return ErrOtherServer
	}
	return conn.SetDeadline(time.Time{})
}
