package rest

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
)

func TestProfiles(t *testing.T) {
	f := newFixture(t)
	const save, data = "POST /api/deviceProfile", `{"novel":[1.50,null],"alarms":[{"alarmType":"Hot"}]}`
	chain := `"defaultRuleChainId":` + idJSON("RULE_CHAIN", uuid.New())
	id := f.admin.send(save, `{"name":"kiln","provisionDeviceKey":"k",`+chain+`,"profileData":`+data+`}`).want(200).at("id.id")
	kiln, path := `{"id":`+idJSON("DEVICE_PROFILE", id), "/api/deviceProfile/"+id
	f.admin.send("GET "+path, "").want(200, `"profileData":`+data, chain, `"type":"DEFAULT"`, `"provisionType":"DISABLED"`, `"default":false`)
	if got := string(f.Entities.Directory.Profile(uuid.MustParse(id)).Alarms); got != `[{"alarmType":"Hot"}]` {
		t.Errorf("the directory has alarms %s", got)
	}
	device := "/api/device/" + f.addDevice(entity.Device{Name: "kiln 1", Type: "kiln"}).ID.String()
	first := "/api/deviceProfile/" + f.customerUser.send("GET /api/deviceProfileInfo/default", "").want(200, `"name":"default"`).at("id.id")
	f.run([]exchange{
		{f.admin, save, `{"name":"kiln"}`, 400, "Device profile with such name already exists"},
		{f.admin, save, `{"name":"x","profileData":{"alarms":{}}}`, 400, "profileData.alarms must be an array"},
		{f.admin, save, `{"name":"x","profileData":[]}`, 400, "profileData"},
		{f.admin, save, `{"name":"x","transportType":"PIGEON"}`, 400, "transportType must be one of"},
		{f.admin, save, `{"name":"x","description":"\u0000"}`, 400, "description"},
		{f.admin, save, `{"name":"x","default":true}`, 400, "another profile is the default"},
		{f.stranger, save, `{"name":"x","provisionDeviceKey":"k"}`, 400, "provisionDeviceKey"},
		{f.admin, save, kiln + `,"name":"oven","version":7}`, 409, `"errorCode":35`},
		{f.admin, save, kiln + `,"name":"oven","version":1}`, 200, `"defaultRuleChainId":null`},
		{f.admin, "GET " + device, "", 200, `"type":"oven"`},
		{f.admin, "DELETE " + path, "", 400, "still has devices"},
		{f.admin, "DELETE " + first, "", 400, "default device profile cannot be deleted"},
		{f.admin, "POST " + path + "/default", "{}", 200, `"default":true`},
		{f.admin, save, kiln + `,"name":"oven"}`, 200, `"default":true`},
		{f.admin, "POST /api/device", `{"name":"untyped"}`, 200, `"type":"oven"`},
		{f.admin, "DELETE " + first, "", 200, ""},
		{f.admin, "GET /api/deviceProfiles?pageSize=5&page=0&sortProperty=isDefault", "", 200, `"totalElements":1`},
	})

	var log []string
	f.db.Read(t.Context()).Raw("SELECT action_type || ' ' || entity_name FROM audit_log WHERE user_id = ? AND entity_type = 'DEVICE_PROFILE' ORDER BY id", f.admin.user.ID).Scan(&log)
	if want := []string{"ADDED kiln", "UPDATED oven", "UPDATED default", "UPDATED oven", "UPDATED oven", "DELETED default"}; !slices.Equal(log, want) {
		t.Errorf("audit log %q, want %q", log, want)
	}
}

func TestPipelineSettings(t *testing.T) {
	f := newFixture(t)
	id := f.admin.send("POST /api/deviceProfile", `{"name":"kiln"}`).at("id.id")
	path := "/api/deviceProfile/" + id + "/pipeline"
	f.admin.send("GET "+path, "").wantJSON(`{}`)
	const settings = `{"topics":["site/+/kiln/#"],"timeUnit":"s","limitMs":0,
		"keys":{"t.*":{"type":"number","min":0,"max":900,"rename":"temperature","scale":0.1},"a":{"rename":"b"},"b":{"rename":"a"}}}`
	f.admin.send("POST "+path, settings).wantJSON(settings)
	f.admin.send("POST /api/deviceProfile", `{"id":`+idJSON("DEVICE_PROFILE", id)+`,"name":"oven","version":1}`).want(200)

	for body, complaint := range map[string]string{
		`{"limitMS5":5}`:                                  "limitMS5",
		`{"limitMS5":null}`:                               "limitMS5",
		`{"keys":{"t":{"maximum":5}}}`:                    "keys.t.maximum",
		`{"limitMs":"5"}`:                                 "limitMs",
		`{"limitMs":-1}`:                                  "limitMs must be from 0 to 60000",
		`{"limitMs":60001}`:                               "limitMs",
		`{"timeUnit":"min"}`:                              "timeUnit must be one of s, ms, us, ns",
		`{"topics":["a","a/#/b"]}`:                        "topics[1] is malformed",
		`{"topics":["a/b+"]}`:                             "malformed",
		`{"topics":[""]}`:                                 "blank",
		`{"topics":["#"]}`:                                "v1/",
		`{"topics":["+/devices/#"]}`:                      "v1/",
		`{"topics":["v1/mine"]}`:                          "v1/",
		`{"topics":["$SYS/x"]}`:                           "$",
		`{"keys":{"t":{"type":"float"}}}`:                 "type must be one of",
		`{"keys":{"t":{"min":2,"max":1}}}`:                "min is greater than max",
		`{"keys":{"t":{"scale":0}}}`:                      "scale",
		`{"keys":{"t":{"type":"string","max":1}}}`:        "for numbers",
		`{"keys":{"t.*":{"rename":"u.*"}}}`:               "rename ends in",
		`{"keys":{"t":{"rename":"u"},"u":{}}}`:            "both be stored as",
		`{"keys":{"t.*":{"rename":"u"},"u.*":{"min":0}}}`: "both be stored as",

		`{"keys":{"t":{"rename":"` + strings.Repeat("x", 256) + `"}}}`: "rename is blank or longer than 255 bytes",
	} {
		f.admin.send("POST "+path, body).want(400, complaint)
	}
	f.admin.send("GET "+path, "").wantJSON(settings)
	if profile := f.Entities.Directory.ProfileByTopic(f.tenant, "site/2/kiln/a"); profile == nil || profile.Name != "oven" || profile.Pipeline.Limit() != 0 {
		t.Errorf("the directory has %+v", profile)
	}
}
