package payload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

const threeValues = `{"temperature":21.5,"humidity":40,"seq":123456}`

// joined repeats a pattern with %d in it, with commas between.
func joined(pattern string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(pattern, i)
	}
	return strings.Join(items, ",")
}

func fibre(points int) string {
	return `{"deviceCode":"FO-7","data":[` + joined(`{"point":"%d","temperature":38.25}`, points) + `]}`
}

var workloads = []struct {
	name      string
	form      Form
	payload   string
	maxAllocs float64
}{
	{"three values", FormTelemetry, threeValues, 0},
	{"timed", FormTelemetry, `{"ts":1780000000000,"values":` + threeValues + `}`, 0},
	{"quoted", FormTelemetry, `{"temperature":"21.5","humidity":"40","mode":"auto"}`, 0},
	{"nested", FormTelemetry, `{"position":{"x":1.5,"tags":["a",null]}}`, 0},
	{"gateway", FormGateway, `{"meter-1":[` + threeValues + `]}`, 0},
	{"plant", FormPlant, `{"deviceCode":"AM-2","ts":1780000000000,"data":` + threeValues + `}`, 0},
	{"fibre of 10000", FormPlant, fibre(10_000), 40},
	{"numbered 10000", FormPlant, `{"deviceCode":"FO-7","data":[` + joined(`{"t":%d}`, 10_000) + `]}`, 40},
	{"50000 keys", FormTelemetry, "{" + joined(`"k%d":1`, 50_000) + "}", 0},
}

// repeatable gives a function that parses the payload as a lane would, again and again.
func repeatable(tb testing.TB, form Form, payload string) func() {
	var parser Parser
	var readings []model.Reading
	options := defaults()
	return func() {
		result, err := parser.Parse(readings[:0], form, payload, options)
		if err != nil {
			tb.Fatal(err)
		}
		readings = result.Readings
	}
}

func TestUsualReportsDoNotAllocatePerKey(t *testing.T) {
	for _, w := range workloads {
		if got := testing.AllocsPerRun(3, repeatable(t, w.form, w.payload)); got > w.maxAllocs {
			t.Errorf("%s: %v allocations, want at most %v", w.name, got, w.maxAllocs)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			parse := repeatable(b, w.form, w.payload)
			b.SetBytes(int64(len(w.payload)))
			b.ReportAllocs()
			for b.Loop() {
				parse()
			}
		})
	}
}

func BenchmarkSplit(b *testing.B) {
	for name, message := range map[string]struct {
		form    Form
		payload string
	}{
		"fibre":          {FormPlant, fibre(10_000)},
		"gateway of 1":   {FormGateway, `{"meter-1":[` + threeValues + `]}`},
		"gateway of 100": {FormGateway, "{" + joined(`"meter-%d":[`+threeValues+`]`, 100) + "}"},
	} {
		b.Run(name, func(b *testing.B) {
			var parts []Part
			b.ReportAllocs()
			for b.Loop() {
				parts = Split(parts[:0], message.form, message.payload, model.DefaultLimits)
			}
		})
	}
}
