package query

import (
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// absent is the SQL for a column that a table lacks.
const absent = "NULL"

// kind says where the entities of one type are stored. Its strings are SQL.
type kind struct {
	table                                  string
	tenant, customer, name, subtype, label string
	// details are the columns of the fields that a row does not hold.
	details map[string]string
	// numerous kinds are kept in a catalog.
	numerous bool
	// systemWide kinds are listed across tenants for a system administrator.
	systemWide bool
}

var (
	plainDetails   = map[string]string{"additionalInfo": "additional_info"}
	userDetails    = with(plainDetails, map[string]string{"email": "email", "firstName": "first_name", "lastName": "last_name", "phone": "phone"})
	contactDetails = with(plainDetails, map[string]string{
		"email": "email", "phone": "phone", "country": "country", "state": "state", "city": "city", "address": "address", "address2": "address2", "zip": "zip",
	})
	tenantDetails = with(contactDetails, map[string]string{"region": "region"})
)

func with(base, more map[string]string) map[string]string {
	maps.Copy(more, base)
	return more
}

func assignable(table, label string) *kind {
	return &kind{table: table, tenant: "tenant_id", customer: "customer_id", name: "name", subtype: "type", label: label, details: plainDetails, numerous: true}
}

var kinds = map[string]*kind{
	auth.TypeDevice:        assignable("device", "label"),
	auth.TypeAsset:         assignable("asset", "label"),
	auth.TypeEntityView:    assignable("entity_view", absent),
	auth.TypeDeviceProfile: {table: "device_profile", tenant: "tenant_id", customer: absent, name: "name", subtype: "type", label: absent},
	auth.TypeAssetProfile:  {table: "asset_profile", tenant: "tenant_id", customer: absent, name: "name", subtype: absent, label: absent},
	auth.TypeDashboard:     {table: "dashboard", tenant: "tenant_id", customer: absent, name: "title", subtype: absent, label: "title"},
	auth.TypeOTAPackage:    {table: "ota_package", tenant: "tenant_id", customer: absent, name: "title", subtype: "type", label: absent, details: plainDetails},
	auth.TypeCustomer:      {table: "customer", tenant: "tenant_id", customer: "id", name: "title", subtype: absent, label: "title", details: contactDetails},
	auth.TypeTenant:        {table: "tenant", tenant: "id", customer: absent, name: "title", subtype: absent, label: "title", details: tenantDetails, systemWide: true},
	auth.TypeTenantProfile: {table: "tenant_profile", tenant: absent, customer: absent, name: "name", subtype: absent, label: absent, systemWide: true},
	auth.TypeUser: {
		table: "tb_user", tenant: "tenant_id", customer: "customer_id", name: "email", subtype: "authority",
		label: "TRIM(COALESCE(first_name, '') || ' ' || COALESCE(last_name, ''))", details: userDetails, systemWide: true,
	},
}

func checkEntityType(path, entityType string) error {
	if kinds[entityType] == nil {
		return notOneOf(path, entityType, slices.Sorted(maps.Keys(kinds)))
	}
	return nil
}

func notOneOf(path, given string, allowed []string) error {
	return model.Invalidf("%s is %.40q: it must be one of %s", path, given, strings.Join(allowed, ", "))
}
