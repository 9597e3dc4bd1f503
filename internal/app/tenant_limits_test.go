package app_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/runtime"
)

func TestADeviceOverTheTenantsLimitFailsOnlyItsOwnReport(t *testing.T) {
	p, system := newPlant(t), auth.Internal(uuid.Nil)
	profile := must(p.app.Entities.TenantProfiles.Default(t.Context(), system))
	profile.ProfileData.Configuration = []byte(`{"maxDevices":2}`)
	must(p.app.Entities.TenantProfiles.Save(t.Context(), system, profile))
	gateway := p.AddGateway("gateway")
	report := func(code string) string { return `{"deviceCode":"` + code + `","data":{"speed":1}}` }

	gateway.Publish(beltTopic, report("B-1"))
	p.LastTrace("B-1").Is("SUCCESS", "")
	gateway.Publish(beltTopic, report("B-2"))
	p.LastTrace("B-2").Has(runtime.NormalizeIdentity, "FAILED", "limit of 2 (maxDevices")
	gateway.Publish(beltTopic, report("B-3"))
	p.LastTrace("B-3").Has(runtime.NormalizeIdentity, "FAILED", "limit of 2 (maxDevices")

	first := p.app.Entities.Directory.DeviceByName(must(p.app.Entities.FindTenant(t.Context(), "")), "B-1")
	p.Expect("DELETE /api/device/"+first.ID.String(), "", 200)
	gateway.Publish(beltTopic, report("B-4"))
	p.LastTrace("B-4").Is("SUCCESS", "")
}
