package payload

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// TestTheManualsExamples runs each table row of the manual that starts with a payload.
func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../docs/payloads.md")
	if err != nil {
		t.Fatal(err)
	}
	row := regexp.MustCompile("(?m)^\\| `([{\\[].*?)` \\| (?:(`.*?`) \\||None)")
	forms := map[string]Form{"Plant": FormPlant, "Gateway": FormGateway, "Attributes": FormAttributes}
	examples := 0
	for section := range strings.SplitSeq(string(manual), "\n## ") {
		form, ok := forms[strings.Fields(section)[0]]
		if !ok {
			form = FormTelemetry
		}
		for _, cells := range row.FindAllStringSubmatch(section, -1) {
			examples++
			if got := asInTheManual(mustParse(t, form, cells[1], defaults())); got != cells[2] {
				t.Errorf("%s gives %s; the manual says %s", cells[1], got, cells[2])
			}
		}
	}
	if examples == 0 {
		t.Error("found no examples")
	}
}

func asInTheManual(result Result) string {
	var texts []string
	for _, r := range result.Readings {
		value, _ := r.Value.MarshalJSON()
		text := r.Key + " = " + string(value)
		if r.Time < arrived {
			text += time.Unix(0, r.Time).UTC().Format(" at 15:04:05.999999999")
		}
		texts = append(texts, "`"+text+"`")
	}
	return strings.Join(texts, ", ")
}
