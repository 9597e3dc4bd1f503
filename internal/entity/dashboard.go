package entity

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Dashboard is ThingsBoard's dashboard, kept as a document. Only Title is required.
type Dashboard struct {
	model.Meta
	Title             string             `json:"title" required:"true"`
	Image             *string            `json:"image"`
	MobileHide        bool               `json:"mobileHide"`
	MobileOrder       *int64             `json:"mobileOrder"`
	AssignedCustomers []AssignedCustomer `json:"assignedCustomers" gorm:"serializer:json"`
	Configuration     json.RawMessage    `json:"configuration" gorm:"serializer:json" doc:"Kept as sent."`
	Resources         json.RawMessage    `json:"resources" gorm:"serializer:json" doc:"Kept as sent."`
}

// AssignedCustomer is a customer who may read a dashboard. The server fills in all but the id.
type AssignedCustomer struct {
	CustomerID model.EntityID `json:"customerId" required:"true"`
	Title      string         `json:"title"`
	Public     bool           `json:"public"`
}

// DashboardJSON is a dashboard as ThingsBoard writes it.
type DashboardJSON struct {
	MetaJSON
	Name string `json:"name" doc:"Always the title."`
	Dashboard
}

// JSON gives ThingsBoard's form.
func (d Dashboard) JSON() DashboardJSON {
	return DashboardJSON{Dashboard: d, MetaJSON: metaToJSON(auth.TypeDashboard, d.Meta), Name: d.Title}
}

// Entity gives the stored form.
func (j DashboardJSON) Entity() Dashboard {
	d := j.Dashboard
	d.ID = j.ID.UUID()
	return d
}

// DashboardInfoJSON is a dashboard without its configuration and resources, which two members that are always nil shadow.
type DashboardInfoJSON struct {
	Configuration *struct{} `json:"configuration,omitempty" hidden:"true"`
	Resources     *struct{} `json:"resources,omitempty" hidden:"true"`
	DashboardJSON
}

// InfoJSON gives ThingsBoard's brief form.
func (d Dashboard) InfoJSON() DashboardInfoJSON { return DashboardInfoJSON{DashboardJSON: d.JSON()} }

// published leaves out the customers too, or sharing with many would list each of them for each.
func (d *Dashboard) published() any {
	form := d.InfoJSON()
	form.Image, form.AssignedCustomers = nil, nil
	return form
}

func (d *Dashboard) customerIDs() (ids []uuid.UUID) {
	for _, customer := range d.AssignedCustomers {
		ids = append(ids, customer.CustomerID.ID)
	}
	return ids
}

func (s *Service) dashboardStore() *Store[Dashboard] {
	return &Store[Dashboard]{
		noun: "Dashboard", nameColumn: "title", toJSON: (*Dashboard).published, bulky: []string{"configuration", "resources"},
		listing: db.Listing{
			Sort:   map[string]string{"createdTime": "created_time", "title": "title", "name": "title", "mobileOrder": "mobile_order"},
			Search: []string{"title"},
		},
		meta: func(d *Dashboard) *model.Meta { return &d.Meta },
		subject: func(d *Dashboard) auth.Subject {
			return auth.Subject{Type: auth.TypeDashboard, ID: d.ID, Name: d.Title, TenantID: d.TenantID, SharedWith: d.customerIDs()}
		},
		conceal: concealOtherCustomers, prepare: s.prepareDashboard, deleting: deletingDashboard,
	}
}

func concealOtherCustomers(caller auth.Caller, d *Dashboard) {
	if caller.CustomerID != uuid.Nil {
		d.AssignedCustomers = slices.DeleteFunc(d.AssignedCustomers, func(a AssignedCustomer) bool { return a.CustomerID.ID != caller.CustomerID })
	}
}

func (s *Service) prepareDashboard(c *change, next, _ *Dashboard) (err error) {
	if !isNull(next.Configuration) && members(next.Configuration) == nil {
		return model.Invalidf("configuration must be a JSON object")
	}
	if next.AssignedCustomers, err = s.assignedCustomers(c, next.TenantID, next.customerIDs()); err != nil {
		return err
	}
	return checkFields(field{"title", &next.Title, CheckName}, field{"image", next.Image, checkProse})
}

func deletingDashboard(c *change, old *Dashboard) error {
	if c.cascading {
		return nil
	}
	refusal := model.Invalidf("Dashboard %q is the defaultDashboardId of a profile: change the profile first", old.Title)
	const usesIt = "tenant_id = ? AND default_dashboard_id = ?"
	return cmp.Or(c.refuseIf(refusal, "device_profile", usesIt, old.TenantID, old.ID), c.refuseIf(refusal, "asset_profile", usesIt, old.TenantID, old.ID))
}

// checkDashboard checks the defaultDashboardId of a profile.
func (s *Service) checkDashboard(c *change, tenant, id uuid.UUID) error {
	if id == uuid.Nil {
		return nil
	}
	_, err := s.Dashboards.referent(c, tenant, "defaultDashboardId", id)
	return err
}
