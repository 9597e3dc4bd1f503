package ota_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/live"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ota"
	"github.com/millrace/millrace/internal/platform"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/telemetry"
)

// site is a tenant with the profile "pump", on the real platform. Packages are announced only during settle.
type site struct {
	*platform.Platform
	t       *testing.T
	stores  platform.Foundation
	sql     *countedDB
	admin   auth.Caller
	profile entity.Profile
}

type countedDB struct {
	db.DB
	reads atomic.Int64
}

func (c *countedDB) Read(ctx context.Context) *gorm.DB {
	c.reads.Add(1)
	return c.DB.Read(ctx)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T) *site {
	s := &site{t: t, stores: platformtest.Foundation(t)}
	s.sql = &countedDB{DB: s.stores.DB}
	s.stores.DB, s.stores.Limits.KeysPerDevice = s.sql, 14
	s.restart()
	s.admin = auth.Internal(must(s.Entities.CreateTenant(t.Context(), "Quarry")))
	s.profile = must(s.Entities.Profiles.Save(t.Context(), s.admin, entity.Profile{Name: "pump"}))
	return s
}

func (s *site) restart() { s.Platform = must(platform.Open(s.t.Context(), s.stores)) }

func (s *site) upload(kind ota.Kind, version, content string) uuid.UUID {
	saved := must(s.Entities.OTAPackages.Save(s.t.Context(), s.admin, entity.OTAPackage{ProfileID: s.profile.ID, Type: string(kind), Title: "007", Release: version}))
	return must(s.Entities.UploadOTA(s.t.Context(), s.admin, saved.ID, entity.OTAUpload{
		Name: "fw.bin", ContentType: "a/b", Content: strings.NewReader(content), Checksum: func() (string, string, error) { return "SHA256", "", nil },
	})).ID
}

func (s *site) link() uuid.UUID {
	external := entity.OTAPackage{ProfileID: s.profile.ID, Type: entity.Firmware, Title: "far", Release: "2", URL: new("https://example.com/fw")}
	return must(s.Entities.OTAPackages.Save(s.t.Context(), s.admin, external)).ID
}

func (s *site) equip(firmware uuid.UUID) {
	s.profile.FirmwareID = firmware
	s.profile = must(s.Entities.Profiles.Save(s.t.Context(), s.admin, s.profile))
}

func (s *site) save(device entity.Device) entity.Device {
	return must(s.Entities.Devices.Save(s.t.Context(), s.admin, device))
}

func (s *site) register(prefix string, count int) {
	registrations := make([]entity.Registration, count)
	for i := range registrations {
		registrations[i] = entity.Registration{TenantID: s.admin.TenantID, Name: fmt.Sprint(prefix, i), Profile: "pump"}
	}
	if err := s.Entities.Register(s.t.Context(), registrations); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) count(from string) (count int) {
	s.t.Helper()
	if err := s.sql.Read(s.t.Context()).Raw("SELECT COUNT(*) FROM " + from).Scan(&count).Error; err != nil {
		s.t.Fatal(err)
	}
	return count
}

func (s *site) work() int { return s.count("ota_queue") + s.count("ota_rollout") }

func (s *site) settle() {
	s.t.Helper()
	ctx, stop := context.WithTimeout(s.t.Context(), 30*time.Second)
	stopped := make(chan struct{})
	go func() { s.Updates.Run(ctx); close(stopped) }()
	for s.work() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	stop()
	if <-stopped; s.work() > 0 {
		s.t.Fatal("the roll-out did not end")
	}
}

func show(values []model.Datum) string {
	var parts []string
	for _, datum := range values {
		parts = append(parts, datum.Key+"="+string(must(datum.Value.MarshalJSON())))
	}
	return strings.Join(parts, " ")
}

// wantUpdates settles, and checks what the device is told meanwhile.
func (s *site) wantUpdates(device uuid.UUID, want ...string) {
	s.t.Helper()
	var got []string
	defer s.Live.Subscribe(live.Topic{Kind: live.Attributes, ID: device}, func(update live.Update) {
		got = append(got, string(update.Scope)+" "+show(update.Values)+strings.Join(update.Deleted, ","))
	})()
	for i := range want {
		want[i] = "SHARED_SCOPE " + want[i]
	}
	if s.settle(); !slices.Equal(got, want) {
		s.t.Errorf("updates:\n%q\nwant\n%q", got, want)
	}
}

func (s *site) wantLatest(device uuid.UUID, key, want string) {
	s.t.Helper()
	if got := must(s.Telemetry.Latest(s.t.Context(), device, key))[key].Value; got != model.String(want) {
		s.t.Errorf("%s = %v, want %q", key, got, want)
	}
}

func described(prefix, version, content string) string {
	return fmt.Sprintf(`%[1]s_checksum="%[2]x" %[1]s_checksum_algorithm="SHA256" %[1]s_size=%[3]d %[1]s_tag="007 %[4]s" %[1]s_title="007" %[1]s_version="%[4]s"`,
		prefix, sha256.Sum256([]byte(content)), len(content), version)
}

func TestADeviceHearsOfEachChangeOnce(t *testing.T) {
	s := newSite(t)
	first := s.upload(ota.Firmware, "1.10", "abc")
	device := s.save(entity.Device{Name: "a", Type: "pump", FirmwareID: first})
	s.wantUpdates(device.ID, described("fw", "1.10", "abc"))
	s.wantLatest(device.ID, "target_fw_version", "1.10")
	states := must(s.Telemetry.History(t.Context(), telemetry.Query{Entity: device.ID, Keys: []string{"fw_state"}, EndTs: math.MaxInt32 * 1000, Limit: 9, OldestFirst: true}))["fw_state"]
	if len(states) != 2 || states[0].Value != model.String("QUEUED") || states[1].Value != model.String("INITIATED") {
		t.Errorf("states = %v", states)
	}

	device.Label = new("north")
	device = s.save(device)
	s.equip(s.link())
	s.wantUpdates(device.ID)

	device.FirmwareID = uuid.Nil
	device = s.save(device)
	s.wantUpdates(device.ID, "fw_checksum,fw_checksum_algorithm,fw_size", `fw_tag="far 2" fw_title="far" fw_url="https://example.com/fw" fw_version="2"`)
	s.equip(first)
	s.wantUpdates(device.ID, "fw_url", described("fw", "1.10", "abc"))

	device.FirmwareID, device.SoftwareID = first, s.upload(ota.Software, "3", "de")
	device = s.save(device)
	s.wantUpdates(device.ID, described("sw", "3", "de"))
	s.wantLatest(device.ID, "sw_state", "INITIATED")

	must(s.Entities.MoveDevice(t.Context(), s.admin, device.ID, must(s.Entities.CreateTenant(t.Context(), "Brewery"))))
	const all = "fw_checksum,fw_checksum_algorithm,fw_size,fw_tag,fw_title,fw_version"
	s.wantUpdates(device.ID, all, strings.ReplaceAll(all, "fw", "sw"))
}

func TestAStateThatTheDeviceReportedStays(t *testing.T) {
	s := newSite(t)
	device := s.save(entity.Device{Name: "a", Type: "pump"})
	s.equip(s.upload(ota.Firmware, "1", "abc"))
	reported := []model.Reading{{Key: "fw_state", Time: time.Now().UnixNano(), Value: model.String("UPDATED")}}
	if err := s.Readings.Save(t.Context(), s.admin, device.Subject().EntityID(), reported); err != nil {
		t.Fatal(err)
	}
	s.settle()
	s.wantLatest(device.ID, "fw_state", "UPDATED")
	s.equip(s.link())
	s.settle()
	s.wantLatest(device.ID, "fw_state", "INITIATED")
}

func TestARollOutResumesAfterARestart(t *testing.T) {
	const fleet, told = 230, "attribute WHERE key = 'fw_title'"
	s := newSite(t)
	if s.register("early", fleet); s.work() > 0 {
		t.Error("devices without a package were queued")
	}
	s.equip(s.upload(ota.Firmware, "1", "abc"))
	first := s.Entities.Directory.DeviceByName(s.admin.TenantID, "early0").ID
	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	defer stop()
	s.Live.Subscribe(live.Topic{Kind: live.Attributes, ID: first}, func(live.Update) { stop() })
	s.Updates.Run(ctx)
	if done := s.count(told); done == 0 || done == fleet {
		t.Errorf("%d devices were told by the first transaction", done)
	}

	s.restart()
	s.wantUpdates(first)
	s.register("late", 60)
	moved := s.save(entity.Device{Name: "moved"})
	moved.ProfileID = s.profile.ID
	s.save(moved)
	if err := s.Entities.Devices.Delete(t.Context(), s.admin, s.save(entity.Device{Name: "brief", Type: "pump"}).ID); err != nil {
		t.Fatal(err)
	}
	if s.settle(); s.count(told) != fleet+61 {
		t.Errorf("%d devices were told, want %d", s.count(told), fleet+61)
	}
	s.equip(uuid.Nil)
	if s.settle(); s.count(told) != 0 {
		t.Errorf("%d devices keep a package that was taken away", s.count(told))
	}
}

func TestADeviceWithoutRoomHoldsUpNoOther(t *testing.T) {
	s := newSite(t)
	full, other := s.save(entity.Device{Name: "full", Type: "pump"}), s.save(entity.Device{Name: "other", Type: "pump"})
	for i := range s.Limits.KeysPerDevice {
		key, id := fmt.Sprint(i), full.Subject().EntityID()
		if err := errors.Join(
			s.Readings.Save(t.Context(), s.admin, id, []model.Reading{{Key: key, Time: 1, Value: model.Int(1)}}),
			s.Attributes.Save(t.Context(), s.admin, id, model.SharedScope, []model.Datum{{Key: key, Value: model.Int(1)}}),
		); err != nil {
			t.Fatal(err)
		}
	}
	s.equip(s.upload(ota.Firmware, "1", "abc"))
	s.wantUpdates(other.ID, described("fw", "1", "abc"))
	s.wantLatest(other.ID, "fw_state", "INITIATED")
}

func TestDownloadsShareWhatTheyRead(t *testing.T) {
	s := newSite(t)
	device := s.Entities.Directory.Device(s.save(entity.Device{Name: "a", Type: "pump"}).ID)
	content := make([]byte, 3<<16+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	id := s.upload(ota.Firmware, "1.10", string(content))
	s.equip(id)
	p := must(s.Updates.Assigned(t.Context(), device, ota.Firmware))
	if got := fmt.Sprintln(p.Title, p.Version, p.FileName, p.ContentType, p.Size); got != "007 1.10 fw.bin a/b 196613\n" {
		t.Errorf("package = %s", got)
	}

	before := s.sql.reads.Load()
	for _, size := range []int64{4096, 1000, p.Size} {
		var got []byte
		for offset := int64(0); offset <= p.Size; offset += size {
			chunk := make([]byte, size)
			read, _ := s.Updates.Open(t.Context(), p).ReadAt(chunk, offset)
			got = append(got, chunk[:read]...)
		}
		if !bytes.Equal(got, content) {
			t.Errorf("chunks of %d give another file, of %d bytes", size, len(got))
		}
	}
	if reads := s.sql.reads.Load() - before; reads != 4 {
		t.Errorf("a file of 4 rows took %d reads", reads)
	}

	s.equip(s.link())
	for kind, want := range map[ota.Kind]error{ota.Firmware: ota.ErrExternal, ota.Software: ota.ErrNone} {
		if _, err := s.Updates.Assigned(t.Context(), device, kind); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", kind, err, want)
		}
	}
	if err := s.Entities.OTAPackages.Delete(t.Context(), s.admin, id); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(s.Updates.Open(t.Context(), p)); !errors.Is(err, model.ErrNotFound) {
		t.Errorf("reading a deleted package: %v", err)
	}
}
