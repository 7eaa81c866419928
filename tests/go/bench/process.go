package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	mebibyte = 1 << 20
	// The unit of /proc/PID/stat on every Linux.
	tick = 10 * time.Millisecond
)

func procFields(pid int, file string) ([]string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:])), err
}

// resident returns a process's resident memory in MiB.
func (b *bench) resident(process string) (float64, error) {
	pid, err := b.Pid(process)
	if err != nil {
		return 0, err
	}
	return resident(pid)
}

func resident(pid int) (float64, error) {
	fields, err := procFields(pid, "statm")
	if err != nil {
		return 0, err
	}
	pages, err := strconv.ParseFloat(fields[1], 64)
	return pages * float64(os.Getpagesize()) / mebibyte, err
}

// cpuDuring returns the user and system time that a process spends while work runs.
func (b *bench) cpuDuring(process string, work func() error) (time.Duration, error) {
	pid, err := b.Pid(process)
	if err != nil {
		return 0, err
	}
	return cpuDuring(pid, work)
}

func cpuDuring(pid int, work func() error) (time.Duration, error) {
	used := func() (time.Duration, error) {
		fields, err := procFields(pid, "stat")
		if err != nil {
			return 0, err
		}
		var user, system time.Duration
		_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
		return (user + system) * tick, err
	}
	before, err := used()
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	after, err := used()
	return after - before, err
}
