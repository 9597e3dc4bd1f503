package tenantconfig_test

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/tenantconfig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type site struct {
	tenantconfig.Service
	t     *testing.T
	admin auth.Caller
}

func newSite(t *testing.T) site {
	stores := platformtest.Foundation(t)
	p := platformtest.Open(t, stores)
	actions := must(action.Open(t.Context(), stores.DB, must(fieldbus.New(nil))))
	return site{tenantconfig.Service{DB: stores.DB, Entities: p.Entities, Actions: actions}, t, auth.Internal(must(p.Entities.CreateTenant(t.Context(), "Quarry")))}
}

func (s site) export() tenantconfig.Files { return must(s.Export(s.t.Context(), s.admin)) }

func (s site) apply(files tenantconfig.Files, options tenantconfig.Options, want ...string) []tenantconfig.Difference {
	s.t.Helper()
	differences, err := s.Apply(s.t.Context(), s.admin, files, options)
	var got []string
	for _, difference := range differences {
		got = append(got, difference.Change+" "+difference.Path)
	}
	if err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("apply gives %q, %v; want %q", got, err, want)
	}
	return differences
}

func (s site) profile(name string) entity.Profile {
	return must(s.Entities.Profiles.Named(s.t.Context(), s.admin, name))
}

func newFurnishedSite(t *testing.T) site {
	s, ctx := newSite(t), t.Context()
	for _, title := range []string{"../Kilns: hall 2", "Twin", "Twin", "CON"} {
		saved := must(s.Entities.Dashboards.Save(ctx, s.admin, entity.Dashboard{Title: title, Configuration: json.RawMessage(`{"n":9007199254740993,"js":"a;\nb;"}`)}))
		if title == "CON" {
			must(s.Entities.Profiles.Save(ctx, s.admin, entity.Profile{
				Name: "Kiln", DefaultDashboardID: saved.ID, ProvisionType: "ALLOW_CREATE_NEW_DEVICES", ProvisionDeviceKey: new("s3cret-key"),
				ProfileData: json.RawMessage(`{"alarms":[{"alarmType":"Overheat"}],"provisionConfiguration":{"type":"ALLOW_CREATE_NEW_DEVICES","provisionDeviceSecret":"s3cret"}}`),
				Pipeline:    model.PipelineSettings{PointMember: "metre"},
			}))
		}
	}
	must(s.Entities.Profiles.SetDefault(ctx, s.admin, s.profile("Kiln").ID))
	must(s.Actions.Save(ctx, s.admin, action.Action{Name: "Stop", AlarmType: "Overheat", On: model.AlarmRaised, RPC: &action.RPC{Method: "stop"}}))
	return s
}

func TestFilesCarryATenantToAnotherInstallationWithoutItsSecrets(t *testing.T) {
	files := newFurnishedSite(t).export()
	if all := strings.Join(slices.Collect(maps.Values(files)), ""); strings.Contains(all, "s3cret") || !strings.Contains(all, "n: 9007199254740993") {
		t.Fatalf("the files are\n%s", all)
	}
	other := newSite(t)
	other.apply(files, tenantconfig.Options{},
		"CREATED dashboards/con_.yaml", "CREATED dashboards/kilns-hall-2.yaml", "CREATED dashboards/twin.yaml", "CREATED dashboards/twin_002.yaml",
		"UPDATED device-profiles/default.yaml", "CREATED device-profiles/kiln.yaml", "CREATED actions/stop.yaml")
	if diff := cmp.Diff(files, other.export()); diff != "" {
		t.Error(diff)
	}
	kiln := other.profile("Kiln")
	if !kiln.Default || kiln.ProvisionDeviceKey == nil || !strings.Contains(string(kiln.ProfileData), `"provisionDeviceSecret":"`) ||
		other.Entities.Directory.Profile(kiln.ID).Pipeline.PointMember != "metre" {
		t.Errorf("the profile is %+v", kiln)
	}
	other.apply(files, tenantconfig.Options{Prune: true})
	if again := other.profile("Kiln"); again.Version != kiln.Version {
		t.Errorf("applying the same files raised the version from %d to %d", kiln.Version, again.Version)
	}
}

func TestADryRunShowsTheDifferenceAndAnEditKeepsTheSecret(t *testing.T) {
	s := newFurnishedSite(t)
	before, files := s.export(), s.export()
	files["device-profiles/kiln.yaml"] = strings.NewReplacer("Overheat", "Too hot", "metre", "m").Replace(files["device-profiles/kiln.yaml"])
	diff := s.apply(files, tenantconfig.Options{DryRun: true}, "UPDATED device-profiles/kiln.yaml")[0].Diff
	if !strings.Contains(diff, "-    - alarmType: Overheat\n+    - alarmType: Too hot\n") || !maps.Equal(s.export(), before) {
		t.Fatalf("the dry run changed something, or shows\n%s", diff)
	}
	s.apply(files, tenantconfig.Options{}, "UPDATED device-profiles/kiln.yaml")
	if kiln := s.profile("Kiln"); !strings.Contains(string(kiln.ProfileData), `"s3cret"`) || *kiln.ProvisionDeviceKey != "s3cret-key" || !maps.Equal(s.export(), files) {
		t.Errorf("the profile is %+v", kiln)
	}
}

func TestWhatHasNoFileIsKeptUnlessPruned(t *testing.T) {
	s := newFurnishedSite(t)
	files := s.export()
	files["dashboards/twin_002.yaml"] += "mobileHide: true\n"
	delete(files, "dashboards/twin.yaml")
	s.apply(files, tenantconfig.Options{}, "UNLISTED dashboards/twin.yaml", "UPDATED dashboards/twin_002.yaml")
	s.apply(files, tenantconfig.Options{Prune: true}, "DELETED dashboards/twin.yaml")
	if left := s.export(); !strings.Contains(left["dashboards/twin.yaml"], "mobileHide") || left["dashboards/twin_002.yaml"] != "" {
		t.Errorf("left are %v", left)
	}
}

func TestABadFileIsNamedAndNothingIsApplied(t *testing.T) {
	s := newFurnishedSite(t)
	before := s.export()
	for _, bad := range []struct{ path, text, message string }{
		{"actions/x.yaml", "name: x\nalarmType: a\non: SOMETIMES\nrpc: {method: m}", "on is"},
		{"device-profiles/x.yaml", "name: x\npipeline: {limitMS2: 5}", `unknown field "limitMS2"`},
		{"device-profiles/x.yaml", "name: x\ndefaultDashboard: Twin", "there are 2"},
		{"device-profiles/x.yaml", "name: x\nprofileData: {provisionConfiguration: {provisionDeviceSecret: s}}", "does not belong in a file"},
		{"device-profiles/x.yaml", "name: x\nprofileData: {alarm: []}", "profileData.alarm is not one of alarms"},
		{"asset-profiles/x.yaml", "name: [", "line 1"},
		{"profiles/x.yaml", "name: x", "device-profiles"},
	} {
		for _, options := range []tenantconfig.Options{{}, {DryRun: true}} {
			_, err := s.Apply(t.Context(), s.admin, tenantconfig.Files{"dashboards/new.yaml": "title: New", bad.path: bad.text}, options)
			if !errors.Is(err, model.ErrInvalid) || !strings.HasPrefix(err.Error(), bad.path+": ") || !strings.Contains(err.Error(), bad.message) {
				t.Errorf("%q gives %v; want %s", bad.text, err, bad.message)
			}
		}
	}
	if !maps.Equal(s.export(), before) {
		t.Error("a refused apply left something behind")
	}
}
