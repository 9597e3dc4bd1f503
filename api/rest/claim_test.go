package rest

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

func TestClaiming(t *testing.T) {
	f := newFixture(t)
	device := f.addDevice(entity.Device{Name: "pump 1"})
	rivals := f.saveCustomer(entity.Customer{Title: "Rival"})
	rival := f.addUser(auth.User{Meta: model.Meta{TenantID: f.tenant}, Email: "rival@example.com", Authority: auth.CustomerUser, CustomerID: rivals.ID}, "")
	const claim, unclaim, secret = "POST /api/customer/device/pump%201/claim", "DELETE /api/customer/device/pump%201/claim", `{"secretKey":"hush"}`

	f.customerUser.send(claim, "").want(400, `"FAILURE"`)
	if err := f.Provisioning.OfferClaim(t.Context(), f.Entities.Directory.Device(device.ID), []byte(secret)); err != nil {
		t.Fatal(err)
	}
	f.run([]exchange{
		{f.anonymous, claim, secret, 401, ""},
		{f.admin, claim, secret, 403, ""},
		{f.customerUser, "POST /api/customer/device/other/claim", secret, 404, "other"},
		{f.customerUser, claim, `{"secretKey":[]}`, 400, "secretKey must be"},
		{f.customerUser, claim, strings.Repeat(" ", 1<<17), 413, "larger"},
		{f.customerUser, unclaim, "", 403, ""},
	})
	if owner := f.customerUser.send(claim, secret).want(200, `"response":"SUCCESS"`).at("device.customerId.id"); owner != f.customer.String() {
		t.Errorf("owner = %s", owner)
	}
	f.run([]exchange{
		{rival, claim, secret, 400, `"CLAIMED"`},
		{rival, unclaim, "", 403, ""},
		{f.stranger, unclaim, "", 404, ""},
		{f.customerUser, unclaim, "", 200, ""},
		{f.customerUser, "GET /api/device/" + device.ID.String(), "", 403, ""},
		{f.admin, unclaim, "", 200, ""},
	})
}
