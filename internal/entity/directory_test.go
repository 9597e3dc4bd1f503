package entity

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/topic"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// plant is a service with one tenant.
type plant struct {
	*Service
	t      testing.TB
	tenant uuid.UUID
	admin  auth.Caller
}

func newPlant(t testing.TB) plant {
	s := must(Open(t.Context(), dbtest.Open(t), func(json.RawMessage) error { return nil }))
	tenant := must(s.CreateTenant(t.Context(), "Plant"))
	return plant{s, t, tenant, auth.Internal(tenant)}
}

func (p plant) save(device Device) Device {
	return must(p.Devices.Save(p.t.Context(), p.admin, device))
}

func TestDeviceByCode(t *testing.T) {
	p := newPlant(t)
	p.save(Device{Name: "Pump"})
	p.save(Device{Name: "PUMP"})
	p.save(Device{Name: "Öfen-1", AdditionalInfo: []byte(`{"aliases":["Kiln 7","kiln 7","öfen-1"]}`)})
	for code, want := range map[string]string{"Pump": "Pump", " PUMP\t": "PUMP", "öFEN-1": "Öfen-1", "Kiln 7": "Öfen-1", " KILN 7": "Öfen-1"} {
		if got, err := p.Directory.DeviceByCode(p.tenant, code); err != nil || got == nil || got.Name != want {
			t.Errorf("DeviceByCode(%q) = %+v, %v; want %s", code, got, err, want)
		}
		if got, err := p.Directory.DeviceByCode(uuid.New(), code); got != nil || err != nil {
			t.Errorf("DeviceByCode(%q) in another tenant = %+v, %v", code, got, err)
		}
		if exact := p.Directory.DeviceByName(p.tenant, code) != nil; exact != (code == want) {
			t.Errorf("DeviceByName(%q) found one: %t", code, exact)
		}
	}
	if _, err := p.Directory.DeviceByCode(p.tenant, "pump"); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), `"Pump" and "PUMP"`) {
		t.Errorf("ambiguous code: %v, want both names", err)
	}
}

func TestLookUpsDoNotAllocate(t *testing.T) {
	p := newPlant(t)
	must(p.Profiles.Save(t.Context(), p.admin, Profile{Name: "kiln", Pipeline: model.PipelineSettings{Topics: []string{"site/+/kiln/#"}}}))
	device := p.save(Device{Name: strings.Repeat("Ö", maxNameLength), Type: "kiln"})
	d := p.Directory
	allocations := testing.AllocsPerRun(10, func() {
		byCode, _ := d.DeviceByCode(p.tenant, device.Name)
		if byCode == nil || d.Device(device.ID) != byCode || d.DeviceByToken(device.AccessToken) != byCode || d.DeviceByName(p.tenant, device.Name) != byCode ||
			d.ProfileByTopic(p.tenant, "site/a/kiln/1") != d.Profile(device.ProfileID) || d.ProfileByName(p.tenant, "kiln") == nil {
			t.Error("a look-up missed")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations, want none", allocations)
	}
}

func TestRenameKeepsLaneAndToken(t *testing.T) {
	p := newPlant(t)
	device := p.save(Device{Name: "old"})
	before := p.Directory.Device(device.ID)
	p.save(Device{Meta: model.Meta{ID: device.ID}, Name: "new", AccessToken: "ignored"})
	after := p.Directory.DeviceByToken(device.AccessToken)
	if before.Name != "old" || after.Name != "new" || after.LaneKey != model.LaneKey(p.tenant, "old") || p.Directory.DeviceByName(p.tenant, "old") != nil {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

// Refused edits are part of the test: they must leave no mark either.
func TestDirectoryEqualsAFreshLoadAfterAnyEdits(t *testing.T) {
	p, ctx, random := newPlant(t), t.Context(), rand.New(rand.NewPCG(3, 4))
	name := func() string { return fmt.Sprintf("%c%d", "aAb"[random.IntN(3)], random.IntN(8)) }
	for range 400 {
		var device, profile uuid.UUID
		if found := p.Directory.DeviceByName(p.tenant, name()); found != nil {
			device = found.ID
		}
		if found := p.Directory.ProfileByName(p.tenant, name()); found != nil {
			profile = found.ID
		}
		var err error
		switch random.IntN(8) {
		case 0, 1:
			info := fmt.Appendf(nil, `{"gateway":%t,"aliases":[%q]}`, random.IntN(2) == 0, name())
			_, err = p.Devices.Save(ctx, p.admin, Device{Meta: model.Meta{ID: device}, Name: name(), Type: name(), Label: new(name()), AdditionalInfo: info})
		case 2:
			err = p.Devices.Delete(ctx, p.admin, device)
		case 3:
			_, err = p.SaveCredentials(ctx, p.admin, Credentials{
				DeviceID: device, CredentialsType: []string{accessTokenType, basicType}[random.IntN(2)],
				CredentialsID: name(), CredentialsValue: new(fmt.Sprintf(`{"userName":%q,"password":%q}`, name(), name())),
			})
		case 4:
			err = p.Register(ctx, []Registration{{p.tenant, name(), name(), device}})
		case 5:
			_, err = p.Profiles.Save(ctx, p.admin, Profile{Meta: model.Meta{ID: profile}, Name: name(), ProfileData: []byte(`{"alarms": [ "a<b" ]}`)})
		case 6:
			err = p.SavePipeline(ctx, p.admin, profile, model.PipelineSettings{Topics: []string{name() + "/#"}})
		case 7:
			err = p.Profiles.Delete(ctx, p.admin, profile)
		}
		if _, refused := errors.AsType[*model.CallerError](err); err != nil && !refused {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(contents(must(Open(ctx, p.db, nil)).Directory), contents(p.Directory)); diff != "" || len(p.Directory.devices) < 5 {
		t.Errorf("%d devices; -loaded +edited:\n%s", len(p.Directory.devices), diff)
	}
}

func contents(d *Directory) map[string]any {
	all := map[string]any{"profiles": d.profiles}
	for id, listed := range d.devices {
		all["id "+id.String()] = listed.Device
	}
	for id, listed := range d.logins {
		all[fmt.Sprint("login ", id, listed.login.kind, listed.login.basic)] = listed.Device
	}
	for key, candidates := range d.codes {
		for _, listed := range candidates {
			all["code "+key.name+" "+listed.Name] = listed.Device
		}
	}
	for key, profile := range d.profileNames {
		all["profile "+key.name] = profile
	}
	for _, routes := range d.topics {
		for i, route := range routes {
			all[fmt.Sprint("topic ", i, route.filter)] = route.profile
		}
	}
	return all
}

func TestProfileByTopicPrefersTheSpecificFilterThenTheOlderProfile(t *testing.T) {
	p := newPlant(t)
	for i, filter := range []string{"site/#", "site/+/belt", "site/north/+", "site/+/belt", "yard/+"} {
		must(p.Profiles.Save(t.Context(), p.admin, Profile{Name: fmt.Sprint(i), Pipeline: model.PipelineSettings{Topics: []string{filter}}}))
	}
	for topic, want := range map[string]string{
		"site": "0", "site/south/belt/2": "0", "site/south/belt": "1", "site/north/belt": "2",
		"yard/": "4", "yard": "", "yard/a/b": "", "sites/a": "", "": "",
	} {
		got := ""
		if profile := p.Directory.ProfileByTopic(p.tenant, topic); profile != nil {
			got = profile.Name
		}
		if got != want {
			t.Errorf("ProfileByTopic(%q) = %q, want %q", topic, got, want)
		}
	}
}

func FuzzTopicFilter(f *testing.F) {
	f.Add("a/+/#", "a/b")
	f.Add("a//+", "a//")
	f.Fuzz(func(t *testing.T, filter, name string) {
		if checkFilter(filter) != nil || !utf8.ValidString(name) {
			return
		}
		pattern := strings.NewReplacer(`\+`, `[^/]*`, `/#`, `(/.*)?`).Replace(regexp.QuoteMeta(filter))
		want := regexp.MustCompile(`(?s)^` + pattern + `$`).MatchString(name)
		if got := topic.Matches(filter, name); got != want || got && strings.HasPrefix(name, "v1/") {
			t.Errorf("topic.Matches(%q, %q) = %t", filter, name, got)
		}
	})
}

func BenchmarkDeviceByCode(b *testing.B) {
	d, tenant := newDirectory(), uuid.New()
	names := make([]string, 100_000)
	for i := range names {
		names[i] = fmt.Sprintf("Sensor-%06d", i)
		d.putDevice((&Device{Meta: model.NewMeta(tenant), Name: names[i]}).listed())
	}
	for i := 0; b.Loop(); i++ {
		must(d.DeviceByCode(tenant, names[i%1000*100]))
	}
}
