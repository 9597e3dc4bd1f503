package action

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/report"
)

func factsWith(note string) *facts {
	alarm := model.Alarm{ID: uuid.Max, Type: "Overheat", Severity: "MAJOR", EndTs: 2000}
	return &facts{model.AlarmEvent{Change: model.AlarmRaised, Alarm: alarm}, Cause{
		Trace: report.TraceID{Arrived: 7}, Device: &model.Device{Name: "kiln-02"},
		Readings: []model.Reading{
			{Key: "note", Value: model.String(note)},
			{Key: "°C.12", Time: 1000e6, Value: model.Float(79.5)},
			{Key: "°C.12", Time: 2000e6, Value: model.Float(80.1)},
			{Key: "°C.12", Time: 3000e6, Value: model.Float(77)},
			{Key: "rpm", Time: 5000e6, Value: model.Int(1450)},
			{Key: "rpm", Time: 4000e6, Value: model.Int(900)},
		},
	}}
}

func render(text string, within syntax, note string) (string, error) {
	parsed, err := parseTemplate(text, within)
	if err != nil {
		return "", err
	}
	return parsed.render(factsWith(note))
}

func TestFrames(t *testing.T) {
	for _, test := range []struct{ text, note, want, wantErr string }{
		{text: "ON ${deviceName} ${alarmType} ${severity}\r\n", want: "ON kiln-02 Overheat MAJOR\r\n"},
		{text: "${alarmId}/${traceId}", want: uuid.Max.String() + "/" + report.TraceID{Arrived: 7}.String()},
		{text: "$${value.°C.12},${value.rpm}", want: "$80.1,1450"},
		{text: "${value.note}", note: "${severity}", want: "${severity}"},
		{text: "${value.note}\n", note: "a;b", want: "a;b\n"},
		{text: "SAY ${value.note}\r\n", note: "hi\r\nOFF", wantErr: "${value.note} holds a control character"},
		{text: "SAY ${value.note}\x03", note: "\x85", wantErr: "control character"},
		{text: "SAY ${value.note};", note: "hi;OFF", wantErr: "holds ';'"},
		{text: "${value.note}", note: strings.Repeat("x", 1025), wantErr: "longer than 1024"},
		{text: "${value.bar}", wantErr: "${value.bar} is not in the report"},
		{text: "${device}", wantErr: "unknown placeholder ${device}: use alarmId, alarmType, deviceName"},
		{text: "${value.}", wantErr: "unknown placeholder"},
		{text: "${severity", wantErr: "no } to close"},
		{text: "${value.a ${severity}", wantErr: "no } to close"},
	} {
		got, err := render(test.text, frameSyntax(test.text), test.note)
		if got != test.want || err != nil && (test.wantErr == "" || !strings.Contains(err.Error(), test.wantErr)) {
			t.Errorf("%q gives %q, %v; want %q, %s", test.text, got, err, test.want, test.wantErr)
		}
	}
}

func TestParams(t *testing.T) {
	got, err := render(`{"z":9007199254740993,"a":["${value.\u00b0C.12}","${value.note}"]}`, jsonSyntax, `","stop":"\`)
	if want := `{"z":9007199254740993,"a":["80.1","\",\"stop\":\"\\"]}`; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if _, err := parseTemplate(`{"a":"${value.note"}`, jsonSyntax); err == nil {
		t.Error("a placeholder ran past the end of its string")
	}
}

func FuzzValueStaysInItsPlace(f *testing.F) {
	f.Add(`{"a":["x${value.note}",1],"b":"${severity}"}`, "\"}\r\n\\")
	f.Add(`"\\${value.note}"`, "\xff")
	f.Fuzz(func(t *testing.T, text, note string) {
		frame, err := render(text, frameSyntax(text), note)
		if err == nil && strings.Count(frame, "\n") > strings.Count(text, "\n") {
			t.Errorf("%q gives the frame %q", text, frame)
		}
		params, err := render(text, jsonSyntax, note)
		if err == nil && json.Valid([]byte(text)) && tokens(params) != tokens(text) {
			t.Errorf("%s gives the params %s", text, params)
		}
	})
}

func tokens(text string) (count int) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for ; ; count++ {
		if _, err := decoder.Token(); err != nil {
			return count
		}
	}
}
