package bench_test

import (
	"testing"

	"github.com/millrace/millrace/internal/bench"
)

func TestFiguresAreJudgedByTheirTargets(t *testing.T) {
	got := bench.Figures{
		{Name: "first", Value: 1234.5678, Unit: "ms"},
		{Name: "quick", Value: 0.25, Unit: "ms", AtMost: 5},
		{Name: "slow", Value: 5.126, Unit: "ms", AtMost: 5},
		{Name: "ratio", Value: 0.9, Unit: "×", AtLeast: 1},
	}.String()
	const want = `| Figure | Measured | Target | |
|---|--:|--:|---|
| first | 1235 ms |  |  |
| quick | 0.25 ms | ≤ 5 ms | met |
| slow | 5.13 ms | ≤ 5 ms | MISSED |
| ratio | 0.9 × | ≥ 1 × | MISSED |
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
