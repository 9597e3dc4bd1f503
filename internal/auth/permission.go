package auth

import (
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/model"
)

// Authority is a user's role.
type Authority string

// ThingsBoard's three roles.
const (
	SysAdmin     Authority = "SYS_ADMIN"
	TenantAdmin  Authority = "TENANT_ADMIN"
	CustomerUser Authority = "CUSTOMER_USER"
)

// Caller is the user on whose behalf something is done. The zero Caller may do nothing.
type Caller struct {
	UserID     uuid.UUID
	Email      string
	TenantID   uuid.UUID // uuid.Nil for a system administrator
	CustomerID uuid.UUID // uuid.Nil except for a customer user
	Authority  Authority
	// Operator may control the pipeline. System administrators always are.
	Operator bool
	// Public marks a visitor of the public customer, who has no UserID and can only read.
	Public bool

	// session has no id for an API key.
	session session
}

// Internal is Millrace itself, acting as an administrator of tenant, or of
// the system if tenant is uuid.Nil.
func Internal(tenant uuid.UUID) Caller {
	if tenant == uuid.Nil {
		return Caller{Email: "system", Authority: SysAdmin, Operator: true}
	}
	return Caller{Email: "system", TenantID: tenant, Authority: TenantAdmin}
}

// ThingsBoard's names for the kinds of thing that permissions cover.
const (
	TypeTenant        = "TENANT"
	TypeTenantProfile = "TENANT_PROFILE"
	TypeCustomer      = "CUSTOMER"
	TypeUser          = "USER"
	TypeAPIKey        = "API_KEY"
	TypeDevice        = "DEVICE"
	TypeDeviceProfile = "DEVICE_PROFILE"
	TypeAsset         = "ASSET"
	TypeAssetProfile  = "ASSET_PROFILE"
	TypeEntityView    = "ENTITY_VIEW"
	TypeDashboard     = "DASHBOARD"
	TypeOTAPackage    = "OTA_PACKAGE"
	TypeRuleChain     = "RULE_CHAIN"
	TypeAlarm         = "ALARM"

	typeAdminSettings = "ADMIN_SETTINGS"
)

// Operation is something done to a Subject. Operations combine with |.
type Operation uint8

// Read and Write cover an entity's telemetry and attributes too.
const (
	Read Operation = 1 << iota
	ReadInfo
	Write
	Create
	Delete
	ReadCredentials
	WriteCredentials
	// Assign gives an entity to a customer or a tenant, or takes it back.
	Assign

	anything = ^Operation(0)
)

// Subject is what permissions need to know of an entity.
type Subject struct {
	Type       string
	ID         uuid.UUID
	Name       string
	TenantID   uuid.UUID // a tenant's is its own id
	CustomerID uuid.UUID // a customer's is its own id
	// Operator marks a user who is one.
	Operator bool
	// SharedWith lists the customers of a dashboard.
	SharedWith []uuid.UUID
	// LaneKey is that of a device, which keeps its events in order with its reports.
	LaneKey uint32
}

// DeviceSubject describes a device of the directory.
func DeviceSubject(d *model.Device) Subject {
	return Subject{Type: TypeDevice, ID: d.ID, Name: d.Name, TenantID: d.TenantID, CustomerID: d.CustomerID, LaneKey: d.LaneKey}
}

// EntityID gives the subject's type and id.
func (s Subject) EntityID() model.EntityID { return model.EntityID{EntityType: s.Type, ID: s.ID} }

// ErrDenied is the answer to a caller who lacks a permission.
var ErrDenied = model.Forbiddenf("You don't have permission to perform this operation!")

// Check gives ErrDenied unless the caller may do op to subject. Every
// decision on access to an entity is made here.
func (c Caller) Check(op Operation, subject Subject) error {
	if c.allowed(subject)&op != op {
		return ErrDenied
	}
	return nil
}

func (c Caller) allowed(subject Subject) Operation {
	switch {
	case c.Authority == SysAdmin:
		return allowedToSysAdmin(subject)
	case subject.TenantID != c.TenantID:
		return 0
	case c.Authority == TenantAdmin:
		return c.allowedToTenantAdmin(subject)
	case c.Public:
		return c.allowedToCustomerUser(subject) & (Read | ReadInfo)
	case c.Authority == CustomerUser:
		return c.allowedToCustomerUser(subject)
	}
	return 0
}

func allowedToSysAdmin(subject Subject) Operation {
	switch {
	case subject.Type == TypeTenant, subject.Type == TypeTenantProfile, subject.Type == typeAdminSettings,
		subject.Type == TypeUser && subject.CustomerID == uuid.Nil:
		return anything
	case subject.Type == TypeDashboard:
		return ReadInfo
	}
	return 0
}

func (c Caller) allowedToTenantAdmin(subject Subject) Operation {
	switch {
	case subject.Type == TypeTenant:
		return Read | ReadInfo | Delete
	case subject.Operator && !c.Operator:
		// Or an API key made for a colleague would make its maker an operator.
		return Read | ReadInfo
	}
	return anything
}

func (c Caller) allowedToCustomerUser(subject Subject) Operation {
	switch {
	case subject.Type == TypeDeviceProfile, subject.Type == TypeAssetProfile, subject.Type == TypeOTAPackage:
		return ReadInfo
	case subject.Type == TypeDashboard && slices.Contains(subject.SharedWith, c.CustomerID):
		return Read | ReadInfo
	case subject.CustomerID != c.CustomerID || c.CustomerID == uuid.Nil:
		return 0
	case subject.Type == TypeAlarm:
		return anything
	case subject.Type == TypeDevice, subject.Type == TypeAsset, subject.Type == TypeEntityView:
		return Read | ReadInfo | Write | ReadCredentials
	case subject.Type == TypeUser && subject.ID == c.UserID:
		return Read | ReadInfo | Write
	case subject.Type == TypeUser, subject.Type == TypeCustomer:
		return Read | ReadInfo
	}
	return 0
}

// Did describes the caller's action on subject for the audit log.
func (c Caller) Did(action string, subject Subject, data any) audit.Entry {
	return audit.Entry{
		TenantID: subject.TenantID, CustomerID: subject.CustomerID, UserID: c.UserID, UserName: c.Email,
		EntityType: subject.Type, EntityID: subject.ID, EntityName: subject.Name, LaneKey: subject.LaneKey, Action: action, Data: data,
	}
}
