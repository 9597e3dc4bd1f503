package auth

import (
	"testing"

	"github.com/google/uuid"
)

func TestPermissions(t *testing.T) {
	tenant, customer, self := uuid.New(), uuid.New(), uuid.New()
	callers := []Caller{Internal(uuid.Nil), Internal(tenant), {UserID: self, TenantID: tenant, CustomerID: customer, Authority: CustomerUser}}
	const read = Read | ReadInfo
	for name, c := range map[string]struct {
		subject Subject
		want    [3]Operation // in the order of callers
	}{
		"tenant":            {Subject{Type: TypeTenant, TenantID: tenant}, [3]Operation{anything, read | Delete, 0}},
		"customer":          {Subject{Type: TypeCustomer, TenantID: tenant, CustomerID: customer}, [3]Operation{0, anything, read}},
		"profile":           {Subject{Type: TypeDeviceProfile, TenantID: tenant}, [3]Operation{0, anything, ReadInfo}},
		"unassigned device": {Subject{Type: TypeDevice, TenantID: tenant}, [3]Operation{0, anything, 0}},
		"assigned device":   {Subject{Type: TypeDevice, TenantID: tenant, CustomerID: customer}, [3]Operation{0, anything, read | Write | ReadCredentials}},
		"another's device":  {Subject{Type: TypeDevice, TenantID: tenant, CustomerID: uuid.New()}, [3]Operation{0, anything, 0}},
		"alarm":             {Subject{Type: TypeAlarm, TenantID: tenant, CustomerID: customer}, [3]Operation{0, anything, anything}},
		"operator":          {Subject{Type: TypeUser, TenantID: tenant, Operator: true}, [3]Operation{anything, read, 0}},
		"colleague":         {Subject{Type: TypeUser, TenantID: tenant, CustomerID: customer}, [3]Operation{0, anything, read}},
		"self":              {Subject{Type: TypeUser, ID: self, TenantID: tenant, CustomerID: customer}, [3]Operation{0, anything, read | Write}},
		"system user":       {Subject{Type: TypeUser}, [3]Operation{anything, 0, 0}},
	} {
		for i, caller := range callers {
			if got := caller.allowed(c.subject); got != c.want[i] {
				t.Errorf("%s on %s: %08b, want %08b", caller.Authority, name, got, c.want[i])
			}
		}
		if (Caller{}).allowed(c.subject)|Internal(uuid.New()).allowed(c.subject) != 0 {
			t.Errorf("%s is open to nobody or to another tenant", name)
		}
	}
}
