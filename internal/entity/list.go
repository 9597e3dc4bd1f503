package entity

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// Filter narrows a list.
type Filter func(*gorm.DB) *gorm.DB

// given keeps the rows that meet the condition, or all of them if its value is zero.
func given[V comparable](condition string, value V) Filter {
	return func(query *gorm.DB) *gorm.DB {
		if value == *new(V) {
			return query
		}
		return query.Where(condition, value)
	}
}

// equals is given for a column that many rows share. SQLite takes any "=" for
// selective, and would sort all that it finds instead of following the index of the order.
func equals[V comparable](column string, value V) Filter { return given("NOT "+column+" <> ?", value) }

// OfType keeps the entities of one type, or all of them if it is empty.
func OfType(name string) Filter { return equals("type", name) }

// OfDeviceProfile keeps the devices of one profile, or all of them for uuid.Nil.
func OfDeviceProfile(id uuid.UUID) Filter { return equals("device_profile_id", id) }

// OfAssetProfile keeps the assets of one profile, or all of them for uuid.Nil.
func OfAssetProfile(id uuid.UUID) Filter { return given("asset_profile_id = ?", id) }

// OfTransport keeps the device profiles of one transport type, or all of them if it is empty.
func OfTransport(name string) Filter { return given("transport_type = ?", name) }

// OfActivity keeps the devices that are active, or those that are not.
func OfActivity(active bool) Filter { return equals("active", &active) }

// WithoutPackage keeps the devices that name no OTA package of a type, FIRMWARE or SOFTWARE.
func WithoutPackage(packageType string) Filter {
	column := "firmware_id"
	if packageType == Software {
		column = "software_id"
	}
	return func(query *gorm.DB) *gorm.DB { return query.Where(column+" = ?", uuid.Nil) }
}

// OfTenantOr keeps the users who administer the tenant, and those of one customer.
func OfTenantOr(customer uuid.UUID) Filter {
	return func(query *gorm.DB) *gorm.DB { return query.Where("customer_id IN (?, ?)", uuid.Nil, customer) }
}

// ForMobile drops the dashboards that are hidden from phones, if mobile is true.
func ForMobile(mobile bool) Filter { return given("mobile_hide <> ?", mobile) }

// List reads a page of the entities of the caller's tenant.
func (s *Store[T]) List(ctx context.Context, caller auth.Caller, link db.PageLink, filters ...Filter) (db.Page[T], error) {
	query, err := s.allOf(ctx, caller, auth.Read, caller.TenantID)
	if err != nil {
		return db.Page[T]{}, err
	}
	return s.paginate(query, link, filters)
}

// ListBriefs reads a page of a tenant's entities as Brief does.
func (s *Store[T]) ListBriefs(ctx context.Context, caller auth.Caller, tenant uuid.UUID, link db.PageLink, filters ...Filter) (db.Page[T], error) {
	query, err := s.allOf(ctx, caller, auth.ReadInfo, tenant)
	if err != nil {
		return db.Page[T]{}, err
	}
	return s.paginate(s.brief(query), link, filters)
}

// allOf starts a query of a tenant's entities, if the caller may do op to any of them.
func (s *Store[T]) allOf(ctx context.Context, caller auth.Caller, op auth.Operation, tenant uuid.UUID) (*gorm.DB, error) {
	var unassigned T
	s.meta(&unassigned).TenantID = tenant
	if err := caller.Check(op, s.subject(&unassigned)); err != nil {
		return nil, err
	}
	return s.service.db.Read(ctx).Model(new(T)).Where("tenant_id = ?", tenant), nil
}

func (s *Store[T]) paginate(query *gorm.DB, link db.PageLink, filters []Filter) (db.Page[T], error) {
	for _, filter := range filters {
		query = filter(query)
	}
	return db.Paginate[T](query, link, s.listing)
}

// Types lists, in order, the types of the devices, assets or views that the caller may read.
func (s *Store[T]) Types(ctx context.Context, caller auth.Caller) (types []string, _ error) {
	var own T
	s.meta(&own).TenantID, *s.customer(&own) = caller.TenantID, caller.CustomerID
	if err := caller.Check(auth.Read, s.subject(&own)); err != nil {
		return nil, err
	}
	query := given("customer_id = ?", caller.CustomerID)(s.service.db.Read(ctx).Model(new(T)).Where("tenant_id = ?", caller.TenantID))
	if err := query.Distinct().Order("type").Pluck("type", &types).Error; err != nil {
		return nil, fmt.Errorf("list %s types: %w", s.noun, err)
	}
	return types, nil
}

// customerTitleOf sorts a table's rows by their customer. Those without one come first, in every dialect.
func customerTitleOf(table string) string {
	return "COALESCE((SELECT title FROM customer WHERE customer.id = " + table + ".customer_id), '')"
}
