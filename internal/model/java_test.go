package model

import (
	"math"
	"testing"
)

func TestDoublesPrintAsInJava(t *testing.T) {
	for want, number := range map[string]float64{
		"21.0": 21, "0.0": 0, "-0.0": math.Copysign(0, -1), "0.001": 0.001, "9999999.5": 9999999.5,
		"1.0E7": 1e7, "1.0E-4": 1e-4, "-1.25E-9": -1.25e-9, "1.7976931348623157E308": math.MaxFloat64,
	} {
		if got := Float(number).JavaString(); got != want {
			t.Errorf("%v is printed as %s; want %s", number, got, want)
		}
	}
}
