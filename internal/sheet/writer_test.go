package sheet

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

func checkRoundTrip(t *testing.T, value model.Value) {
	t.Helper()
	for _, decimalComma := range []bool{false, true} {
		var file bytes.Buffer
		w, err := NewWriter(&file, decimalComma, "name", "=value")
		w.Text("x")
		w.Value(value)
		if err := errors.Join(err, w.EndRow(), w.Flush()); err != nil {
			t.Fatal(err)
		}
		written := file.String()
		table, err := Open(&file, Options{}, Names{"=value"})
		if err != nil {
			t.Fatalf("%q: %v", written, err)
		}
		row, err := table.Next()
		got, valueErr := row.Value(1)
		if err := errors.Join(err, row.Fault, valueErr); err != nil || got != value {
			t.Fatalf("%#v was written as %q and came back as %#v, %v", value, written, got, err)
		}
	}
}

func TestWhatIsWrittenIsReadAgain(t *testing.T) {
	for _, value := range []model.Value{{}, model.Bool(true), model.Int(math.MinInt64), model.Float(1.234), model.Float(21), model.Float(1e21), model.JSON(`{"a":[1,"b;c"]}`)} {
		checkRoundTrip(t, value)
	}
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"'", `"`, " ", "\r", "\n", "\x00", "\t", "\\", ",", ";", ".", "0", "1", "234", "e", "-", "=", "true", "NaN", "[", "]", "ü", "２", "．", "\u00a0", "\xff"}
	for range 1000 {
		var text strings.Builder
		for range random.IntN(5) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		checkRoundTrip(t, model.String(text.String()))
		checkRoundTrip(t, model.Float(random.NormFloat64()*math.Pow10(random.IntN(60)-30)))
		checkRoundTrip(t, model.Float(float64(random.IntN(2e6)-1e6)/1000))
	}
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for _, text := range []string{"=1+1", "+x", "-x", "@SUM(A1)", "＝1", "01067", "12345678901234567890", "12E3", "1-2", "3/4", "8:00 PM", "MARCH1", "50%", "TRUE"} {
		if got := guard(text); got != "'"+text {
			t.Errorf("%q is written as %q", text, got)
		}
	}
	for _, text := range []string{"Pump 1", "2ABCDEFGH234", "3rd floor", "May", "'t Hooft", "a=b"} {
		if got := guard(text); got != text {
			t.Errorf("%q is written as %q", text, got)
		}
	}
	if got := guard("\t=1"); got != `'"\t=1"` {
		t.Errorf("a formula behind a tab is written as %q", got)
	}
}
