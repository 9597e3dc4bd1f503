package payload

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

var (
	errNull      = errors.New("is null")
	errNotFinite = errors.New("is not a finite number")
)

// wordValue gives the meaning of an unquoted word.
func wordValue(word string) (model.Value, error) {
	if number, ok := parseNumber(word); ok {
		if number.Kind() == model.KindNone {
			return number, errNotFinite
		}
		return number, nil
	}
	switch {
	case isKeyword(word, "true"):
		return model.Bool(true), nil
	case isKeyword(word, "false"):
		return model.Bool(false), nil
	case isNullWord(word):
		return model.Value{}, errNull
	}
	unsigned := strings.TrimLeft(word, "+-")
	if isKeyword(unsigned, "nan") || isKeyword(unsigned, "inf") || isKeyword(unsigned, "infinity") {
		return model.Value{}, errNotFinite
	}
	return model.String(word), nil
}

// quotedValue casts a text to a number if printing that gives the text back.
func quotedValue(text string) (value model.Value, cast bool) {
	number, _ := parseNumber(text)
	switch number.Kind() {
	case model.KindInt:
		cast = text != "-0"
	case model.KindFloat:
		cast = isShortDecimal(text, number.Float()) || number.String() == text
	}
	if !cast {
		return model.String(text), false
	}
	return number, true
}

// isShortDecimal spares the usual quoted readings the cost of printing them.
func isShortDecimal(text string, number float64) bool {
	return len(text) <= exactDigits && math.Abs(number) >= 1e-3 && !strings.ContainsAny(text, "eE") &&
		(!strings.HasSuffix(text, "0") || strings.HasSuffix(text, ".0"))
}

// exactDigits is how many decimal digits a double always holds exactly.
const exactDigits = 15

// parseNumber reads text if it is a number by JSON's grammar. An integer past
// int64 comes back as a string, and a double that overflows as the zero Value.
func parseNumber(text string) (number model.Value, ok bool) {
	unsigned, negative := strings.CutPrefix(text, "-")
	mantissa, whole := leadingDigits(unsigned, 0)
	if whole == 0 || whole > 1 && unsigned[0] == '0' {
		return number, false
	}
	rest, decimals := unsigned[whole:], 0
	if strings.HasPrefix(rest, ".") {
		if mantissa, decimals = leadingDigits(rest[1:], mantissa); decimals == 0 {
			return number, false
		}
		rest = rest[1+decimals:]
	}
	switch {
	case rest != "" && !isExponent(rest):
		return number, false
	case rest != "" || whole+decimals > exactDigits:
		return parseLongNumber(text, rest == "" && decimals == 0), true
	}
	sign := int64(1)
	if negative {
		sign = -1
	}
	if decimals == 0 {
		return model.Int(sign * mantissa), true
	}
	// Both operands are exact, so the quotient is correctly rounded.
	return model.Float(float64(sign) * float64(mantissa) / math.Pow10(decimals)), true
}

func parseLongNumber(text string, integer bool) model.Value {
	if integer {
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			return model.Int(number)
		}
		return model.String(text)
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return model.Float(number)
	}
	return model.Value{}
}

// leadingDigits appends the digits that text starts with to number, which may overflow.
func leadingDigits(text string, number int64) (sum int64, count int) {
	for ; count < len(text) && text[count]-'0' <= 9; count++ {
		number = number*10 + int64(text[count]-'0')
	}
	return number, count
}

func isExponent(text string) bool {
	if len(text) < 2 || text[0] != 'e' && text[0] != 'E' {
		return false
	}
	if text = text[1:]; text[0] == '+' || text[0] == '-' {
		text = text[1:]
	}
	_, count := leadingDigits(text, 0)
	return count > 0 && count == len(text)
}
