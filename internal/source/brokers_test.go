package source

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/journal"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/servertest"
)

func TestSubscriptionsAddressTheirReports(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, r *rig) {
		mill := must(r.services.Entities.CreateTenant(t.Context(), "Mill"))
		r.config.Subscriptions = append(r.config.Subscriptions,
			SubscriptionConfig{Topic: "mill/+", Tenant: "Mill", Profile: "kilns"}, SubscriptionConfig{Topic: "client/device/#", Tenant: mill.String()})
		r.start()
		r.publish("plant/a/up", `{"rpm":1}`)
		r.publish("mill/x", `[{"deviceCode":"b"},{"deviceCode":"c"}]`, "rubbish")
		r.publish("client/device/belt", `{"deviceCode":"d"}`)
		r.publish("plant/e/up", strings.Repeat("x", 300*maxReportBytes))
		want := []report.Raw{
			{Tenant: mill, Topic: "mill/x", Payload: "rubbish", Profile: "kilns"},
			{Tenant: r.tenant, Code: "a", Topic: "plant/a/up", Payload: `{"rpm":1}`, Profile: "default", CodeInTopic: true},
			{Tenant: mill, Code: "b", Topic: "mill/x", Payload: `{"deviceCode":"b"}`, Profile: "kilns"},
			{Tenant: mill, Code: "c", Topic: "mill/x", Payload: `{"deviceCode":"c"}`, Profile: "kilns"},
			{Tenant: mill, Code: "d", Topic: "client/device/belt", Payload: `{"deviceCode":"d"}`, Profile: "belt"},
			{
				Tenant: r.tenant, Code: "e", Topic: "plant/e/up", Profile: "default", CodeInTopic: true,
				Refusal: "too_large: the report has 600000 bytes and the limit is 2000 (--max-report-bytes)",
			},
		}
		got := r.settled()
		for i := range min(len(got), len(want)) {
			want[i].Trace, want[i].Sender, want[i].Gateway = got[i].Trace, r.all[0].id, true
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
		r.start()
		if again := r.settled(); len(again) != len(want) {
			t.Errorf("%d reports after a restart: some message was not acknowledged", len(again))
		}
	})
}

func TestSessionKeepsMessagesWhileWeAreAway(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, r *rig) {
		r.start()
		r.stop()
		r.publish("plant/pump/up", "while away")
		if _, err := Check(t.Context(), r.config); err != nil {
			t.Fatal(err)
		}
		r.start()
		r.publish("plant/pump/up", numbers(3000)...)
		r.wantPayloads(append([]string{"while away"}, numbers(3000)...)...)
		if status := r.Status()[0]; status != (Status{Name: "site", Connected: true}) {
			t.Errorf("the status is %+v", status)
		}
	})
}

func TestNoAcknowledgementPrecedesItsCommit(t *testing.T) {
	onEveryBroker(t, func(t *testing.T, r *rig) {
		r.start()
		commit := journal.NewCommit()
		r.journal.held.Store(commit)
		r.publish("plant/pump/up", "1")
		eventually(t, "the report is appended", func() bool { raws, _ := r.reports(); return len(raws) == 1 })
		r.journal.held.Store(nil)
		commit.Finish(errors.New("the disk is full"))
		eventually(t, "it has come again", func() bool { raws, _ := r.reports(); return len(raws) == 2 })
		r.wantPayloads("1", "1")
	})
}

func TestRetainedMessageIsOneReport(t *testing.T) {
	onEveryBroker(t, func(_ *testing.T, r *rig) {
		const both, other = `[{"deviceCode":"c","n":1},{"deviceCode":"c","n":2}]`, `{"deviceCode":"d"}`
		r.config.Subscriptions = append(r.config.Subscriptions, SubscriptionConfig{Topic: "shared"})
		r.retain("plant/a/up", "before we came")
		r.start()
		r.publish("plant/a/up", "not retained")
		r.retain("plant/b/up", "live")
		r.retain("plant/b/up", "live")
		r.retain("shared", both)
		r.publish("shared", other)
		want := []string{"before we came", "not retained", "live", "live", `{"deviceCode":"c","n":1}`, `{"deviceCode":"c","n":2}`, other}
		r.wantPayloads(want...)
		r.start()
		r.wantPayloads(want...)

		// As after a crash, only the journal knows of this one.
		r.sql.down.Store(true)
		r.retain("plant/e/up", "unsaved")
		r.wantPayloads(append(want, "unsaved")...)
		r.stop()
		r.sql.down.Store(false)
		r.wipeSession()
		r.retain("plant/f/up", "in the gap")
		r.start()
		r.awaitStatus(true, "no longer had our session")
		r.wantPayloads(append(want, "unsaved", "in the gap")...)
	})
}

func TestRetainedMessageIsKnownOnceTheJournalIsTrimmed(t *testing.T) {
	r := newRig(t, startMochi(t))
	r.start()
	r.retain("plant/a/up", "yesterday")
	r.wantPayloads("yesterday")
	r.stop()
	r.openJournal()
	r.start()
	r.wantPayloads()
}

func TestRemovedSubscriptionEnds(t *testing.T) {
	onEveryBroker(t, func(_ *testing.T, r *rig) {
		both := append(slices.Clone(r.config.Subscriptions), SubscriptionConfig{Topic: "old"})
		r.config.Subscriptions = both
		r.start()
		r.stop()
		r.publish("old", "queued")
		r.config.Subscriptions = both[:1]
		r.start()
		r.wantPayloads()
		r.stop()
		r.publish("old", "not queued")
		r.config.Subscriptions = both
		r.start()
		r.wantPayloads()
	})
}

func TestRefusedSubscriptionIsShown(t *testing.T) {
	inBothVersions(t, startMochi, func(t *testing.T, r *rig) {
		const refusal = `the subscription to "secret/x" was refused`
		r.config.Subscriptions = append(r.config.Subscriptions, SubscriptionConfig{Topic: "secret/x"})
		r.start()
		r.awaitStatus(true, refusal)
		r.publish("plant/pump/up", "1")
		r.wantPayloads("1")
		if _, err := Check(t.Context(), r.config); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("Check() = %v", err)
		}
	})
}

func TestUnknownTenantIsAwaited(t *testing.T) {
	r := newRig(t, startMochi(t))
	r.config.Subscriptions[0].Tenant = "Mill"
	r.launch()
	r.awaitStatus(false, `no tenant has the id or title "Mill"`)
	must(r.services.Entities.CreateTenant(t.Context(), "Mill"))
	r.awaitStatus(true, "")
}

func TestSilentBrokerHoldsUpNothing(t *testing.T) {
	r := newRig(t, startMochi(t))
	proxy := servertest.NewProxy(t, r.address)
	r.config.URL = "mqtt://" + proxy.Address
	r.start()
	proxy.Cut()
	r.publish("plant/pump/up", "1")
	r.wantPayloads("1")
	proxy.Hang()
	r.launch()
	if _, err := Check(within(t, 50*time.Millisecond), r.config); err == nil || !strings.Contains(err.Error(), "no answer to CONNECT") {
		t.Errorf("Check() = %v", err)
	}
}

func TestBrokerRestart(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servertest.Mosquitto)
	r := newRig(t, server.Address)
	r.start()
	server.Kill() // before it has saved anything
	r.awaitStatus(false, server.Address)
	server.Start()
	r.awaitStatus(true, "no longer had our session")
	r.retain("plant/pump/up", "1")
	r.wantPayloads("1")

	r.stop()
	r.publish("plant/pump/speed", "2")
	server.Stop()
	r.launch()
	r.awaitStatus(false, "connection refused")
	server.Start()
	if status := r.awaitStatus(true, ""); status.Error != "" {
		t.Errorf("the status is %+v", status)
	}
	r.devices = nil
	r.wantPayloads("1", "2")
}

func TestSharedSubscriptionSplitsTheMessages(t *testing.T) {
	inBothVersions(t, startMosquitto, func(t *testing.T, first *rig) {
		first.config.Subscriptions[0].Topic = "$share/millrace/plant/${deviceName}/up"
		second := newRig(t, first.address)
		second.config = first.config
		second.config.ClientID = "second"
		first.start()
		second.start()
		first.publish("plant/pump/up", numbers(100)...)
		eventually(t, "each has some, and together all", func() bool {
			some, _ := first.reports()
			others, _ := second.reports()
			got := slices.Sorted(slices.Values(payloadsOf(append(some, others...))))
			return len(some) > 0 && len(others) > 0 && slices.Equal(got, slices.Sorted(slices.Values(numbers(100))))
		})
	})
}

func TestTLSAndPassword(t *testing.T) {
	t.Parallel()
	server := servertest.StartSecure(t, servertest.Mosquitto)
	r := newRig(t, server.Address)
	r.secure = server.TLS()
	r.config.URL, r.config.CAFile, r.config.Username = "mqtts://"+server.Address, server.CAFile, "millrace"
	r.config.CertFile, r.config.KeyFile = server.CAFile, filepath.Join(filepath.Dir(server.CAFile), "key.pem")
	r.config.PasswordFile = filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(r.config.PasswordFile, []byte(servertest.Password+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.start()
	r.publish("plant/pump/up", numbers(2000)...)
	r.wantPayloads(numbers(2000)...)

	for want, spoil := range map[string]func(*BrokerConfig){
		"check username and password": func(c *BrokerConfig) { c.PasswordFile, c.Password = "", servertest.Password+"x" },
		"check caFile":                func(c *BrokerConfig) { c.CAFile = "" },
		"mqtt:// or mqtts://":         func(c *BrokerConfig) { c.URL, c.CAFile, c.CertFile, c.KeyFile = "mqtt://"+server.Address, "", "", "" },
	} {
		config := r.config
		spoil(&config)
		if _, err := Check(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), servertest.Password) {
			t.Errorf("Check() = %v; want %q and no password", err, want)
		}
	}
}

func TestOnlyDenseTrafficIsPaused(t *testing.T) {
	for _, c := range []struct {
		rounds []int
		want   time.Duration
	}{
		{[]int{1, 1}, 0},
		{[]int{5000, 1}, 0},
		{[]int{32, 32}, 0}, // perhaps all that the broker allows in flight
		{[]int{100, 20}, 2 * time.Millisecond},
		{[]int{5000, 20}, usualBeat},
		{[]int{5000, 1000}, maxBeat},
	} {
		var r rhythm
		now := time.Now()
		r.pause(c.rounds[0], now)
		if got := r.pause(c.rounds[1], now); got != c.want {
			t.Errorf("after rounds of %v the pause is %v; want %v", c.rounds, got, c.want)
		}
	}
}
