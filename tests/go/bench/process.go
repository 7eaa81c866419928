package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

const mebibyte = 1 << 20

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

func resident(pid int) (float64, error) { return statm(pid, 1) }

// mapped returns the part of the resident memory that is pages of files, such as the binary.
func (b *bench) mapped(process string) (float64, error) {
	pid, err := b.Pid(process)
	if err != nil {
		return 0, err
	}
	return statm(pid, 2)
}

func statm(pid, field int) (float64, error) {
	fields, err := procFields(pid, "statm")
	if err != nil {
		return 0, err
	}
	pages, err := strconv.ParseFloat(fields[field], 64)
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
		// This is clock_getcpuclockid(3). /proc counts in steps of 10 ms, which is more than some events take.
		clock := ^pid<<3 | 2
		var spent syscall.Timespec
		if _, _, failure := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&spent)), 0); failure != 0 {
			return 0, fmt.Errorf("the CPU time of process %d: %w", pid, failure)
		}
		return time.Duration(spent.Nano()), nil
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
