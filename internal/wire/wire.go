// Package wire has the pieces that the embedded stores pack their records from.
package wire

import (
	"encoding/binary"
	"errors"
	"math"
	"unsafe"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

// ErrDamaged marks bytes that no release has written.
var ErrDamaged = errors.New("stored data is damaged")

// AppendText appends text after its length.
func AppendText[T string | []byte](out []byte, text T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// AppendValue appends a value without its kind, which the caller stores.
func AppendValue(out []byte, value model.Value) []byte {
	switch value.Kind() {
	case model.KindBool:
		if value.Bool() {
			return append(out, 1)
		}
		return append(out, 0)
	case model.KindInt:
		return binary.AppendVarint(out, value.Int())
	case model.KindFloat:
		return binary.LittleEndian.AppendUint64(out, math.Float64bits(value.Float()))
	case model.KindString, model.KindJSON:
		return AppendText(out, value.String())
	default:
		return out
	}
}

// Reader takes fields off the front of a buffer. After the first damaged one
// it is empty and gives zeros, so callers check Err once, at the end.
type Reader struct {
	data    []byte
	next    int
	damaged bool
}

// NewReader reads data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Len is the number of unread bytes.
func (r *Reader) Len() int { return len(r.data) - r.next }

// Fail marks the data as damaged.
func (r *Reader) Fail() { r.next, r.damaged = len(r.data), true }

// Err is ErrDamaged if any read failed.
func (r *Reader) Err() error {
	if r.damaged {
		return ErrDamaged
	}
	return nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.next >= len(r.data) {
		r.Fail()
		return 0
	}
	r.next++
	return r.data[r.next-1]
}

// Bytes reads size bytes, which point into the buffer.
func (r *Reader) Bytes(size uint64) []byte {
	if size > uint64(r.Len()) {
		r.Fail()
		return nil
	}
	start := r.next
	r.next += int(size)
	return r.data[start:r.next]
}

// Text reads what AppendText wrote. The result points into the buffer.
func (r *Reader) Text() []byte { return r.Bytes(r.Uvarint()) }

// SharedText is Text as a string, without a copy. It is only for a buffer that never changes.
func (r *Reader) SharedText() string {
	text := r.Text()
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// UUID reads sixteen bytes.
func (r *Reader) UUID() (id uuid.UUID) {
	copy(id[:], r.Bytes(uint64(len(id))))
	return id
}

// Uint64 reads eight bytes, least significant first.
func (r *Reader) Uint64() uint64 {
	if field := r.Bytes(8); field != nil {
		return binary.LittleEndian.Uint64(field)
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	number, size := binary.Uvarint(r.data[r.next:])
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.next += size
	return number
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 { return Unzigzag(r.Uvarint()) }

// Value reads what AppendValue wrote. The result does not point into the buffer.
func (r *Reader) Value(kind model.Kind) model.Value {
	switch kind {
	case model.KindNone:
	case model.KindBool:
		return model.Bool(r.Byte() != 0)
	case model.KindInt:
		return model.Int(r.Varint())
	case model.KindFloat:
		return model.Float(math.Float64frombits(r.Uint64()))
	case model.KindString:
		return model.String(string(r.Text()))
	case model.KindJSON:
		return model.JSON(string(r.Text()))
	default:
		r.Fail()
	}
	return model.Value{}
}

// Zigzag maps numbers near zero, of either sign, to small unsigned ones.
func Zigzag(number int64) uint64 { return uint64(number<<1) ^ uint64(number>>63) }

// Unzigzag undoes Zigzag.
func Unzigzag(number uint64) int64 { return int64(number>>1) ^ -int64(number&1) }
