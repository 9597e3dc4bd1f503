package influxseries

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

func profileWith(settings model.InfluxSettings) *model.Profile {
	return &model.Profile{Name: "fibre", Pipeline: model.PipelineSettings{Influx: &settings}}
}

func mappedRow(settings model.InfluxSettings) series.Row {
	return series.Row{Entity: uuid.New(), Name: "Belt 1", Profile: profileWith(settings), Readings: []model.Reading{
		{Key: "t.1", Time: 5, Value: model.Int(20)}, {Key: "t.2", Time: 5, Value: model.Float(21.5)},
		{Key: "on", Time: 5, Value: model.Bool(true)}, {Key: "time", Time: 5, Value: model.String("noon")},
	}}
}

func TestMappedLines(t *testing.T) {
	type (
		tags   = map[string]string
		fields = map[string]model.InfluxField
	)
	for _, c := range []struct {
		settings      model.InfluxSettings
		want, refusal string
	}{
		{model.InfluxSettings{Measurement: "old belts"}, "old\\ belts t.1=20,t.2=21.5,on=true 5\n", ""},
		{
			model.InfluxSettings{Measurement: "m", Tags: tags{"on": "${device}", "l": "${label}", "p": "${profile}", "site": "a,b"}},
			"m,on=Belt\\ 1,p=fibre,site=a\\,b t.1=20,t.2=21.5 5\n", "",
		},
		{
			model.InfluxSettings{Measurement: "m", Tags: tags{"at": "${point}"}, Fields: fields{"t.*": {}, "on": {Name: "run", Type: "integer"}}},
			"m,at=1 t=20 5\nm,at=2 t=21.5 5\nm run=1i 5\n", "",
		},
		{
			model.InfluxSettings{Measurement: "m", Fields: fields{"t.*": {Name: "c", Type: "integer"}, "on": {Type: "string"}}},
			"m c.1=20i,c.2=22i,on=\"true\" 5\n", "",
		},
		{
			model.InfluxSettings{Measurement: "m", Fields: fields{"time": {Name: "n", Type: "number"}, "t.1": {Type: "boolean"}, "on": {Type: "boolean"}}},
			"m on=true 5\n", `key "t.1" is not of type boolean`,
		},
		{model.InfluxSettings{Measurement: "m", Fields: fields{"absent": {}}}, "", ""},
		{model.InfluxSettings{Measurement: "telemetry"}, "", "that of the history"},
	} {
		e, row := newEncoder(), mappedRow(c.settings)
		e.addMapped(0, &row, row.Readings)
		if got := e.refusals[0]; string(e.body) != c.want || !strings.Contains(got, c.refusal) || (got == "") != (c.refusal == "") {
			t.Errorf("%+v gives %q and the refusal %q; want %q and %q", c.settings, e.body, got, c.want, c.refusal)
		}
	}
}

func TestMappingIsWrittenBesideTheHistory(t *testing.T) {
	store, measurement := open(t, anyServer(t)), "old, belts "+uuid.NewString()
	row := mappedRow(model.InfluxSettings{
		Measurement: measurement, Tags: map[string]string{"belt": "${device}", "at": "${point}"},
		Fields: map[string]model.InfluxField{"t.*": {Name: "deg C"}},
	})
	must(t, store.Write(t.Context(), []series.Row{row}))
	wantAnswer(t, store, `SELECT "deg C" FROM `+quoteName(measurement)+" GROUP BY *", "map[at:1 belt:Belt 1] [20] map[at:2 belt:Belt 1] [21.5]")
	seriestest.Expect(t, store, seriestest.Everything(row.Entity, "t.1"), series.Point{Time: 5, Value: model.Int(20)})
}
