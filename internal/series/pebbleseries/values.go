package pebbleseries

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/wire"
)

// Each value of a column begins with one of these tokens, as a uvarint.
const (
	tokenRepeat  = iota // the value before, again
	tokenPlain          // a kind, then the value in wire form
	tokenDecimal        // a scale, then the digits of digits / 10^scale
	tokenXOR            // the bytes in which a double differs from the one before
	// From here up: the zigzag difference from the integer or the digits before.
	tokenDelta = 8
)

// powersOfTen are exact, so dividing by one rounds the same on every machine.
var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// valueCoder is what the encoder and the decoder of a column both know after each value.
type valueCoder struct {
	previous model.Value
	// digits is the last integer, or the last decimal times 10^scale.
	digits int64
	scale  byte
}

func (c *valueCoder) append(out []byte, value model.Value) []byte {
	previous := c.previous
	c.previous = value
	switch kind := value.Kind(); {
	case kind == model.KindInt && previous.Kind() == kind && nearby(c.digits, value.Int()):
		return c.appendDelta(out, value.Int())
	case value == previous:
		return append(out, tokenRepeat)
	case kind == model.KindFloat:
		return c.appendFloat(out, value.Float(), previous)
	case kind == model.KindInt:
		c.digits = value.Int()
	}
	return wire.AppendValue(append(out, tokenPlain, byte(value.Kind())), value)
}

func (c *valueCoder) appendFloat(out []byte, number float64, previous model.Value) []byte {
	if digits, ok := decimal(number, c.scale); ok && previous.Kind() == model.KindFloat && nearby(c.digits, digits) {
		return c.appendDelta(out, digits)
	}
	for scale := range byte(len(powersOfTen)) {
		if digits, ok := decimal(number, scale); ok {
			c.digits, c.scale = digits, scale
			return binary.AppendVarint(append(out, tokenDecimal, scale), digits)
		}
	}
	changed := math.Float64bits(number) ^ math.Float64bits(previous.Float())
	low := bits.TrailingZeros64(changed) / 8 % 8
	changed >>= 8 * low
	size := (bits.Len64(changed) + 7) / 8
	out = binary.LittleEndian.AppendUint64(append(out, tokenXOR, byte(low<<4|size)), changed)
	return out[:len(out)-8+size]
}

func (c *valueCoder) appendDelta(out []byte, digits int64) []byte {
	delta := digits - c.digits
	c.digits = digits
	return binary.AppendUvarint(out, tokenDelta+wire.Zigzag(delta))
}

// nearby tells whether the difference, which may wrap around, fits a token.
func nearby(from, to int64) bool { return wire.Zigzag(to-from) < 1<<56 }

// decimal gives the digits from which fromDecimal makes exactly number again.
func decimal(number float64, scale byte) (int64, bool) {
	scaled := math.RoundToEven(number * powersOfTen[scale])
	if math.Abs(scaled) < 1<<53 {
		digits := int64(scaled)
		return digits, math.Float64bits(fromDecimal(digits, scale)) == math.Float64bits(number)
	}
	return 0, false
}

func fromDecimal(digits int64, scale byte) float64 { return float64(digits) / powersOfTen[scale] }

func (c *valueCoder) read(in *wire.Reader) model.Value {
	switch token := in.Uvarint(); {
	case token >= tokenDelta:
		c.digits += wire.Unzigzag(token - tokenDelta)
		if c.previous.Kind() == model.KindInt {
			c.previous = model.Int(c.digits)
		} else {
			c.previous = model.Float(fromDecimal(c.digits, c.scale))
		}
	case token == tokenRepeat:
	case token == tokenPlain:
		if c.previous = in.Value(model.Kind(in.Byte())); c.previous.Kind() == model.KindInt {
			c.digits = c.previous.Int()
		}
	case token == tokenDecimal:
		if c.scale = in.Byte(); int(c.scale) >= len(powersOfTen) {
			c.scale = 0
			in.Fail()
		}
		c.digits = in.Varint()
		c.previous = model.Float(fromDecimal(c.digits, c.scale))
	case token == tokenXOR:
		var changed [8]byte
		layout := in.Byte()
		copy(changed[layout>>4%8:], in.Bytes(uint64(layout&15)))
		c.previous = model.Float(math.Float64frombits(math.Float64bits(c.previous.Float()) ^ binary.LittleEndian.Uint64(changed[:])))
	default:
		in.Fail()
	}
	return c.previous
}
