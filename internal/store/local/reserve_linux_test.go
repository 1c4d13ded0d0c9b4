package local

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"weir/internal/store"
)

// TestFullRealDisk runs itself again in a mount namespace of its own, where it can make a small tmpfs.
func TestFullRealDisk(t *testing.T) {
	const mountPoint = "WEIR_TEST_MOUNT_POINT"
	if dir := os.Getenv(mountPoint); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
			t.Skipf("cannot mount a tmpfs: %v", err)
		}
		h := hog{t, func() store.FS { return store.OS }, dir + "/hog"}
		fullDiskStory(t, h, dir+"/data", Options{}, func(stores store.Stores) { check(t, stores.Close()) })
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFullRealDisk$", "-test.v")
	child.Env = append(os.Environ(), mountPoint+"="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Fatalf("%s", output)
	}
	if err != nil || bytes.Contains(output, []byte("--- SKIP")) {
		t.Skipf("this machine gives no private mount namespace: %v %s", err, output)
	}
}

func TestACopiedReserveHoldsRoomAgain(t *testing.T) {
	dir, options := t.TempDir(), SmallOptions()
	path := dir + "/reserve"
	room := func() int64 {
		check(t, mustOpen(t, store.OS, dir, options).Close())
		var stat syscall.Stat_t
		check(t, syscall.Stat(path, &stat))
		return stat.Blocks * 512
	}
	if room() < options.Reserve {
		t.Skip("this file system sets no room aside")
	}
	check(t, errors.Join(os.Truncate(path, 0), os.Truncate(path, options.Reserve))) // a hole, as cp leaves it
	if held := room(); held < options.Reserve {
		t.Fatalf("the reserve holds %d bytes", held)
	}
}
