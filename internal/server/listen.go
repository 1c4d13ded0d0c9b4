package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"weir/internal/access"
	"weir/internal/fault"
)

func addresses(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })
}

func (s *Server) checkAddresses(context.Context) error {
	for _, address := range addresses(s.config.HTTP + "," + s.config.Pulsar) {
		if err := access.CheckBindAddress(address); err != nil {
			return err
		}
	}
	return nil
}

// listen comes before recovery, so that a busy port is known at once and an early client waits and is not refused.
func (s *Server) listen(context.Context) (err error) {
	if s.http, err = s.listenAll("http", s.config.HTTP); err != nil {
		return err
	}
	s.pulsar, err = s.listenAll("pulsar", s.config.Pulsar)
	return err
}

func (s *Server) listenAll(protocol, list string) (listeners []net.Listener, err error) {
	for _, address := range addresses(list) {
		listener, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) && s.config.AnyPortIfBusy {
			host, _, _ := net.SplitHostPort(address)
			listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
		}
		if errors.Is(err, syscall.EADDRINUSE) {
			return nil, fault.Conflict.Errorf("the address %s is in use; stop what holds it, or choose another with --%s ADDR "+
				"(port 0 takes any that is free)", address, protocol)
		} else if err != nil {
			return nil, fmt.Errorf("--%s: %w", protocol, err)
		}
		s.onClose(func() error {
			_ = listener.Close() // its gateway has, unless the start failed
			return nil
		})
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// accept runs a gateway on its listeners until the server closes.
func (s *Server) accept(protocol string, listeners []net.Listener, serve func(net.Listener) error, stop func() error) {
	var running sync.WaitGroup
	var stopping atomic.Bool
	for _, listener := range listeners {
		running.Go(func() {
			if err := serve(listener); !stopping.Load() {
				s.config.Logger.Error("a listener has failed", "protocol", protocol, "address", listener.Addr(), "error", err)
			}
		})
	}
	s.onClose(func() error {
		stopping.Store(true)
		defer running.Wait()
		return stop()
	})
}

func firstAddress(listeners []net.Listener) string {
	if len(listeners) == 0 {
		return ""
	}
	return listeners[0].Addr().String()
}
