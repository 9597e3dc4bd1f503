package rest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// mappedFile is the body of a bulk import. A column is a type, or "TYPE key".
func mappedFile(file string, update bool, columns ...string) string {
	var mapped []map[string]string
	for _, column := range columns {
		columnType, key, _ := strings.Cut(column, " ")
		mapped = append(mapped, map[string]string{"type": columnType, "key": key})
	}
	return string(must(json.Marshal(map[string]any{"file": file, "mapping": map[string]any{"delimiter": ",", "header": true, "update": update, "columns": mapped}})))
}

func (f *fixture) importedDevice(name string) entity.Device {
	return must(f.Entities.Devices.Named(f.t.Context(), auth.Internal(f.tenant), name))
}

func (f *fixture) wantImportedAttribute(name string, scope model.Scope, key string, want model.Value) {
	f.t.Helper()
	if got := must(f.Attributes.Read(f.t.Context(), f.importedDevice(name).ID, scope, key)); len(got) != 1 || got[0].Value != want {
		f.t.Errorf("%s of %s is %#v, want %#v", key, name, got, want)
	}
}

func TestDeviceListFromASpreadsheet(t *testing.T) {
	f := newFixture(t)
	const file = "label,postcode,name,type\nNorth,01067,pump-1,pump\n,10115,pump-2,pump\nSouth,04109,,pump\n"
	f.admin.send("POST /api/import/devices?dryRun=true", file).want(200, `"imported":2,"created":2`, `postcode=\"01067\"`)
	if f.Entities.Directory.DeviceByName(f.tenant, "pump-1") != nil || f.Entities.Directory.ProfileByName(f.tenant, "pump") != nil {
		t.Fatal("a dry run has stored something")
	}
	f.admin.send("POST /api/import/devices", file).want(200, `"imported":2,"created":2`, `"failed":1,"errors":[{"line":4,"message":"the name is empty`)
	f.wantImportedAttribute("pump-1", model.ServerScope, "postcode", model.String("01067"))
	f.wantImportedAttribute("pump-2", model.ServerScope, "postcode", model.Int(10115))
	token := must(f.Entities.Credentials(t.Context(), auth.Internal(f.tenant), f.importedDevice("pump-1").ID)).CredentialsID
	list := f.admin.send("GET /api/export/devices", "").want(200, "pump-1,pump,North,,,"+token+"\n", "pump-2,pump,,,,").Body.String()

	f.admin.send("POST /api/import/devices?text=Postcode", file).want(200, `"imported":2,"created":0`)
	f.wantImportedAttribute("pump-2", model.ServerScope, "postcode", model.String("10115"))
	f.admin.send("POST /api/import/devices", list).want(200, `"imported":2,"created":0,"points":0,"failed":0`)
	if again := f.admin.send("GET /api/export/devices", "").Body.String(); again != list || f.importedDevice("pump-1").Version != 1 {
		t.Errorf("importing again changed the devices:\n%s\n%s", list, again)
	}
	if seen := f.stranger.send("GET /api/export/devices", "").want(200).Body.String(); strings.Contains(seen, "pump") {
		t.Errorf("another tenant sees %s", seen)
	}
}

func TestTheLastRowOfADeviceHasItsToken(t *testing.T) {
	f := newFixture(t)
	f.admin.send("POST /api/import/devices", "name,token\nmill,kept\n").want(200, `"created":1`)
	f.admin.send("POST /api/import/devices", "name,token\nmill,passing\nmill,kept\n").want(200, `"imported":2`)
	f.admin.send("GET /api/export/devices", "").want(200, "mill,default,,,,kept\n")
}

func TestColumnsOfADeviceList(t *testing.T) {
	f := newFixture(t)
	f.addDevice(entity.Device{Name: "mill", Type: "mills", AdditionalInfo: json.RawMessage(`{"aliases":["m1"]}`)})
	f.admin.send("POST /api/import/devices", "Plant\r\n\r\nDevice Name; Is Gateway;Description;TOKEN;shared:maxRpm;telemetry:hours\r\nmill;yes;=old;secret-1;1450,5;12\r\n").
		want(200, `"imported":1,"created":0,"points":1,"failed":0`)
	mill := f.importedDevice("mill")
	if want := `{"aliases":["m1"],"description":"=old","gateway":true}`; string(mill.AdditionalInfo) != want || mill.Type != "mills" {
		t.Errorf("the device is %+v", mill)
	}
	f.wantImportedAttribute("mill", model.SharedScope, "maxRpm", model.Float(1450.5))
	f.admin.send("GET /api/export/devices?type=mills", "").want(200, "mill,mills,,'=old,true,secret-1\n")
	f.admin.send("GET /api/export/telemetry", "").want(200, ",hours,12\n")
	f.admin.send("POST /api/import/devices", "name,kW\nMühle,(5)\nMu\u0308hle,5\nTotal,10\n").
		want(200, `"imported":3,"created":2`, `\"(5)\" is stored as text`, "a row of totals")
}

func TestABadRowLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	file := "name,type,token,site\n"
	for i := range 600 {
		if i%100 == 50 {
			file += fmt.Sprintf("bad-%d,doomed,token-0,x\n", i)
		} else {
			file += fmt.Sprintf("good-%d,pump,token-%d,x\n", i, i)
		}
	}
	answer := f.admin.send("POST /api/import/devices", file).want(200, `"imported":594,"created":594,"points":0,"failed":6`, "already assigned")
	directory := f.Entities.Directory
	if answer.at("errors.5.line") != "552" || directory.DeviceByName(f.tenant, "bad-50") != nil || directory.ProfileByName(f.tenant, "doomed") != nil {
		t.Errorf("a failed row has left something: %s", answer.Body)
	}
	if list := f.admin.send("GET /api/export/devices", "").Body.String(); strings.Count(list, "\n") != 595 || directory.DeviceByToken("token-49") == nil {
		t.Errorf("the list has %d lines", strings.Count(list, "\n"))
	}
}

func TestThingsBoardBulkImport(t *testing.T) {
	f := newFixture(t)
	const devices = "POST /api/device/bulk_import"
	columns := []string{"NAME", "LABEL", "SERVER_ATTRIBUTE site"}
	f.run([]exchange{
		{f.admin, devices, mappedFile("n,l,s\npump,a,1\n\n,b,2\n", true, columns...), 200, `{"created":1,"updated":0,"errors":1,"errorsList":["Line 4: the name is empty`},
		{f.admin, devices, mappedFile("n,l,s\npump,b,2\n", false, columns...), 200, `{"created":0,"updated":1,"errors":0,"errorsList":[]}`},
		{f.admin, devices, mappedFile("h\nfan,user,pass\n", true, "NAME", "MQTT_USER_NAME", "MQTT_PASSWORD"), 200, `"created":1`},
		{f.admin, devices, mappedFile("h\nboth,t,user\n", true, "NAME", "ACCESS_TOKEN", "MQTT_USER_NAME"), 200, "several kinds of credentials"},
		{f.admin, devices, mappedFile("h\nmeter,h\n", true, "NAME", "SNMP_HOST"), 200, "SNMP_HOST is not supported"},
		{f.admin, devices, mappedFile("", true, "NAME"), 200, `"created":0`},
		{f.admin, "POST /api/asset/bulk_import", mappedFile("h\nHall,building,21.5\n", true, "NAME", "TYPE", "TIMESERIES t"), 200, `"created":1`},
		{f.admin, "GET /api/export/telemetry?entityType=asset&name=Hall", "", 200, ",t,21.5\n"},
		{f.admin, devices, mappedFile("a", true, "LABEL"), 400, "needs a column of the type NAME"},
		{f.admin, devices, mappedFile("a", true, "NAME", "COLOUR"), 400, "mapping.columns[1].type"},
		{f.admin, devices, mappedFile("a", true, "NAME", "TIMESERIES"), 400, "mapping.columns[1].key"},
		{f.admin, devices, `{"file":"a"}`, 400, "mapping"},
		{f.customerUser, devices, mappedFile("h\nmine", true, "NAME"), 403, `"errorCode":20`},
	})
	f.wantImportedAttribute("pump", model.ServerScope, "site", model.Int(1))
	fan := must(f.Entities.Credentials(t.Context(), auth.Internal(f.tenant), f.importedDevice("fan").ID))
	if *f.importedDevice("pump").Label != "b" || fan.CredentialsType != "MQTT_BASIC" || fan.CredentialsID != "user" {
		t.Errorf("the label is %q, and the credentials %+v", *f.importedDevice("pump").Label, fan)
	}
}

func TestHistoryInEachForm(t *testing.T) {
	const want = "\uFEFFdevice,time,key,value\nMühle,2026-01-31T13:30:00Z,on,true\nMühle,2026-01-31T13:30:00Z,t,1234.5\n"
	f := newFixture(t)
	for i, form := range [][2]string{
		{"", "device,time,t,on\nMühle,2026-01-31T13:30:00Z,1234.5,true\n"},
		{"", "Value,Key,TS,Device,unit\n1234.5,t,1769866200000,mühle,°C\nTRUE,on,1769866200,Mühle,\n"},
		{"", "device,time,t,on\nMu\u0308hle,2026-01-31T13:30:00Z,１２３４．５,true\n"},
		{"timeZone=Europe/Berlin&device=M%C3%BChle", "Logger 7\nDate;31.01.2026\n\nDate;Time;t;on;\n31.01.2026;14:30;1.234,5;true;\n;;;;\n"},
		{"timeZone=%2B08:00&dateOrder=mdy", "device\ttime\tt\ton\r\nMühle\t1/31/26 9:30 PM\t1,234.5\ttrue\r\n"},
	} {
		mill := f.addDevice(entity.Device{Name: "Mühle"})
		f.admin.send("POST /api/import/telemetry?"+form[0], form[1]).want(200, `"points":2,"failed":0`)
		if got := f.admin.send("GET /api/export/telemetry", "").Body.String(); got != want {
			t.Errorf("form %d gives %q", i, got)
		}
		f.admin.send("DELETE /api/device/"+mill.ID.String(), "").want(200)
	}
}

func TestFaultsInHistory(t *testing.T) {
	f := newFixture(t)
	f.addDevice(entity.Device{Name: "pump"})
	const upload, head = "POST /api/import/telemetry", "device,time,a,b\n"
	f.run([]exchange{
		{f.admin, upload, head + "pump,1769866200,1,#N/A\n", 200, `"imported":0,"created":0,"points":0,"failed":1`},
		{f.admin, upload, head + "fan,1769866200,1,2\n", 200, `{"line":2,"message":"no device is named \"fan\"`},
		{f.stranger, upload, head + "pump,1769866200,1,2\n", 200, "no device is named"},
		{f.admin, upload, head + "pump,2026-01-31 08:00,1,2\n", 200, `"stopped":"line 2: \"2026-01-31 08:00\" in column \"time\" has no offset`},
		{f.admin, upload + "?dryRun=true&lineOffset=10", head + "pump,1769866200,n/a,\npump,1769866201,2,\n", 200, `"notes":[{"line":12,"message":"\"n/a\" is stored as text`},
		{f.admin, upload + "?dryrun=true", head + "pump,1769866200,1,2\n", 400, "dryrun: unknown query parameter"},
		{f.admin, upload + "?timeZone=Berlin", head, 400, "time zone"},
		{f.admin, upload + "?device=pump", head, 400, "leave out one of the two"},
		{f.admin, upload + "?device=fan", "time,a\n", 404, "no device is named"},
		{f.admin, upload, "time,a\n", 400, "no column is named device"},
		{f.admin, upload, "device,time\n", 400, "no column holds values"},
		{f.customerUser, upload, head, 403, `"errorCode":20`},
	})
	if got := f.admin.send("GET /api/export/telemetry", "").Body.String(); strings.Count(got, "\n") != 1 {
		t.Errorf("failed rows and a dry run have stored %q", got)
	}
	f.admin.send(upload, head+"pump,1769866200,1,2\n").want(200, `"points":2`)
	f.admin.send(upload, "DEVICE,TIME,A\npump,1769866200,1\n").want(200, `\"A\" is a new key beside \"a\"`)
}

func TestAFileMeantForAnotherImportIsRefused(t *testing.T) {
	f := newFixture(t)
	f.run([]exchange{
		{f.admin, "POST /api/import/assets", "name,accessToken\nhall,s3cret", 400, `\"accessToken\" holds the credentials of devices: remove it, or name it \"server:accessToken\"`},
		{f.admin, "POST /api/import/devices", "device,Time,rpm\npump,2026-01-31 14:30,5", 400, "import telemetry"},
		{f.admin, "POST /api/import/devices", "name,server:time,type\na,noon,Default\nb,noon,Default", 200, `the types \"default\" and \"Default\" are two profiles`},
		{f.admin, "GET /api/export/devices?type=pmup", "", 404, "pmup"},
		{f.admin, "GET /api/export/telemetry?type=pmup", "", 404, "pmup"},
	})
}
