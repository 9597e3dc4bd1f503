package alarm_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// TestFiltersAgreeWithANaiveModel pads some filters to many entities, and the first to the most allowed.
func TestFiltersAgreeWithANaiveModel(t *testing.T) {
	s, random := newSite(t), rand.New(rand.NewPCG(7, 14))
	fan := must(s.Entities.Devices.Save(t.Context(), s.admin, entity.Device{Name: "fan"}))
	types, holders := []string{"Jam", "Overheat", "Slip"}, []uuid.UUID{s.belt.ID, fan.ID, s.admin.TenantID}
	for range 40 {
		wanted := s.onBelt(types[random.IntN(3)], model.Severities[random.IntN(5)])
		wanted.Originator.ID, wanted.PropagateToTenant = holders[random.IntN(2)], random.IntN(2) == 0
		wanted.Acknowledged, wanted.Cleared = random.IntN(3) == 0, random.IntN(3) > 0
		wanted.AssigneeID = model.IDOf(auth.TypeUser, maybe(random, s.admin.UserID))
		s.save(wanted)
	}
	all := s.list(s.admin, alarm.Filter{})
	for round := range 200 {
		filter := alarm.Filter{
			Entities: some(random, holders...), Propagated: random.IntN(2) == 0, Types: some(random, types...),
			Statuses: some(random, "ACTIVE", "CLEARED", "ACK", "UNACK"), Severities: some(random, model.Severities...),
			Assignee: maybe(random, s.admin.UserID), From: maybe(random, all[3].CreatedTime), To: maybe(random, all[len(all)-3].CreatedTime),
		}
		for round%10 == 0 && len(filter.Entities) < max(1001, 10_000-1000*round) {
			filter.Entities = append(filter.Entities, uuid.New())
		}
		caller := cmp.Or(maybe(random, s.driver), s.admin)
		want := slices.DeleteFunc(slices.Clone(all), func(a alarm.Info) bool { return !passes(a, filter) || caller == s.driver && a.CustomerID == nil })
		if got, count := s.list(caller, filter), must(s.Alarms.Count(t.Context(), caller, filter, "")); !reflect.DeepEqual(got, want) || int(count) != len(want) {
			t.Fatalf("round %d: listed %d and counted %d, want %d", round, len(got), count, len(want))
		}
	}
	if got := s.list(s.admin, alarm.Filter{Entities: []uuid.UUID{}, Propagated: true}); len(got) > 0 {
		t.Errorf("no entities have %d alarms", len(got))
	}
}

func passes(a alarm.Info, f alarm.Filter) bool {
	has := func(status string) bool { return slices.Contains(f.Statuses, status) }
	listed := slices.Contains(f.Entities, a.Originator.ID) || f.Propagated && a.PropagateToTenant && slices.Contains(f.Entities, a.TenantID.ID)
	return (f.Entities == nil || listed) &&
		(has("ACTIVE") == has("CLEARED") || has("CLEARED") == a.Cleared) && (has("ACK") == has("UNACK") || has("ACK") == a.Acknowledged) &&
		(f.Types == nil || slices.Contains(f.Types, a.Type)) && (f.Severities == nil || slices.Contains(f.Severities, a.Severity)) &&
		(f.Assignee == uuid.Nil || f.Assignee == a.AssigneeID.UUID()) && a.CreatedTime >= f.From && (f.To == 0 || a.CreatedTime <= f.To)
}

func maybe[T any](random *rand.Rand, value T) (zero T) {
	if random.IntN(3) == 0 {
		return value
	}
	return zero
}

func some[T any](random *rand.Rand, values ...T) (chosen []T) {
	for _, value := range values {
		if random.IntN(3) == 0 {
			chosen = append(chosen, value)
		}
	}
	return chosen
}

var benchmarkAlarms = flag.Int("alarms", 100_000, "how many alarms BenchmarkList lists from")

// BenchmarkList spreads alarms over 10,000 devices and 20 types. The newest 1,000 are active; a tenth are a customer's, and 1 in 500 assigned.
func BenchmarkList(b *testing.B) {
	s, devices := newSite(b), make([]uuid.UUID, 10_000)
	const prefix = "00000000-0000-7000-8000-"
	for i := range devices {
		devices[i] = uuid.MustParse(fmt.Sprint(prefix, 200_000_000_000+i))
	}
	s.Exec(`WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < @count)
		INSERT INTO alarm (id, created_time, tenant_id, customer_id, originator_type, originator_id, type, severity, acknowledged, cleared,
			start_ts, end_ts, ack_ts, clear_ts, details, propagation, trace_id, clear_trace_id, sender_id, version, assignee_id, assign_ts)
		SELECT @prefix || CAST(100000000000 + n AS TEXT), n, @tenant, CASE WHEN n % 10 = 0 THEN @customer ELSE @none END,
			'DEVICE', @prefix || CAST(200000000000 + n % 10000 AS TEXT), 'Type ' || CAST(n % 20 AS TEXT), CASE WHEN n % 7 = 0 THEN 'MAJOR' ELSE 'MINOR' END,
			n % 3 = 0, n <= @count - 1000, n, n, 0, 0, '{"data":"at 80.1"}', '{}', '', '', @none, 1,
			CASE WHEN n % 500 = 0 THEN @user ELSE @none END, CASE WHEN n % 500 = 0 THEN n ELSE 0 END FROM series`,
		map[string]any{"count": *benchmarkAlarms, "prefix": prefix, "tenant": s.admin.TenantID, "customer": s.driver.CustomerID, "user": s.admin.UserID, "none": uuid.Nil})
	if s.Stores.DB.Read(b.Context()).Name() == "postgres" {
		s.Exec("ANALYZE alarm") // as autovacuum would have
	}
	active, newest := []string{"ACTIVE"}, db.PageLink{PageSize: 100, SortProperty: "createdTime", SortOrder: "DESC"}
	for _, c := range []struct {
		name   string
		caller auth.Caller
		filter alarm.Filter
	}{
		{"all", s.admin, alarm.Filter{}},
		{"active", s.admin, alarm.Filter{Statuses: active}},
		{"activeOfType", s.admin, alarm.Filter{Statuses: active, Types: []string{"Type 3"}}},
		{"unacknowledged", s.admin, alarm.Filter{Statuses: []string{"UNACK"}}},
		{"severity", s.admin, alarm.Filter{Severities: []model.Severity{"MAJOR"}}},
		{"type", s.admin, alarm.Filter{Types: []string{"Type 3"}}},
		{"assignee", s.admin, alarm.Filter{Assignee: s.admin.UserID}},
		{"customer", s.driver, alarm.Filter{}},
		{"activeOfCustomer", s.driver, alarm.Filter{Statuses: active}},
		{"device", s.admin, alarm.Filter{Entities: devices[:1], Propagated: true}},
		{"devices", s.admin, alarm.Filter{Entities: devices, Propagated: true}},
		{"activeOfDevices", s.admin, alarm.Filter{Entities: devices, Propagated: true, Statuses: active}},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				must(s.Alarms.List(b.Context(), c.caller, c.filter, newest))
			}
		})
	}
	b.Run("types", func(b *testing.B) {
		for b.Loop() {
			must(s.Alarms.Types(b.Context(), s.admin, newest))
		}
	})
}
