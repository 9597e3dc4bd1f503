package provision_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/provision"
)

const (
	creating = "ALLOW_CREATE_NEW_DEVICES"
	checking = "CHECK_PRE_PROVISIONED_DEVICES"
	notFound = `{"errorMsg":"Provision data was not found!","status":"NOT_FOUND"}`
	failure  = `{"errorMsg":"Failed to provision device!","status":"FAILURE"}`
)

var hush = map[string]any{"provisionDeviceSecret": "hush"}

func granted(token string) string {
	return `{"credentialsValue":"` + token + `","credentialsType":"ACCESS_TOKEN","status":"SUCCESS"}`
}

// ask sends the right secret, and members besides.
func (s *site) ask(key, members string) string {
	return string(must(s.Provisioning.Provision(s.t.Context(), fmt.Appendf(nil, `{"provisionDeviceKey":%q,"provisionDeviceSecret":"hush",%s}`, key, members))))
}

func (s *site) wantAnswer(key, members, want string) {
	s.t.Helper()
	if got := s.ask(key, members); got != want || provision.Failed([]byte(got)) != strings.Contains(want, "errorMsg") {
		s.t.Errorf("%s, %.100s: answer %s, want %s", key, members, got, want)
	}
}

func TestDevicesAreCreatedWithEachTypeOfCredentials(t *testing.T) {
	s := newSite(t)
	profile := s.saveProfile(profileOf("pump", creating, hush))
	certificate := string(must(json.Marshal(newCA("own").pem())))
	s.wantAnswer("pump", `"deviceName":" a ","token":"a-token","gateway":null,"credentialsType":null`, granted("a-token"))
	s.wantAnswer("pump", `"deviceName":"b","credentialsType":"MQTT_BASIC","username":"u","password":1234,"clientId":null,"gateway":true`,
		`{"credentialsValue":{"clientId":"","password":"1234","userName":"u"},"credentialsType":"MQTT_BASIC","status":"SUCCESS"}`)
	s.wantAnswer("pump", `"deviceName":"c","credentialsType":"X509_CERTIFICATE","hash":`+certificate,
		`{"credentialsValue":`+certificate+`,"credentialsType":"X509_CERTIFICATE","status":"SUCCESS"}`)
	if a, b := s.Entities.Directory.DeviceByToken("a-token"), s.device("b"); a.Name != "a" || a.ProfileID != profile.ID || a.Gateway || !b.Gateway {
		t.Errorf("devices = %+v, %+v", a, b)
	}

	var answer struct{ CredentialsValue string }
	_ = json.Unmarshal([]byte(s.ask("pump", `"deviceName":null,"credentialsType":"MQTT_BASIC","username":null`)), &answer)
	if nameless := s.Entities.Directory.DeviceByToken(answer.CredentialsValue); nameless == nil || len(nameless.Name) != 20 {
		t.Errorf("token %q is that of %+v", answer.CredentialsValue, nameless)
	}
	if state := must(s.Attributes.Read(t.Context(), s.device("a").ID, model.ServerScope, "provisionState")); state[0].Value != model.String("provisioned") {
		t.Errorf("provisionState = %v", state)
	}
	s.wantColumn("SELECT action_type FROM audit_log WHERE entity_name = 'a' ORDER BY id", "ADDED", "CREDENTIALS_UPDATED", "PROVISION_SUCCESS")
	s.wantColumn(`SELECT type FROM pending_event WHERE metadata LIKE '%"entityName":"a"%' ORDER BY seq`, "ENTITY_CREATED", "PROVISION_SUCCESS")
	s.wantColumn("SELECT action_data FROM audit_log WHERE action_data LIKE '%hush%' OR action_data LIKE '%a-token%'")
	s.wantColumn("SELECT data FROM pending_event WHERE data LIKE '%hush%' OR data LIKE '%a-token%'")
}

func TestStrangersCostNoSQL(t *testing.T) {
	s := newSite(t)
	s.saveProfile(profileOf("pump", creating, hush))
	s.saveProfile(profileOf("blank", creating, map[string]any{"provisionDeviceSecret": ""}))
	s.saveProfile(profileOf("unset", creating, nil))
	off := s.saveProfile(profileOf("off", creating, hush))
	off.ProvisionType = "DISABLED"
	s.saveProfile(off)
	authority := newCA("root").pem()
	s.saveProfile(chainProfile("chain", authority, "", true))

	s.wantNoSQL(func() {
		for _, pair := range [][2]string{{"pump", "hus"}, {"pump", ""}, {"other", "hush"}, {"", "hush"}, {"blank", ""}, {"unset", ""}, {"off", "hush"}, {"chain", authority}} {
			body := must(json.Marshal(map[string]string{"provisionDeviceKey": pair[0], "provisionDeviceSecret": pair[1]}))
			if got, err := s.Provisioning.Provision(t.Context(), body); string(got) != notFound || !provision.Failed(got) {
				t.Errorf("%s: %s, %v", body, got, err)
			}
		}
		for body, want := range map[string]string{
			``: "required", `[]`: "JSON object", `{"provisionDeviceKey":"pump"`: "JSON object", `{"provisionDeviceKey":"pump","provisionDeviceSecret":null}`: "required",
			`{"token":{}}`: "token must be", `{"provisionDeviceKey":"","provisionDeviceSecret":"","credentialsType":"PIN"}`: "credentialsType", strings.Repeat(" ", 1<<20): "limit",
		} {
			if _, err := s.Provisioning.Provision(t.Context(), []byte(body)); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80s: %v, want %s", body, err, want)
			}
		}
		s.Provisioning.Used(uuid.New())
	})
}

func TestARefusalLeavesOnlyItsReason(t *testing.T) {
	s := newSite(t)
	s.saveProfile(profileOf("pump", creating, hush))
	s.saveDevice(entity.Device{Name: "by hand", Type: "pump", AccessToken: "taken"})
	for _, members := range []string{`"deviceName":"by hand"`, `"deviceName":" "`, `"deviceName":"a\u0000"`, `"deviceName":"a","token":"taken"`} {
		s.wantAnswer("pump", members, failure)
	}
	system := auth.Internal(uuid.Nil)
	plan := must(s.Entities.TenantProfiles.Default(t.Context(), system))
	plan.ProfileData.Configuration = json.RawMessage(`{"maxDevices":1}`)
	must(s.Entities.TenantProfiles.Save(t.Context(), system, plan))
	s.wantAnswer("pump", `"deviceName":"a"`, failure)

	s.wantColumn("SELECT name FROM device", "by hand")
	s.wantColumn("SELECT entity_name || ': ' || substr(action_failure_details, 1, 19) FROM audit_log WHERE action_type = 'PROVISION_FAILURE' ORDER BY id",
		"by hand: the device exists, ", "pump: deviceName is blank", "pump: deviceName holds a ", "pump: Device credentials ", "pump: The tenant has reac")
	s.wantColumn("SELECT originator_type FROM pending_event WHERE type = 'PROVISION_FAILURE'", "DEVICE")
}

func TestALostReplyCanBeFetchedUntilTheFirstLogin(t *testing.T) {
	s := newSite(t)
	s.saveProfile(profileOf("pump", creating, hush))
	s.saveProfile(profileOf("fan", creating, hush))
	first := s.ask("pump", `"deviceName":"a"`)
	s.wantAnswer("pump", `"deviceName":"own","token":"mine"`, granted("mine"))
	s.ask("pump", `"deviceName":"rekeyed"`)
	must(s.Entities.SaveCredentials(t.Context(), s.admin, entity.Credentials{DeviceID: s.device("rekeyed").ID, CredentialsType: "ACCESS_TOKEN", CredentialsID: "new"}))
	s.restart()

	s.wantAnswer("pump", `"deviceName":"a"`, first)
	s.wantAnswer("fan", `"deviceName":"a"`, failure)
	s.wantAnswer("pump", `"deviceName":"own"`, failure)
	s.wantAnswer("pump", `"deviceName":"own","token":"mine"`, granted("mine"))
	s.wantAnswer("pump", `"deviceName":"rekeyed"`, failure)

	s.Provisioning.Used(s.device("a").ID)
	s.wantAnswer("pump", `"deviceName":"a"`, failure)
	for deadline := time.Now().Add(20 * time.Second); len(s.column("SELECT digest FROM provision_retry")) > 2; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the login was not stored")
		}
	}
	s.restart()
	s.wantAnswer("pump", `"deviceName":"a"`, failure)
}

func TestRequestsAtOnceMakeOneDevice(t *testing.T) {
	s := newSite(t)
	s.saveProfile(profileOf("pump", creating, hush))
	answers := make([]string, 16)
	var askers sync.WaitGroup
	for i := range answers {
		askers.Go(func() { answers[i] = s.ask("pump", fmt.Sprintf(`"deviceName":"a","token":"t%d"`, i)) })
	}
	askers.Wait()
	winner := granted(s.credentials(s.device("a").ID).CredentialsID)
	if all := strings.Join(answers, ""); strings.Count(all, winner) != 1 || strings.Count(all, failure) != len(answers)-1 {
		t.Errorf("answers = %s", all)
	}
}

func TestAPreProvisionedDeviceGetsItsCredentialsOnce(t *testing.T) {
	s := newSite(t)
	s.saveProfile(profileOf("pump", checking, hush))
	device := s.saveDevice(entity.Device{Name: "a", Type: "pump", AccessToken: "a-token"})
	s.saveDevice(entity.Device{Name: "fan"})
	s.wantAnswer("pump", `"deviceName":"unknown"`, failure)
	s.wantAnswer("pump", `"deviceName":"fan"`, failure)
	for range 2 {
		s.wantAnswer("pump", `"deviceName":"a","token":"ignored","gateway":true`, granted("a-token"))
	}
	s.Provisioning.Used(device.ID)
	s.wantAnswer("pump", `"deviceName":"a","token":"ignored","gateway":true`, failure)
	if s.device("a").Gateway {
		t.Error("a device that was entered by hand made itself a gateway")
	}
	if err := s.Attributes.Delete(t.Context(), s.admin, device.Subject().EntityID(), model.ServerScope, []string{"provisionState"}); err != nil {
		t.Fatal(err)
	}
	s.wantAnswer("pump", `"deviceName":"a"`, granted("a-token"))
}
