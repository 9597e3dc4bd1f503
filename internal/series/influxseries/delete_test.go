package influxseries

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/series"
	"github.com/millrace/millrace/internal/series/seriestest"
)

// cutOff lets so many requests through, and no more.
type cutOff struct {
	http.RoundTripper
	left int
}

func (c *cutOff) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.left--; c.left < 0 {
		return nil, errors.New("cut off")
	}
	return c.RoundTripper.RoundTrip(request)
}

func twoKeys(entity uuid.UUID, name string, at int64) series.Row {
	return series.Row{Entity: entity, Name: name, Readings: []model.Reading{
		{Key: "rpm", Time: at, Value: model.Int(1450)}, {Key: "load", Time: at, Value: model.Float(0.5)},
	}}
}

func TestDelete(t *testing.T) {
	options := anyServer(t)
	store, now, rpm := open(t, options), time.Now().UnixNano(), series.Selection{"rpm": seriestest.Always}

	t.Run("leaves the layout as it was, and the profile's copy", func(t *testing.T) {
		pump, copies := uuid.New(), "copies_"+uuid.NewString()
		row := twoKeys(pump, "Pump", now)
		row.Profile = &model.Profile{Pipeline: model.PipelineSettings{Influx: &model.InfluxSettings{Measurement: copies}}}
		must(t, store.Write(t.Context(), []series.Row{row}))
		seriestest.Delete(t, store, pump, rpm)
		wantAnswer(t, store, fmt.Sprintf(`SELECT rpm, load, device, "~aside"::tag FROM telemetry WHERE device_id = '%s'`, pump), "[<nil> 0.5 Pump <nil>]")
		must(t, store.Drop(t.Context(), pump))
		wantAnswer(t, store, fmt.Sprintf("SELECT load FROM telemetry WHERE device_id = '%s'", pump), "")
		wantAnswer(t, store, "SELECT rpm, load FROM "+quoteName(copies), "[1450 0.5]")
	})

	t.Run("loses nothing wherever it is cut off, and can be repeated", func(t *testing.T) {
		for requests, err := 0, errors.ErrUnsupported; err != nil; requests++ {
			pump, dying := uuid.New(), open(t, options)
			must(t, store.Write(t.Context(), []series.Row{twoKeys(pump, "Pump", now)}))
			dying.server.client.Transport = &cutOff{dying.server.client.Transport, requests}
			err = dying.Delete(t.Context(), pump, rpm)

			load := series.Point{Time: now, Value: model.Float(0.5)}
			seriestest.Expect(t, store, seriestest.Everything(pump, "load"), load)
			if sums, err := store.Summarize(t.Context(), pump, "load", []int64{now, now + 1}); err != nil || sums[0].Sum != load.Value {
				t.Errorf("after %d requests, Summarize() = %v, %v", requests, sums, err)
			}
			load.Value = model.String("later")
			seriestest.Write(t, store, pump, "load", load)
			seriestest.Delete(t, store, pump, rpm)
			seriestest.Expect(t, store, seriestest.Everything(pump, "rpm"))
			seriestest.Expect(t, store, seriestest.Everything(pump, "load"), load)
			seriestest.Delete(t, store, pump, series.Selection{"load": seriestest.Always})
			seriestest.Expect(t, store, seriestest.Everything(pump, "load"))
		}
	})

	t.Run("keeps the sign of a point that was dated ahead", func(t *testing.T) {
		pump, ahead := uuid.New(), now+int64(time.Hour)
		must(t, store.Write(t.Context(), []series.Row{rowOf(pump, "", ahead, "load", model.String("high"))}))
		seriestest.Write(t, store, pump, "rpm", series.Point{Time: ahead, Value: model.Int(1)})
		seriestest.Delete(t, store, pump, rpm)
		rewritten := series.Point{Time: ahead, Value: model.Int(7)}
		seriestest.Write(t, open(t, options), pump, "load", rewritten)
		seriestest.Expect(t, store, seriestest.Everything(pump, "load"), rewritten)
	})

	t.Run("takes a long history window by window", func(t *testing.T) {
		pump, points := uuid.New(), make([]series.Point, 20*firstWindowRows)
		for i := range points {
			points[i] = series.Point{Time: now + int64(i), Value: model.Int(int64(i))}
		}
		seriestest.Write(t, store, pump, "rpm", points...)
		seriestest.Write(t, store, pump, "load", points...)
		seriestest.Delete(t, store, pump, series.Selection{"rpm": {{From: now + 1, To: now + int64(len(points)) - 1}}})
		seriestest.Expect(t, store, seriestest.Everything(pump, "rpm"), points[0], points[len(points)-1])
		seriestest.Expect(t, store, seriestest.Everything(pump, "load"), points...)
	})
}
