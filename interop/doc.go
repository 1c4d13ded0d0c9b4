// Package interop tests the weir binary against unmodified Pulsar clients: pulsar-client-go and Python's pulsar-client.
//
// The tests need Python, so they are behind the build tag interop: run them with `make interop`.
package interop
