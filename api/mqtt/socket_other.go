//go:build !unix

package mqtt

import "math"

// maxSockets is unbounded where sockets do not compete with files for descriptors.
func maxSockets() int { return math.MaxInt32 }

// writeNow leaves everything to the ordinary write, as sockets here have no write that never waits.
func writeNow(uintptr, []byte) int { return 0 }
