package sheet

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/millrace/millrace/internal/model"
)

// phoneDigits is the length from which +4930123 is a telephone number.
const phoneDigits = 7

// parseNumber reads a number with the given decimal mark. It gives the zero Value
// for anything else, and for digits that a number would not keep, such as 01067.
func parseNumber(cell string, decimal byte) model.Value {
	var buffer [32]byte
	plain, unsigned := cutSign(buffer[:0], cell)
	whole := countDigits(unsigned)
	if whole > 1 && unsigned[0] == '0' || whole == len(cell)-1 && whole >= phoneDigits && cell[0] == '+' {
		return model.Value{}
	}
	plain, rest := append(plain, unsigned[:whole]...), unsigned[whole:]
	if whole > 0 && whole <= 3 && unsigned[0] != '0' {
		plain, rest = appendThousands(plain, rest, decimal)
	}
	if rest == "" {
		if integer, err := strconv.ParseInt(string(plain), 10, 64); err == nil {
			return model.Int(integer)
		}
		return model.Value{}
	}
	if rest[0] == decimal {
		rest, plain = rest[1:], append(plain, '.')
		if countDigits(rest) == 0 || strings.Trim(rest, "0123456789eE+-") != "" {
			return model.Value{}
		}
	} else if whole == 0 || !isSignedExponent(rest) {
		return model.Value{}
	}
	if number, err := strconv.ParseFloat(string(append(plain, rest...)), 64); err == nil {
		return model.Float(number)
	}
	return model.Value{}
}

func cutSign(plain []byte, cell string) (_ []byte, unsigned string) {
	switch sign, size := utf8.DecodeRuneInString(cell); sign {
	case '-', '−':
		return append(plain, '-'), cell[size:]
	case '+':
		return plain, cell[size:]
	}
	return plain, cell
}

// appendThousands takes groups of three digits that each follow the same mark.
func appendThousands(plain []byte, rest string, decimal byte) ([]byte, string) {
	mark, size := utf8.DecodeRuneInString(rest)
	if mark == rune(decimal) || !strings.ContainsRune(".,'’\u00a0\u202f", mark) {
		return plain, rest
	}
	for prefix := rest[:size]; strings.HasPrefix(rest, prefix) && countDigits(rest[size:]) == 3; rest = rest[size+3:] {
		plain = append(plain, rest[size:size+3]...)
	}
	return plain, rest
}

// isSignedExponent asks for the sign, so that a serial number such as 12E3 stays text.
func isSignedExponent(text string) bool {
	return len(text) > 2 && text[0]|0x20 == 'e' && (text[1] == '+' || text[1] == '-') && countDigits(text[2:]) == len(text)-2
}

func countDigits(text string) (count int) {
	for count < len(text) && text[count]-'0' <= 9 {
		count++
	}
	return count
}

// readBothWays gives what a cell is worth with a decimal point, and with a decimal comma.
func readBothWays(cell string) (withPoint, withComma model.Value) {
	if first, _ := utf8.DecodeRuneInString(cell); first >= '＋' && first <= '９' {
		cell = width.Fold.String(cell) // as East Asian keyboards type digits
	}
	withPoint = parseNumber(cell, '.')
	if !strings.ContainsAny(cell, ".,") {
		return withPoint, withPoint
	}
	if withComma = parseNumber(cell, ','); withComma.Kind() == model.KindInt && isAddress(cell) {
		withComma = model.Value{}
	}
	return withPoint, withComma
}

// isAddress tells 192.168.100.200 from a number with points between thousands.
func isAddress(cell string) bool {
	if strings.Count(cell, ".") != 3 {
		return false
	}
	_, err := netip.ParseAddr(cell)
	return err == nil
}

func decimalShownBy(cell string) habits {
	switch withPoint, withComma := readBothWays(cell); {
	case isSet(withPoint) == isSet(withComma):
		return 0
	case isSet(withPoint):
		return decimalPoint
	default:
		return decimalComma
	}
}

func isSet(value model.Value) bool { return value.Kind() != model.KindNone }
