package bench

import (
	"fmt"
	"strings"
)

// Figure is one measurement. It has at most one target.
type Figure struct {
	Name            string
	Value           float64
	Unit            string
	AtMost, AtLeast float64
}

// Figures are what a part measured.
type Figures []Figure

// String gives a Markdown table.
func (figures Figures) String() string {
	var table strings.Builder
	table.WriteString("| Figure | Measured | Target | |\n|---|--:|--:|---|\n")
	for _, f := range figures {
		target, verdict := f.judge()
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n", f.Name, f.format(f.Value), target, verdict)
	}
	return table.String()
}

func (f Figure) judge() (target, verdict string) {
	var met bool
	switch {
	case f.AtMost > 0:
		target, met = "≤ "+f.format(f.AtMost), f.Value <= f.AtMost
	case f.AtLeast > 0:
		target, met = "≥ "+f.format(f.AtLeast), f.Value >= f.AtLeast
	default:
		return "", ""
	}
	if met {
		return target, "met"
	}
	return target, "MISSED"
}

func (f Figure) format(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, f.Unit)
	}
	return fmt.Sprintf("%.3g %s", value, f.Unit)
}
