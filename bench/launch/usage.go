package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what Linux says that a process has used.
type Usage struct {
	CPU          time.Duration // user and system
	Resident     int64         // bytes
	PeakResident int64
}

// Usage reads the process's use so far.
func (p *Process) Usage() (Usage, error) { return UsageOf(p.command.Process.Pid) }

// ResetPeak makes PeakResident start again from what is resident now.
func (p *Process) ResetPeak() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.command.Process.Pid), []byte("5"), 0)
}

// UsageOf reads the use of any process.
func UsageOf(pid int) (Usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	// The fields are counted from after the command's name, which may hold spaces.
	const userField, systemField, tick = 11, 12, 10 * time.Millisecond
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, _ := strconv.ParseInt(fields[userField], 10, 64)
	system, _ := strconv.ParseInt(fields[systemField], 10, 64)
	usage := Usage{CPU: time.Duration(user+system) * tick}
	for label, bytes := range map[string]*int64{"VmRSS:": &usage.Resident, "VmHWM:": &usage.PeakResident} {
		_, rest, _ := strings.Cut(string(status), label)
		if _, err := fmt.Sscan(rest, bytes); err != nil {
			return Usage{}, fmt.Errorf("process %d has no %s %w", pid, label, err)
		}
		*bytes <<= 10
	}
	return usage, nil
}
