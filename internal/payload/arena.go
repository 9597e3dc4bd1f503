package payload

import (
	"strconv"
	"strings"
)

// arena makes many short strings with few allocations. Its memory is never
// reused, so they stay valid for as long as anyone holds them.
type arena struct{ chunk *strings.Builder }

const arenaChunkBytes = 16 << 10

// dotted gives key.point.
func (a *arena) dotted(key, point string) string {
	start := a.reserve(len(key) + 1 + len(point))
	a.chunk.WriteString(key)
	a.chunk.WriteByte('.')
	a.chunk.WriteString(point)
	return a.chunk.String()[start:]
}

// number gives n in decimal.
func (a *arena) number(n int) string {
	digits := strconv.AppendInt(make([]byte, 0, 20), int64(n), 10)
	start := a.reserve(len(digits))
	a.chunk.Write(digits)
	return a.chunk.String()[start:]
}

// reserve makes room and says where in the chunk it starts.
func (a *arena) reserve(size int) int {
	if a.chunk == nil || a.chunk.Cap()-a.chunk.Len() < size {
		a.chunk = new(strings.Builder)
		a.chunk.Grow(max(size, arenaChunkBytes))
	}
	return a.chunk.Len()
}
