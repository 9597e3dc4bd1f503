//go:build unix

package mqtt

import (
	"math"
	"syscall"
)

// maxSockets leaves a quarter of the file descriptors to the stores, which cannot do without.
func maxSockets() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur/4*3, math.MaxInt32))
}

// writeNow writes what the kernel takes without waiting. A failure shows in the ordinary write of the rest.
func writeNow(fd uintptr, data []byte) int {
	n, _ := syscall.Write(int(fd), data)
	return max(n, 0)
}
