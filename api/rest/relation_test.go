package rest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// relatedSite has a hall that contains a line and manages a fan. The line contains a pump and a view of the fan.
// The customer has the line and the pump.
type relatedSite struct {
	*fixture
	hall, line, pump, fan, view model.EntityID
}

func newRelatedSite(t *testing.T) relatedSite {
	s := relatedSite{fixture: newFixture(t)}
	admin := auth.Internal(s.tenant)
	s.hall = *model.IDOf(auth.TypeAsset, must(s.Entities.Assets.Save(t.Context(), admin, entity.Asset{Name: "hall"})).ID)
	s.line = *model.IDOf(auth.TypeAsset, must(s.Entities.Assets.Save(t.Context(), admin, entity.Asset{Name: "line", CustomerID: s.customer})).ID)
	s.pump = *model.IDOf(auth.TypeDevice, s.addDevice(entity.Device{Name: "pump", Type: "pumps", CustomerID: s.customer}).ID)
	s.fan = *model.IDOf(auth.TypeDevice, s.addDevice(entity.Device{Name: "fan"}).ID)
	view := entity.View{Name: "view", Type: "fans", TargetType: auth.TypeDevice, TargetID: s.fan.ID}
	s.view = *model.IDOf(auth.TypeEntityView, must(s.Entities.Views.Save(t.Context(), admin, view)).ID)
	for _, body := range []string{
		relationBody(s.hall, s.line, "Contains"), relationBody(s.hall, s.fan, "Manages"), relationBody(s.line, s.pump, "Contains"), relationBody(s.line, s.view, "Contains"),
	} {
		s.admin.send("POST /api/relation", body).want(200)
	}
	return s
}

func relationBody(from, to model.EntityID, relationType string, more ...string) string {
	return fmt.Sprintf(`{"from":%s,"to":%s,"type":%q%s}`, must(json.Marshal(from)), must(json.Marshal(to)), relationType, strings.Join(more, ""))
}

// relationEnd gives the two parameters that name an entity in a query.
func relationEnd(prefix string, id model.EntityID) string {
	return fmt.Sprintf("&%sId=%s&%[1]sType=%[3]s", prefix, id.ID, id.EntityType)
}

func walkFrom(root model.EntityID, parameters, more string) string {
	return fmt.Sprintf(`{"parameters":{"rootId":%q,"rootType":%q,"direction":"FROM"%s}%s}`, root.ID, root.EntityType, parameters, more)
}

// wantRelated compares the names in a list of entities, or of relations as from>to.
func (r response) wantRelated(want string) {
	r.t.Helper()
	var items []struct{ Name, FromName, ToName string }
	err := json.Unmarshal(r.Body.Bytes(), &items)
	var names []string
	for _, item := range items {
		names = append(names, strings.TrimSuffix(item.Name+item.FromName+">"+item.ToName, ">"))
	}
	if slices.Sort(names); err != nil || items == nil || strings.Join(names, " ") != want {
		r.t.Errorf("%s: %.500s, want %q", r.request, r.Body, want)
	}
}

func TestOneRelation(t *testing.T) {
	s := newRelatedSite(t)
	key := "/relation?relationType=Contains" + relationEnd("from", s.line) + relationEnd("to", s.pump)
	tenant, otherTenant := *model.IDOf(auth.TypeTenant, s.tenant), *model.IDOf(auth.TypeTenant, s.otherTenant)
	const save = "POST /api/v2/relation"
	s.run([]exchange{
		{s.admin, "GET /api" + key, "", 200, `"type":"Contains","typeGroup":"COMMON","version":1,"additionalInfo":null}`},
		{s.customerUser, save, relationBody(s.line, s.pump, "Contains", `,"additionalInfo":{"n":9007199254740993}`), 200, `"version":2,"additionalInfo":{"n":9007199254740993}`},
		{s.admin, "GET /api" + key + "&relationTypeGroup=DASHBOARD", "", 404, `"errorCode":32`},
		{s.stranger, "GET /api" + key, "", 403, ""},
		{s.stranger, "DELETE /api" + key, "", 403, ""},
		{s.admin, "DELETE /api/v2" + key, "", 200, `"version":2`},
		{s.admin, "DELETE /api" + key, "", 404, ""},
		{s.admin, "GET /api/relation", "", 400, "fromId"},
		{s.admin, save, relationBody(s.line, s.pump, " "), 400, "type is blank"},
		{s.admin, save, relationBody(s.line, s.pump, "Feeds", `,"typeGroup":"MINE"`), 400, "typeGroup"},
		{s.admin, save, relationBody(s.line, s.pump, "Feeds", `,"additionalInfo":"`+strings.Repeat("x", 1<<14)+`"`), 400, "additionalInfo"},
		{s.admin, save, relationBody(s.line, *model.IDOf(auth.TypeAsset, s.pump.ID), "Feeds"), 404, ""},
		{s.admin, save, relationBody(tenant, s.hall, "Owns"), 200, ""},
		{s.admin, save, relationBody(otherTenant, s.hall, "Owns"), 403, ""},
		{s.sysAdmin, save, relationBody(tenant, otherTenant, "Owns"), 400, "same tenant"},
		{s.customerUser, save, relationBody(s.line, s.fan, "Contains"), 403, ""},
	})
	s.wantRows(2, "pending_event", "type = 'RELATION_DELETED'")
}

func TestRelationSearches(t *testing.T) {
	s := newRelatedSite(t)
	const list, walk, all = "GET /api/relations/info?", "POST /api/relations/info", `,"maxLevel":0`
	s.admin.send(list+relationEnd("from", s.hall), "").wantRelated("hall>fan hall>line")
	s.admin.send(list+relationEnd("from", s.hall)+"&relationType=Manages", "").wantRelated("hall>fan")
	s.admin.send(list+relationEnd("to", s.line), "").wantRelated("hall>line")
	s.customerUser.send(list+relationEnd("to", s.line), "").wantRelated("")
	s.admin.send(walk, walkFrom(s.hall, "", `,"filters":[]`)).wantRelated("hall>fan hall>line")
	s.admin.send(walk, walkFrom(s.hall, all, `,"filters":[{"relationType":"Manages"},{"entityTypes":["DEVICE"]}]`)).wantRelated("hall>fan line>pump")
	s.customerUser.send(walk, walkFrom(s.line, all, "")).wantRelated("line>pump")

	s.admin.send("POST /api/devices", walkFrom(s.hall, all, `,"deviceTypes":["pumps","default"]`)).wantRelated("pump")
	s.admin.send("POST /api/devices", walkFrom(s.hall, all, `,"deviceTypes":["default"]`)).wantRelated("")
	s.admin.send("POST /api/devices", walkFrom(s.hall, all, `,"relationType":"Manages"`)).wantRelated("fan")
	s.admin.send("POST /api/assets", walkFrom(s.hall, all, `,"assetTypes":["default"]`)).wantRelated("line")
	s.admin.send("POST /api/entityViews", walkFrom(s.hall, all, `,"entityViewTypes":["fans"]`)).wantRelated("view")
	s.run([]exchange{
		{s.admin, "GET /api/relations?" + relationEnd("to", s.fan), "", 200, `"type":"Manages","typeGroup":"COMMON","version":1,"additionalInfo":null}]`},
		{s.admin, "GET /api/relations", "", 400, "fromId"},
		{s.admin, "POST /api/relations", strings.Replace(walkFrom(s.hall, "", ""), "FROM", "UP", 1), 400, "direction"},
		{s.customerUser, walk, walkFrom(s.hall, all, ""), 403, ""},
		{s.stranger, "POST /api/devices", walkFrom(s.hall, all, ""), 403, ""},
	})
}

func TestRelationsAreDeletedInBothDirections(t *testing.T) {
	s := newRelatedSite(t)
	wantLeft := func(want string) {
		t.Helper()
		s.admin.send("POST /api/relations/info", walkFrom(s.hall, `,"maxLevel":0`, "")).wantRelated(want)
	}
	s.customerUser.send("DELETE /api/relations?"+relationEnd("entity", s.line), "").want(200)
	wantLeft("hall>fan hall>line line>view")
	s.admin.send("DELETE /api/relations?"+relationEnd("entity", s.line), "").want(200)
	s.wantRows(1, "relation", "TRUE")
	wantLeft("hall>fan")

	s.admin.send("POST /api/relation", relationBody(s.pump, s.hall, "Feeds")).want(200)
	if err := s.Entities.Assets.Delete(t.Context(), auth.Internal(s.tenant), s.hall.ID); err != nil {
		t.Fatal(err)
	}
	s.wantRows(0, "relation", "TRUE")
}

func TestADeviceThatMovesTakesItsAttributesButNoRelations(t *testing.T) {
	s := newRelatedSite(t)
	id := s.pump.ID.String()
	s.admin.send("POST"+attributesAt+id+"/SERVER_SCOPE", `{"limit":80}`).want(200)
	before := must(s.Attributes.Column(t.Context(), s.tenant, model.ServerScope, "limit"))
	after := must(s.Attributes.Column(t.Context(), s.otherTenant, model.ServerScope, "limit"))
	s.admin.send("POST /api/tenant/"+s.otherTenant.String()+"/device/"+id, "").want(200)

	_, stayed := before.Get(s.pump.ID)
	if moved, _ := after.Get(s.pump.ID); stayed || moved.Value != model.Int(80) {
		t.Errorf("the old tenant sees the attribute: %t; the new one sees %v", stayed, moved)
	}
	s.wantRows(1, "attribute", "tenant_id = ?", s.otherTenant)
	s.wantRows(0, "relation", "to_id = ?", id)
}
