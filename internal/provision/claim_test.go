package provision_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/provision"
)

// newShop has a device "a" and a user of a customer.
func newShop(t *testing.T) (*site, auth.Caller) {
	s := newSite(t)
	s.saveDevice(entity.Device{Name: "a"})
	return s, s.addCustomer("Haulier")
}

func (s *site) addCustomer(title string) auth.Caller {
	customer := must(s.Entities.Customers.Save(s.t.Context(), s.admin, entity.Customer{Title: title}))
	return auth.Caller{UserID: uuid.New(), Email: title, TenantID: s.admin.TenantID, CustomerID: customer.ID, Authority: auth.CustomerUser}
}

func (s *site) offer(body string) {
	s.t.Helper()
	if err := s.Provisioning.OfferClaim(s.t.Context(), s.device("a"), []byte(body)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) wantVerdict(caller auth.Caller, secret string, want provision.Verdict) {
	s.t.Helper()
	if _, got, err := s.Provisioning.Claim(s.t.Context(), caller, "a", fmt.Appendf(nil, `{"secretKey":%q}`, secret)); got != want || err != nil {
		s.t.Errorf("claim with %q: %s, %v; want %s", secret, got, err, want)
	}
}

func (s *site) unclaim(caller auth.Caller) {
	s.t.Helper()
	if err := s.Provisioning.Unclaim(s.t.Context(), caller, "a"); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) setAttribute(key string, value model.Value) {
	s.t.Helper()
	if err := s.Attributes.Save(s.t.Context(), s.admin, auth.DeviceSubject(s.device("a")).EntityID(), model.ServerScope, []model.Datum{{Key: key, Value: value}}); err != nil {
		s.t.Fatal(err)
	}
}

func TestAnOfferSurvivesARestartAndServesOnce(t *testing.T) {
	s, buyer := newShop(t)
	s.wantVerdict(buyer, "", provision.Refused)
	s.offer(`{"secretKey":"hush","durationMs":1e300}`)
	s.offer(`{"secretKey":"ignored while the first is open"}`)
	s.wantColumn("SELECT secret_digest FROM claim_offer WHERE secret_digest LIKE '%hush%'")
	s.restart()
	s.wantVerdict(buyer, "hush", provision.Granted)
	if owner := s.device("a").CustomerID; owner != buyer.CustomerID {
		t.Errorf("owner = %s", owner)
	}
	s.offer(`{"secretKey":"hush"}`)
	s.wantVerdict(s.addCustomer("Rival"), "hush", provision.Owned)
	s.unclaim(buyer)
	s.wantVerdict(buyer, "hush", provision.Refused)
	s.wantColumn("SELECT action_type FROM audit_log WHERE user_name = 'Haulier' ORDER BY id", "ASSIGNED_TO_CUSTOMER", "UNASSIGNED_FROM_CUSTOMER")
}

func TestWhatClosesAWindow(t *testing.T) {
	s, buyer := newShop(t)
	for _, closeIt := range []func(){
		func() { s.wantVerdict(buyer, "wrong", provision.Refused) },
		func() { s.unclaim(s.admin) },
		func() {
			must(s.Entities.Devices.Assign(t.Context(), s.admin, s.device("a").ID, entity.ToCustomer(buyer.CustomerID)))
			must(s.Entities.Devices.Unassign(t.Context(), s.admin, s.device("a").ID))
		},
		func() { s.setAttribute("claimingAllowed", model.Bool(false)) },
	} {
		s.offer(``)
		closeIt()
		s.wantVerdict(buyer, "", provision.Refused)
	}
	s.offer(``)
	s.setAttribute("claimingAllowed", model.Bool(true))
	s.wantVerdict(buyer, "", provision.Refused)

	expire := func() {
		s.offer(`{"secretKey":"brief","durationMs":"1"}`)
		time.Sleep(2 * time.Millisecond)
	}
	expire()
	s.wantVerdict(buyer, "brief", provision.Refused)
	expire()
	s.offer(`{"secretKey":1234,"durationMs":null}`)
	s.wantVerdict(buyer, "1234", provision.Granted)
}

func TestGuessesAtClaimingDataAreSlowed(t *testing.T) {
	s, buyer := newShop(t)
	guesser := s.addCustomer("Guesser")
	for _, closed := range []string{`{"secretKey":"hush","expirationTime":1}`, `{"secretKey":"hush"}`, `hush`} {
		s.setAttribute("claimingData", model.String(closed))
		s.wantVerdict(buyer, "hush", provision.Refused)
	}
	s.setAttribute("claimingData", model.JSON(fmt.Sprintf(`{"secretKey":"hush","expirationTime":"%d"}`, time.Now().Add(time.Hour).UnixMilli())))
	for range 5 {
		s.wantVerdict(guesser, "", provision.Refused)
	}
	if _, _, err := s.Provisioning.Claim(t.Context(), guesser, "a", []byte(`{"secretKey":"hush"}`)); !errors.Is(err, auth.ErrTooManyAttempts) {
		t.Errorf("sixth guess: %v", err)
	}
	s.wantVerdict(buyer, "hush", provision.Granted)
	s.unclaim(buyer)
	s.wantVerdict(buyer, "hush", provision.Refused)
}

func TestAPublicVisitorCanNeitherClaimNorUnclaim(t *testing.T) {
	s, buyer := newShop(t)
	visitor := buyer
	visitor.Public = true
	s.offer(``)
	if _, _, err := s.Provisioning.Claim(t.Context(), visitor, "a", nil); !errors.Is(err, model.ErrForbidden) {
		t.Errorf("claim: %v", err)
	}
	s.wantVerdict(buyer, "", provision.Granted)
	if err := s.Provisioning.Unclaim(t.Context(), visitor, "a"); !errors.Is(err, model.ErrForbidden) {
		t.Errorf("unclaim: %v", err)
	}
}
