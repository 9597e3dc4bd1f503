package app_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/platform/platformtest"
)

const olderPassword = "from before the upgrade"

// filled replaces each ${name} of testdata/schema6.sql. Most stand for an id, and a user's API key is the user's name.
func filled(text string) string {
	return os.Expand(text, func(name string) string {
		if user, isHash := strings.CutPrefix(name, "hash of "); isHash {
			return fmt.Sprintf("%x", sha256.Sum256([]byte(user)))
		}
		switch name {
		case "none":
			return uuid.Nil.String()
		case "passwordHash":
			return string(must(bcrypt.GenerateFromPassword([]byte(olderPassword), bcrypt.MinCost)))
		case "rule":
			return apptest.Overheat
		case "now":
			return fmt.Sprint(time.Now().UnixMilli())
		case "soon":
			return fmt.Sprint(time.Now().Add(time.Hour).UnixMilli())
		}
		return uuid.NewSHA1(uuid.Nil, []byte(name)).String()
	})
}

// upgraded is a user of a plant whose database the previous release wrote.
type upgraded struct{ *apptest.Server }

func newUpgraded(t *testing.T) (*plant, upgraded) {
	p := newPlant(t, func(p *plant) {
		place, pool := platformtest.OlderDatabase(t, 6)
		must(pool.ExecContext(t.Context(), filled(string(must(os.ReadFile("testdata/schema6.sql"))))))
		p.database, p.Key = place, "ada"
	})
	return p, upgraded{p.Server}
}

func (u upgraded) as(user string) upgraded {
	return upgraded{&apptest.Server{T: u.T, HTTP: u.HTTP, MQTT: u.MQTT, Key: user}}
}

func (u upgraded) ok(line, body string, parts ...string) string {
	u.T.Helper()
	for i := range parts {
		parts[i] = filled(parts[i])
	}
	return u.Expect(filled(line), filled(body), 200, parts...).Body
}

// edit saves what a read gives, with one member changed.
func (u upgraded) edit(path, id, member string, value any, parts ...string) {
	u.T.Helper()
	entity := apptest.Call[map[string]any](u.Server, filled("GET "+path+"/"+id), "")
	entity[member] = value
	u.Expect("POST "+path, string(must(json.Marshal(entity))), 200, append(parts, fmt.Sprintf("%q:%q", member, value))...)
}

const firstPage = "?pageSize=10&page=0"

func TestUsersAndTenantsSurviveAnUpgrade(t *testing.T) {
	p, ada := newUpgraded(t)
	root, bo := ada.as("root"), ada.as("bo")
	for _, email := range []string{"sysadmin@millrace.local", "ada@example.com", "bo@example.com"} {
		ada.ok("POST /api/auth/login", fmt.Sprintf(`{"username":%q,"password":%q}`, email, olderPassword), `"refreshToken"`)
	}
	ada.ok("GET /api/auth/user", "", `"email":"ada@example.com"`, `"operator":true`, "${quarry}")
	ada.edit("/api/user", "${ada}", "firstName", "Ada", `"version":2`, `"operator":true`)
	ada.ok("GET /api/apiKeys/${ada}"+firstPage, "", `"description":"api-key"`)
	ada.ok("GET /api/audit/logs"+firstPage, "", "${entry}")
	ada.ok("GET /api/usage", "", `"devices":1`)
	ada.ok("POST /api/asset", `{"name":"Pit"}`, `"type":"default"`)

	root.ok("GET /api/tenantInfos"+firstPage, "", `"totalElements":2`, `"tenantProfileName":"Default"`)
	root.edit("/api/tenant", "${quarry}", "city", "Leeds")
	bo.Expect(filled("GET /api/device/${belt}"), "", 403)
	bo.ok("GET /api/alarms"+firstPage, "", `"totalElements":1`, "${leftInBrewery}")
	bo.Expect("POST /api/v1/VAT/telemetry", `{"level":3}`, 200)

	root.ok("DELETE /api/tenant/${brewery}", "")
	bo.Expect("GET /api/auth/user", "", 401)
	p.expectColumn(filled("SELECT id FROM alarm WHERE tenant_id = '${brewery}'"))
	p.restart()
	ada.ok("GET /api/tenant/${quarry}", "", `"city":"Leeds"`)
}

func TestDevicesAlarmsAndCommandsSurviveAnUpgrade(t *testing.T) {
	_, ada := newUpgraded(t)
	ada.ok("GET /api/tenant/deviceInfos"+firstPage+"&textSearch=%C3%BCberg", "", `"totalElements":1`, `"deviceProfileName":"belts"`)
	ada.ok("GET /api/device/${belt}/credentials", "", `"credentialsId":"BELT"`)
	ada.edit("/api/device", "${belt}", "label", "Transfer", `"version":3`, `"aliases":["B-1"]`)
	ada.edit("/api/deviceProfile", "${belts}", "description", "Long conveyors", `"version":5`, `"alarmType":"Overheat"`)
	ada.ok("GET /api/deviceProfile/${belts}/pipeline", "", `"rename":"temperature"`)
	ada.edit("/api/action", "${resume}", "name", "go on")
	ada.ok("GET /api/alarm/TENANT/${quarry}"+firstPage, "", `"totalElements":2`, "${hot}", `"originatorName":"Belt 1"`)
	ada.ok("POST /api/alarm/${hot}/ack", "", `"status":"ACTIVE_ACK"`, `"data":"at 88"`)

	belt := ada.Named("Belt 1")
	belt.Token = "BELT"
	calls := belt.Listen()
	expectCall := func(want string) {
		t.Helper()
		select {
		case call := <-calls:
			expect(t, "the call", call.Topic()+" "+string(call.Payload()), want)
		case <-time.After(apptest.Patience):
			t.Fatalf("no call came; want %s", want)
		}
	}
	expectCall(`v1/devices/me/rpc/request/7 {"method":"stop","params":{}}`)
	belt.Report(`{"t":70}`)
	belt.HasHistory("temperature", "70")
	belt.HasAlarms("CLEARED_ACK")
	expectCall(`v1/devices/me/rpc/request/8 {"method":"resume","params":{}}`)
	ada.ok("GET /api/commands"+firstPage, "", `"totalElements":3`, "${sent}")
	ada.ok("DELETE /api/device/${belt}", "")
}

func TestAlarmsLeftByDeletedDevicesBreakNothing(t *testing.T) {
	p, ada := newUpgraded(t)
	ada.ok("GET /api/alarms"+firstPage, "", `"totalElements":3`, "${leftActive}", "${leftCleared}")
	ada.ok("GET /api/alarm/info/${leftActive}", "", `"originatorName":""`)
	ada.ok("POST /api/alarmsQuery/count", `{"statusList":["ACTIVE"]}`, "2")
	ada.ok("POST /api/alarmsQuery/find", `{"entityFilter":{"type":"singleEntity","singleEntity":{"entityType":"TENANT","id":"${quarry}"}},
		"pageLink":{"pageSize":10,"searchPropagatedAlarms":true},"entityFields":[{"type":"ENTITY_FIELD","key":"name"}]}`, "${hot}", "${leftActive}")
	ada.ok("POST /api/alarm/${leftActive}/comment", `{"comment":{"text":"Scrapped"}}`)
	ada.ok("POST /api/alarm/${leftActive}/assign/${ada}", "", `"email":"ada@example.com"`)
	ada.ok("POST /api/alarm/${leftActive}/clear", "", `"status":"CLEARED_UNACK"`)
	ada.ok("DELETE /api/alarm/${leftCleared}", "")
	p.awaitEvents()
	p.restart()
	ada.ok("GET /api/alarms"+firstPage+"&searchStatus=ACTIVE", "", `"totalElements":1`, "${hot}")
}
