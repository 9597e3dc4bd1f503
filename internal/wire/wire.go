// Package wire has the pieces that packed binary records are made of.
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/google/uuid"
)

// ErrDamaged means that a record ends in the middle of a field.
var ErrDamaged = errors.New("damaged record")

// AppendString appends text after its length.
func AppendString(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// Reader takes fields off the front of a record. The strings it gives point
// into the record. After a failure it gives zeros, so Err needs checking only once.
type Reader struct {
	rest string
	err  error
}

// NewReader starts at the record's first byte.
func NewReader(record string) Reader { return Reader{rest: record} }

// Err is ErrDamaged if any field could not be read.
func (r *Reader) Err() error { return r.err }

// More tells whether bytes are left.
func (r *Reader) More() bool { return r.rest != "" }

func (r *Reader) take(size uint64) string {
	if size > uint64(len(r.rest)) {
		r.rest, r.err = "", ErrDamaged
		return ""
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if taken := r.take(1); taken != "" {
		return taken[0]
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() (value uint64) {
	for shift := 0; shift < 64; shift += 7 {
		next := r.Byte()
		value |= uint64(next&0x7f) << shift
		if next < 0x80 {
			return value
		}
	}
	r.rest, r.err = "", ErrDamaged
	return 0
}

// Text reads what AppendString wrote.
func (r *Reader) Text() string { return r.take(r.Uvarint()) }

// UUID reads 16 bytes.
func (r *Reader) UUID() (id uuid.UUID) {
	copy(id[:], r.take(uint64(len(id))))
	return id
}
