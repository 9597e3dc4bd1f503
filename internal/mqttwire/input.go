// Package mqttwire reads MQTT packets from a stream without allocating, for
// the listener and for the client of outside brokers.
package mqttwire

import (
	"encoding/binary"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// An idle connection holds the smallest buffer, and a busy one grows to
	// what it needs. Only a single packet can ask for more than maxReadAhead.
	minReadAhead = 512
	maxReadAhead = 32 << 10
	// shrinkAfter is how many times in a row a buffer must be mostly unused before it is given up.
	shrinkAfter = 4

	maxVarintBytes = 4
)

// Input buffers a socket. The slices it returns are valid until its next call.
type Input struct {
	read       func([]byte) (int, error)
	buffer     []byte
	start, end int
	underused  int
}

// NewInput reads through a function such as a socket's Read.
func NewInput(read func([]byte) (int, error)) *Input { return &Input{read: read} }

// Buffered gives the bytes that have arrived and are unread.
func (in *Input) Buffered() []byte { return in.buffer[in.start:in.end] }

// Shrink gives up a buffer that has grown, if nothing in it is unread.
func (in *Input) Shrink() {
	if in.start == in.end && len(in.buffer) > minReadAhead {
		*in = Input{read: in.read}
	}
}

// Await waits until there is something to read.
func (in *Input) Await() error {
	_, err := in.peek(1)
	return err
}

// peek returns the next n bytes and leaves them unread.
func (in *Input) peek(n int) ([]byte, error) {
	for in.end-in.start < n {
		if err := in.fill(n); err != nil {
			return nil, err
		}
	}
	return in.buffer[in.start : in.start+n], nil
}

// Take reads the next n bytes.
func (in *Input) Take(n int) ([]byte, error) {
	data, err := in.peek(n)
	in.start += len(data)
	return data, err
}

// Skip drops the next n bytes without holding them.
func (in *Input) Skip(n int) error {
	for n > in.end-in.start {
		n -= in.end - in.start
		in.start = in.end
		if err := in.fill(1); err != nil {
			return err
		}
	}
	in.start += n
	return nil
}

// peekVarint decodes the variable byte integer at an offset, and gives the offset of its end.
func (in *Input) peekVarint(offset int) (value, end int, err error) {
	for end = offset + 1; end <= offset+maxVarintBytes; end++ {
		data, err := in.peek(end)
		if err != nil {
			return 0, 0, err
		}
		if number, n := binary.Uvarint(data[offset:]); n > 0 {
			return int(number), end, nil
		}
	}
	return 0, 0, packets.ErrMalformedVariableByteInteger
}

// fill reads once, on the way to holding wanted bytes.
func (in *Input) fill(wanted int) error {
	unread := in.Buffered()
	if size := in.nextSize(wanted); size != len(in.buffer) {
		in.buffer = make([]byte, size)
	} else if in.start == 0 {
		return in.readMore()
	}
	in.start, in.end = 0, copy(in.buffer, unread)
	return in.readMore()
}

func (in *Input) readMore() error {
	n, err := in.read(in.buffer[in.end:])
	if in.end += n; n > 0 {
		return nil // an error that came with data comes again
	}
	return err
}

// nextSize follows the bytes that really arrive, so a header alone cannot claim memory.
func (in *Input) nextSize(wanted int) int {
	size, limit := len(in.buffer), max(wanted, maxReadAhead)
	switch {
	case size > limit:
		return limit
	case in.end == size:
		in.underused = 0
		return min(max(2*size, minReadAhead), limit)
	case max(in.end, wanted) > size/8:
		in.underused = 0
	case in.underused < shrinkAfter:
		in.underused++
	default:
		in.underused = 0
		return max(size/8, minReadAhead)
	}
	return size
}
