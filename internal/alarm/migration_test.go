package alarm_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/alarm"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

func TestAlarmsSurviveTheMigration(t *testing.T) {
	place, pool := platformtest.OlderDatabase(t, 7)
	tenant, customer, device := uuid.New(), uuid.New(), uuid.New()
	for _, old := range [][]any{
		{1, "Jam", customer, `{"propagateToOwner":true,"propagateToTenant":false}`},
		{2, "Overheat", uuid.Nil, `{"propagateToOwner":true,"propagateToTenant":true}`},
		{3, "Slip", uuid.Nil, `{"propagateToOwner":false,"propagateToTenant":false}`},
	} {
		must(pool.ExecContext(t.Context(), `INSERT INTO alarm VALUES ($5, $1, $6, $3, 'DEVICE', $7, $2, 'MAJOR', TRUE, FALSE,
			10, 20, 30, 0, '{"data":"at 80.1"}', $4, 'abc', '', $7, 3)`, append(old, uuid.New(), tenant, device)...))
	}
	stores := platformtest.Foundation(t)
	stores.DB = place.Open(t)
	s := &site{Site: platformtest.OpenSite(t, stores), admin: auth.Internal(tenant)}

	s.expectUnder(device, "Jam", "Overheat", "Slip")
	s.expectUnder(customer, "Jam")
	s.expectUnder(tenant, "Overheat")
	got := must(s.Alarms.Clear(t.Context(), s.admin, s.list(s.admin, alarm.Filter{})[0].ID.ID))
	if got.Status != "CLEARED_ACK" || got.EndTs != 20 || string(got.Details) != `{"data":"at 80.1"}` || got.TraceID != "abc" || got.AssigneeID != nil {
		t.Errorf("the alarm is %+v", got)
	}
}
