package model

// Limits bound what one report or device may cost.
type Limits struct {
	ReportBytes   int
	Nesting       int
	KeyBytes      int
	KeysPerDevice int
}

// DefaultLimits hold unless the operator sets others.
var DefaultLimits = Limits{ReportBytes: 1 << 20, Nesting: 32, KeyBytes: 255, KeysPerDevice: 50_000}
