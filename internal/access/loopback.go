package access

import (
	"net"
	"net/netip"
	"strings"

	"weir/internal/fault"
)

const fromElsewhere = "that is not from this machine"

// IsLoopback reports whether a HOST:PORT address is on this machine's loopback interface.
func IsLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	return err == nil && isLoopbackHost(host)
}

// isLoopbackHost resolves no names: what a name means can change after it is checked.
func isLoopbackHost(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// CheckBindAddress refuses to listen anywhere but on loopback, since tokens and data would travel in the clear.
func CheckBindAddress(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return fault.Invalid.Errorf("%q is not an address to listen on; write HOST:PORT, such as 127.0.0.1:8080", addr)
	}
	if !IsLoopback(addr) {
		return fault.Invalid.Errorf("cannot listen on %s: Weir has no TLS yet, so it listens only on loopback; "+
			"use 127.0.0.1:%s, and an SSH tunnel to reach it from elsewhere", addr, port)
	}
	return nil
}
