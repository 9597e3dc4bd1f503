package entity

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

func TestInfluxSettingsAreChecked(t *testing.T) {
	for text, complaint := range map[string]string{
		`{"measurement":"kiln data"}`: "",
		`{"measurement":"m","tags":{"at":"${point}","unit":"${label}","site":"north"},"fields":{"t.*":{"type":"integer"},"time":{"name":"clock"}}}`: "",

		`{}`:                                                       "influx.measurement is blank",
		`{"measurement":"telemetry"}`:                              "influx.measurement is telemetry",
		`{"measurement":"#m"}`:                                     "influx.measurement starts with #",
		`{"measurement":"m\ntelemetry"}`:                           "influx.measurement holds a control character",
		`{"measurement":"m\\"}`:                                    `influx.measurement holds \`,
		`{"measurement":"m","tags":{"time":"x"}}`:                  `influx.tags["time"]: the name is time`,
		`{"measurement":"m","tags":{"a":""}}`:                      `influx.tags["a"]: the value is blank`,
		`{"measurement":"m","tags":{"a":"${name}"}}`:               `influx.tags["a"]: the value must be one of ${device}`,
		`{"measurement":"m","tags":{"a":"${point}"}}`:              `influx.tags["a"]: ${point} needs a key`,
		`{"measurement":"m","fields":{"_a":{}}}`:                   `influx.fields["_a"]: name is time or starts with _`,
		`{"measurement":"m","fields":{"a":{"type":"x"}}}`:          `influx.fields["a"]: type must be one of`,
		`{"measurement":"m","fields":{"a":{"name":"b"},"b":{}}}`:   `influx.fields "a" and "b" would both`,
		`{"measurement":"m","tags":{"a":"x"},"fields":{"a.*":{}}}`: `influx.fields["a.*"]: name "a" is that of a tag`,
	} {
		var settings model.PipelineSettings
		if err := json.Unmarshal([]byte(text), &settings.Influx); err != nil {
			t.Fatal(err)
		}
		err := checkPipeline(settings)
		if (err == nil) != (complaint == "") || (err != nil && (!errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), complaint))) {
			t.Errorf("%s gives %v; want %q", text, err, complaint)
		}
	}
}
