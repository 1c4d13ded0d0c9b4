// Package discover lets a server say that it runs, and lets the CLI find it and the token to use.
package discover

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"weir/internal/fault"
)

// AddressFile holds the Address of a data directory's server, from when that is ready until it stops.
const AddressFile = "server.json"

// Address is where a server listens. A listener that is off has an empty URL.
type Address struct {
	HTTP   string `json:"http"`
	Pulsar string `json:"pulsar"`
	PID    int    `json:"pid"`
}

// Publish writes the AddressFile. It is not synced: after a power cut it would be stale anyway.
// It writes over the last one, so a server that restarts on a full disk can still be found.
func Publish(dataDir string, address Address) error {
	text, err := json.Marshal(address)
	if err != nil {
		return err
	}
	Withdraw(dataDir)
	file, err := os.OpenFile(filepath.Join(dataDir, withdrawnFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := file.Write(append(text, '\n'))
	if err := errors.Join(err, file.Truncate(int64(size)), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dataDir, AddressFile))
}

// withdrawnFile keeps the room of an AddressFile for the next.
const withdrawnFile = AddressFile + ".old"

// Withdraw takes the AddressFile away. It cannot fail, since a stale one does no harm.
func Withdraw(dataDir string) {
	_ = os.Rename(filepath.Join(dataDir, AddressFile), filepath.Join(dataDir, withdrawnFile))
}

func readAddress(dataDir string) (address Address, err error) {
	text, err := os.ReadFile(filepath.Join(dataDir, AddressFile))
	if err != nil {
		return address, err
	}
	return address, json.Unmarshal(text, &address)
}

// Home is a user's state directory, or "" for a user who has none.
type Home string

// UserHome is $XDG_STATE_HOME, or else ~/.local/state.
func UserHome() Home {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return Home(dir)
	}
	if dir, err := os.UserHomeDir(); err == nil {
		return Home(filepath.Join(dir, ".local", "state"))
	}
	return ""
}

// DataDir is the default data directory, or "" if there is none.
func (h Home) DataDir() string {
	if h == "" {
		return ""
	}
	return filepath.Join(string(h), "weir")
}

// registry has a file for each running server, which names its data directory. The server holds a lock on the file,
// so the entry of one that was killed is known for what it is, whoever has its process id now.
func (h Home) registry() string { return filepath.Join(string(h), "weir-servers") }

// Register says that the server of a data directory is starting or running, until unregister or the process's end.
func (h Home) Register(dataDir string) (unregister func(), err error) {
	if h == "" {
		return nil, fault.NotFound.Errorf("neither HOME nor XDG_STATE_HOME is set")
	}
	if err := os.MkdirAll(h.registry(), 0o700); err != nil {
		return nil, err
	}
	h.running() // clears out the dead
	file, err := os.CreateTemp(h.registry(), ".new-")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(h.registry(), fmt.Sprintf("%020d-%s", time.Now().UnixNano(), rand.Text()))
	unregister = func() { _, _, _ = os.Remove(file.Name()), os.Remove(path), file.Close() }
	_, err = file.WriteString(dataDir)
	if err = errors.Join(err, syscall.Flock(int(file.Fd()), syscall.LOCK_EX)); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		unregister()
		return nil, err
	}
	return unregister, nil
}

// running lists the data directories of live servers: the default one first, and then the newest.
func (h Home) running() (dataDirs []string) {
	if h == "" {
		return nil
	}
	entries, _ := os.ReadDir(h.registry()) // no registry, no servers
	for _, entry := range slices.Backward(entries) {
		path := filepath.Join(h.registry(), entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if !isLocked(path) {
			_ = os.Remove(path)
			continue
		}
		switch dir, err := os.ReadFile(path); {
		case err != nil || slices.Contains(dataDirs, string(dir)):
		case string(dir) == h.DataDir():
			dataDirs = slices.Insert(dataDirs, 0, string(dir))
		default:
			dataDirs = append(dataDirs, string(dir))
		}
	}
	return dataDirs
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}
