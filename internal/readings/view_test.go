package readings_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/telemetry"
)

func (r *rig) addView(name string, keys []string, start, end int64) (entity.View, auth.Subject) {
	view := must(r.Entities.Views.Save(r.T.Context(), r.admin, entity.View{
		Name: name, Type: "part", TargetType: auth.TypeDevice, TargetID: r.pump.ID,
		Keys: entity.ViewKeys{Timeseries: keys}, StartTimeMs: start, EndTimeMs: end,
	}))
	return view, r.subject(auth.TypeEntityView, view.ID)
}

func TestViewShowsOnlyItsKeysAndWindow(t *testing.T) {
	r := open(t)
	r.save(r.pump, "rpm", 5, 10, 19, 20)
	r.save(r.pump, "early", 9)
	r.save(r.pump, "secret", 15)
	_, view := r.addView("window", []string{"rpm", "early"}, 10, 20)
	r.want(r.latest(view)+r.latest(view, "secret")+r.latest(view, "secret", "rpm"), "[{rpm 19 19}][][{rpm 19 19}]")
	r.want(r.history(view, "rpm")+r.history(view, "secret"), "[10 19][]")
	for bounds, want := range map[[2]int64]string{
		{0, 99}: "map[rpm:[{15 29}]]", {10, 10}: "map[rpm:[{10 10}]]", {5, 5}: "map[]", {20, 20}: "map[]", {20, 99}: "map[]", {0, 10}: "map[]",
	} {
		query := telemetry.Query{Keys: []string{"rpm", "secret"}, StartTs: bounds[0], EndTs: bounds[1], Aggregate: "SUM", Interval: 100}
		r.want(fmt.Sprint(must(r.Readings.History(t.Context(), view, query))), want)
	}

	_, unlisted := r.addView("no list", nil, 0, 0)
	r.want(r.latest(unlisted), "[{early 9 9} {rpm 20 20} {secret 15 15}]")
	_, empty := r.addView("empty list", []string{}, 0, 0)
	r.want(r.latest(empty)+r.history(empty, "secret"), "[][15]")

	deletion := telemetry.Deletion{Keys: []string{"rpm"}, EndTs: 99}
	for _, err := range []error{r.Readings.Save(t.Context(), r.admin, view.EntityID(), at("rpm", 15)), r.Readings.Delete(t.Context(), r.admin, view.EntityID(), deletion)} {
		if !errors.Is(err, model.ErrInvalid) {
			t.Errorf("a change through a view gave %v", err)
		}
	}
}

func TestSubscriptionFollowsItsView(t *testing.T) {
	r := open(t)
	fan := r.AddDevice(r.admin, "fan")
	view, subject := r.addView("window", []string{"rpm"}, 10, 20)
	heard := r.listen(subject)
	r.save(r.pump, "rpm", 5, 15, 25)
	r.save(r.pump, "load", 15)
	r.want(heard(), "[{rpm 15 15}] []")

	view.TargetID, view.Keys.Timeseries, view.EndTimeMs = fan.ID, []string{"load"}, 0
	must(r.Entities.Views.Save(t.Context(), r.admin, view))
	r.save(r.pump, "load", 30)
	r.save(fan, "rpm", 31)
	r.save(fan, "load", 32)
	r.Check(r.Readings.Delete(t.Context(), r.admin, fan.EntityID(), telemetry.Deletion{Keys: []string{"rpm", "load"}, EndTs: 99, DeleteLatest: true}))
	r.want(heard(), "[{load 32 32}] []; [] [load]")

	r.Check(r.Entities.Views.Delete(t.Context(), r.admin, view.ID))
	r.save(fan, "load", 33)
	r.want(heard(), "")
}
