package model

import (
	"math"
	"strconv"
	"strings"
)

// JavaString gives the value as ThingsBoard writes it in text, with a double as in Java: 21.0, 1.0E7, 1.0E-4.
func (v Value) JavaString() string {
	if size := math.Abs(v.Float()); v.kind != KindFloat || size == 0 || 1e-3 <= size && size < 1e7 {
		return v.String()
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(v.Float(), 'E', -1, 64), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	power, _ := strconv.Atoi(exponent) // to drop its plus sign and leading zero
	return digits + "E" + strconv.Itoa(power)
}
