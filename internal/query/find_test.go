package query_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

const allDevices = `"entityFilter":{"type":"entityType","entityType":"DEVICE"}`

func TestEntityFiltersFindWhatTheCallerMayRead(t *testing.T) {
	p := newPlant(t)
	site, hall := p.asset("site", "site", uuid.Nil), p.asset("hall", "hall", p.customer)
	pump, spare, fan := p.device("Pump 1", "pump", p.customer), p.device("pump_2", "pump", uuid.Nil), p.device("fan", "fan", p.customer)
	view := must(p.Entities.Views.Save(t.Context(), p.admin, entity.View{Name: "window", Type: "brief", TargetType: spare.EntityType, TargetID: spare.ID, CustomerID: p.customer}))
	must(p.Entities.Dashboards.Save(t.Context(), p.admin, entity.Dashboard{Title: "private"}))
	shared := []entity.AssignedCustomer{{CustomerID: *model.IDOf(auth.TypeCustomer, p.customer)}}
	must(p.Entities.Dashboards.Save(t.Context(), p.admin, entity.Dashboard{Title: "shared", AssignedCustomers: shared}))
	p.relate(site, "Contains", hall)
	p.relate(hall, "Contains", pump)
	p.relate(hall, "Contains", spare)
	p.relate(hall, "Manages", fan)
	p.relate(hall, "Manages", pump)
	p.relate(hall, "Shows", *model.IDOf(auth.TypeEntityView, view.ID))
	stranger := auth.Internal(must(p.Entities.CreateTenant(t.Context(), "Brewery")))
	fromSite, fromHall := `"direction":"FROM","rootEntity":`+encode(site), `"direction":"FROM","rootEntity":`+encode(hall)

	for _, c := range []struct{ filter, admin, driver string }{
		{`"singleEntity","singleEntity":` + encode(spare), "pump_2", ""},
		{`"singleEntity","singleEntity":{"entityType":"ASSET","id":` + encode(pump.ID) + `}`, "", ""},
		{`"singleEntity","singleEntity":{"entityType":"CURRENT_CUSTOMER"}`, "", "Haulier"},
		{`"entityList","entityType":"DEVICE","entityList":` + encode([]uuid.UUID{spare.ID, fan.ID, fan.ID, uuid.New()}), "fan,pump_2", "fan"},
		{`"entityName","entityType":"DEVICE","entityNameFilter":"PUMP"`, "Pump 1,pump_2", "Pump 1"},
		{`"entityName","entityType":"DEVICE","entityNameFilter":"pump_"`, "pump_2", ""},
		{`"entityType","entityType":"DASHBOARD"`, "private,shared", "shared"},
		{`"entityType","entityType":"USER"`, "admin@example.com,driver@example.com", "driver@example.com"},
		{`"entityName","entityType":"TENANT","entityNameFilter":"q"`, "Quarry", ""},
		{`"entityName","entityType":"ASSET_PROFILE","entityNameFilter":"h"`, "hall", ""},
		{`"entityName","entityType":"DEVICE_PROFILE","entityNameFilter":"f"`, "fan", ""},
		{`"entityType","entityType":"TENANT_PROFILE"`, "", ""},
		{`"entityType","entityType":"OTA_PACKAGE"`, "", ""},
		{`"deviceType","deviceType":"pump"`, "Pump 1,pump_2", "Pump 1"},
		{`"deviceType","deviceTypes":["pump","fan"],"deviceNameFilter":"F"`, "fan", "fan"},
		{`"assetType","assetTypes":["site"]`, "site", ""},
		{`"entityViewType","entityViewType":"brief"`, "window", "window"},
		{`"relationsQuery",` + fromSite, "Pump 1,fan,hall,pump_2,window", ""},
		{`"relationsQuery","maxLevel":1,` + fromSite, "hall", ""},
		{`"relationsQuery","maxLevel":2,"fetchLastLevelOnly":true,` + fromSite, "Pump 1,fan,pump_2,window", ""},
		{`"relationsQuery","direction":"TO","rootEntity":` + encode(pump), "hall,site", "hall"},
		{`"relationsQuery","filters":[{"relationType":"Contains","entityTypes":["DEVICE"]}],` + fromHall, "Pump 1,pump_2", "Pump 1"},
		{`"relationsQuery","filters":[{"relationType":"Contains","entityTypes":["DEVICE"],"negate":true}],` + fromHall, "Pump 1,fan", "Pump 1,fan"},
		{`"relationsQuery","negate":true,"filters":[{"entityTypes":["DEVICE"]}],` + fromHall, "window", "window"},
		{`"relationsQuery","direction":"TO","maxLevel":1,"multiRoot":true,"multiRootEntitiesType":"DEVICE","multiRootEntityIds":` + encode([]uuid.UUID{fan.ID, spare.ID}), "hall", "hall"},
		{`"deviceSearchQuery","relationType":"Manages","deviceTypes":["fan"],` + fromSite, "fan", ""},
		{`"assetSearchQuery",` + fromSite, "hall", ""},
		{`"entityViewSearchQuery","entityViewTypes":["brief"],` + fromHall, "window", "window"},
	} {
		filter := `"entityFilter":{"type":` + c.filter + "}"
		p.wantNames(p.admin, filter, c.admin)
		p.wantNames(p.driver, filter, c.driver)
		p.wantNames(stranger, filter, "")
	}
	system := auth.Internal(uuid.Nil)
	p.wantNames(system, allDevices, "")
	p.wantNames(system, `"entityFilter":{"type":"entityType","entityType":"TENANT"}`, "Brewery,Quarry")
	p.wantNames(system, `"entityFilter":{"type":"entityType","entityType":"USER"}`, "admin@example.com")
	p.wantNames(system, `"entityFilter":{"type":"entityType","entityType":"TENANT_PROFILE"}`, "Default")
}

func TestValuesOfEachKeyType(t *testing.T) {
	p := newPlant(t)
	device := must(p.Entities.Devices.Save(t.Context(), p.admin, entity.Device{
		Name: "P1", Type: "pump", Label: new("Sump"), CustomerID: p.customer, AdditionalInfo: []byte(`{"a":1}`),
	}))
	p.setLatest(device.ID, "flow", model.Float(2e7))
	p.setLatest(device.ID, "hidden", model.Int(1))
	p.setAttribute(model.ClientScope, model.Datum{Key: "mode", Ts: 9, Value: model.String("client")}, device.ID)
	p.setAttribute(model.SharedScope, model.Datum{Key: "mode", Ts: 5, Value: model.String("shared")}, device.ID)
	view := must(p.Entities.Views.Save(t.Context(), p.admin, entity.View{
		Name: "V", Type: "v", TargetType: auth.TypeDevice, TargetID: device.ID, Keys: entity.ViewKeys{Timeseries: []string{"flow"}},
	}))
	for id, values := range map[model.EntityID]map[string]string{
		{EntityType: auth.TypeDevice, ID: device.ID}: {
			"TIME_SERIES flow": "2.0E7", "TIME_SERIES none": "", "ATTRIBUTE mode": "client", "SHARED_ATTRIBUTE mode": "shared", "SERVER_ATTRIBUTE mode": "",
			"ENTITY_FIELD createdTime": fmt.Sprint(device.CreatedTime), "ENTITY_FIELD entityType": "DEVICE", "ENTITY_FIELD type": "pump",
			"ENTITY_FIELD displayName": "Sump", "ENTITY_FIELD additionalInfo": `{"a":1}`, "ENTITY_FIELD email": "",
			"ENTITY_FIELD ownerName": "Haulier", "ENTITY_FIELD ownerType": "CUSTOMER",
		},
		{EntityType: auth.TypeEntityView, ID: view.ID}:   {"TIME_SERIES flow": "2.0E7", "TIME_SERIES hidden": "", "ENTITY_FIELD displayName": "V"},
		{EntityType: auth.TypeCustomer, ID: p.customer}:  {"ENTITY_FIELD title": "Haulier", "ENTITY_FIELD city": "Leeds", "ENTITY_FIELD ownerName": "Quarry"},
		{EntityType: auth.TypeUser, ID: p.driver.UserID}: {"ENTITY_FIELD email": "driver@example.com", "ENTITY_FIELD displayName": "Ada Low"},
	} {
		q := query.EntityQuery{EntityFilter: query.EntityFilter{Type: "singleEntity", SingleEntity: &id}, PageLink: query.PageLink{PageSize: 1}}
		for key := range values {
			keyType, name, _ := strings.Cut(key, " ")
			q.LatestValues = append(q.LatestValues, query.Key{Type: keyType, Key: name})
		}
		latest := must(p.Queries.Find(t.Context(), p.admin, q)).Data[0].Latest
		for _, key := range q.LatestValues {
			wanted := values[key.Type+" "+key.Key]
			if got, ok := latest[key.Type][key.Key]; !ok || got.Value != wanted || (got.Ts == 0) != (wanted == "") {
				t.Errorf("%v of a %s is %+v, want %q", key, id.EntityType, got, wanted)
			}
		}
	}
}

func TestDynamicValues(t *testing.T) {
	p := newPlant(t)
	limit := func(of uuid.UUID, value int64) {
		p.setAttribute(model.ServerScope, model.Datum{Key: "limit", Ts: 1, Value: model.Int(value)}, of)
	}
	devices := []model.EntityID{p.device("a", "", p.customer), p.device("b", "", p.customer), p.device("c", "", p.customer), p.device("d", "", uuid.Nil)}
	for i, device := range devices {
		p.setLatest(device.ID, "rpm", model.Int(int64(10*(i+1))))
	}
	limit(devices[0].ID, 5)
	limit(p.customer, 25)
	limit(p.tenant, 15)
	limit(p.admin.UserID, 35)
	for _, c := range []struct {
		source        string
		inherit       bool
		admin, driver string
	}{
		{"CURRENT_DEVICE", false, "a", "a"},
		{"CURRENT_DEVICE", true, "a,c,d", "a,c"},
		{"CURRENT_USER", false, "d", ""},
		{"CURRENT_USER", true, "d", "c"},
		{"CURRENT_CUSTOMER", false, "", "c"},
		{"CURRENT_CUSTOMER", true, "b,c,d", "c"},
		{"CURRENT_TENANT", false, "b,c,d", ""}, // a customer may not learn the tenant's attributes
	} {
		members := fmt.Sprintf(`%s,"keyFilters":[{"key":{"type":"TIME_SERIES","key":"rpm"},"predicate":{"type":"NUMERIC","operation":"GREATER",
			"value":{"defaultValue":99,"dynamicValue":{"sourceType":%q,"sourceAttribute":"limit","inherit":%t}}}}]`, allDevices, c.source, c.inherit)
		p.wantNames(p.admin, members, c.admin)
		p.wantNames(p.driver, members, c.driver)
	}
}

func TestValuesOfMixedTypesHaveOneOrder(t *testing.T) {
	p := newPlant(t)
	ascending := []model.Value{
		model.Bool(false), model.Bool(true), model.Int(math.MinInt64), model.Int(math.MinInt64 + 1), model.Float(2.5), model.String("09.50"), model.Int(10),
		model.Int(math.MaxInt64 - 1), model.Int(math.MaxInt64), model.Float(1 << 63), model.String("high"), model.String("low"),
	}
	p.device("missing", "", uuid.Nil)
	names := make([]string, len(ascending))
	for i := len(ascending) - 1; i >= 0; i-- {
		names[i] = fmt.Sprint(i)
		p.setLatest(p.device(names[i], "", uuid.Nil).ID, "v", ascending[i])
	}
	p.wantNames(p.admin, allDevices+`,"pageLink":{"sortOrder":{"key":{"type":"TIME_SERIES","key":"v"}}}`, strings.Join(names, ",")+",missing")
}

func TestCatalogFollowsChangesInBulk(t *testing.T) {
	p := newPlant(t)
	p.device("P1", "pump", p.customer)
	p.asset("H1", "hall", p.customer)
	const owned = `,"keyFilters":[{"key":{"type":"ENTITY_FIELD","key":"ownerType"},"predicate":{"type":"STRING","operation":"EQUAL","value":{"defaultValue":"CUSTOMER"}}}]`
	const blowers, sheds = `"entityFilter":{"type":"deviceType","deviceType":"blower"}`, `"entityFilter":{"type":"assetType","assetType":"shed"}`
	p.wantNames(p.admin, blowers, "")
	p.wantNames(p.admin, sheds, "")

	profile, assetProfile := must(p.Entities.Profiles.Named(t.Context(), p.admin, "pump")), must(p.Entities.AssetProfiles.Named(t.Context(), p.admin, "hall"))
	profile.Name, assetProfile.Name = "blower", "shed"
	must(p.Entities.Profiles.Save(t.Context(), p.admin, profile))
	must(p.Entities.AssetProfiles.Save(t.Context(), p.admin, assetProfile))
	p.wantNames(p.admin, blowers+owned, "P1")
	p.wantNames(p.admin, sheds+owned, "H1")

	check(p.Entities.Customers.Delete(t.Context(), p.admin, p.customer))
	p.wantNames(p.admin, blowers+owned, "")
	p.wantNames(p.admin, sheds+owned, "")
}

func TestAMovedDeviceChangesCatalogs(t *testing.T) {
	p := newPlant(t)
	device, stranger := p.device("P1", "pump", uuid.Nil), auth.Internal(must(p.Entities.CreateTenant(t.Context(), "Brewery")))
	p.wantNames(p.admin, allDevices, "P1")
	p.wantNames(stranger, allDevices, "")
	must(p.Entities.MoveDevice(t.Context(), p.admin, device.ID, stranger.TenantID))
	p.wantNames(p.admin, allDevices, "")
	p.wantNames(stranger, allDevices, "P1")
}

func TestNoChangeIsLostToALoadOrToAFailedQuery(t *testing.T) {
	p := newPlant(t)
	const size, writers, writes = 2000, 3, 10
	p.fleet(size, func(int) string { return "pump" })
	ended, end := context.WithCancel(t.Context())
	end()
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for i := range writes {
				name := fmt.Sprintf("new %d.%d", writer, i)
				p.device(name, "pump", uuid.Nil)
				_, _ = p.Queries.Count(ended, p.admin, decode[query.CountQuery]("{"+allDevices+"}"))
				p.wantNames(p.admin, `"entityFilter":{"type":"deviceType","deviceType":"pump","deviceNameFilter":"`+name+`"}`, name)
			}
		})
	}
	group.Wait()
	if got := must(p.Queries.Count(t.Context(), p.admin, decode[query.CountQuery]("{"+allDevices+"}"))); got != size+writers*writes {
		t.Errorf("counted %d devices, want %d", got, size+writers*writes)
	}
}
