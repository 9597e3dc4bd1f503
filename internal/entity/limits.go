package entity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ratelimit"
)

// TenantLimits is the part of a tenant profile's configuration that Millrace uses. Zero is no limit.
type TenantLimits struct {
	MaxDevices            int64 `json:"maxDevices"`
	MaxAssets             int64 `json:"maxAssets"`
	MaxCustomers          int64 `json:"maxCustomers"`
	MaxUsers              int64 `json:"maxUsers"`
	MaxDashboards         int64 `json:"maxDashboards"`
	MaxOtaPackagesInBytes int64 `json:"maxOtaPackagesInBytes"`

	TenantREST   ratelimit.Rate `json:"tenantServerRestLimitsConfiguration"`
	CustomerREST ratelimit.Rate `json:"customerServerRestLimitsConfiguration"`

	TransportTenantMsg                        ratelimit.Rate `json:"transportTenantMsgRateLimit"`
	TransportTenantTelemetryMsg               ratelimit.Rate `json:"transportTenantTelemetryMsgRateLimit"`
	TransportTenantTelemetryDataPoints        ratelimit.Rate `json:"transportTenantTelemetryDataPointsRateLimit"`
	TransportDeviceMsg                        ratelimit.Rate `json:"transportDeviceMsgRateLimit"`
	TransportDeviceTelemetryMsg               ratelimit.Rate `json:"transportDeviceTelemetryMsgRateLimit"`
	TransportDeviceTelemetryDataPoints        ratelimit.Rate `json:"transportDeviceTelemetryDataPointsRateLimit"`
	TransportGatewayMsg                       ratelimit.Rate `json:"transportGatewayMsgRateLimit"`
	TransportGatewayTelemetryMsg              ratelimit.Rate `json:"transportGatewayTelemetryMsgRateLimit"`
	TransportGatewayTelemetryDataPoints       ratelimit.Rate `json:"transportGatewayTelemetryDataPointsRateLimit"`
	TransportGatewayDeviceMsg                 ratelimit.Rate `json:"transportGatewayDeviceMsgRateLimit"`
	TransportGatewayDeviceTelemetryMsg        ratelimit.Rate `json:"transportGatewayDeviceTelemetryMsgRateLimit"`
	TransportGatewayDeviceTelemetryDataPoints ratelimit.Rate `json:"transportGatewayDeviceTelemetryDataPointsRateLimit"`

	MaxWsSessionsPerTenant           int64          `json:"maxWsSessionsPerTenant"`
	MaxWsSessionsPerCustomer         int64          `json:"maxWsSessionsPerCustomer"`
	MaxWsSessionsPerRegularUser      int64          `json:"maxWsSessionsPerRegularUser"`
	MaxWsSessionsPerPublicUser       int64          `json:"maxWsSessionsPerPublicUser"`
	MaxWsSubscriptionsPerTenant      int64          `json:"maxWsSubscriptionsPerTenant"`
	MaxWsSubscriptionsPerCustomer    int64          `json:"maxWsSubscriptionsPerCustomer"`
	MaxWsSubscriptionsPerRegularUser int64          `json:"maxWsSubscriptionsPerRegularUser"`
	MaxWsSubscriptionsPerPublicUser  int64          `json:"maxWsSubscriptionsPerPublicUser"`
	WsMsgQueueLimitPerSession        int64          `json:"wsMsgQueueLimitPerSession"`
	WsUpdatesPerSession              ratelimit.Rate `json:"wsUpdatesPerSessionRateLimit"`

	RPCTTLDays int64 `json:"rpcTtlDays"`

	profileName string
}

// limits reads a member at a time, so that an error can name it.
func (p TenantProfile) limits() (*TenantLimits, error) {
	limits, configuration := &TenantLimits{profileName: p.Name}, members(p.ProfileData.Configuration)
	for _, name := range slices.Sorted(maps.Keys(configuration)) {
		value := configuration[name]
		member, _ := json.Marshal(map[string]json.RawMessage{name: value}) // it was just parsed
		err := json.Unmarshal(member, limits)
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || value[0] == '-' {
			err = errors.New(`a count is a whole number from 0, and a rate is text like "100:1,2000:60"`)
		}
		if err != nil {
			return nil, model.Invalidf("profileData.configuration.%.80s: %v", name, err)
		}
	}
	return limits, nil
}

// maxCount is 0 for a type of entity that has no limit.
func (l *TenantLimits) maxCount(entityType string) int64 {
	switch entityType {
	case auth.TypeDevice:
		return l.MaxDevices
	case auth.TypeAsset:
		return l.MaxAssets
	case auth.TypeCustomer:
		return l.MaxCustomers
	case auth.TypeUser:
		return l.MaxUsers
	case auth.TypeDashboard:
		return l.MaxDashboards
	}
	return 0
}

// countedTables has the types of entity that a tenant profile limits.
var countedTables = map[string]struct{ table, setting string }{
	auth.TypeDevice:    {"device", "maxDevices"},
	auth.TypeAsset:     {"asset", "maxAssets"},
	auth.TypeCustomer:  {"customer", "maxCustomers"},
	auth.TypeUser:      {"tb_user", "maxUsers"},
	auth.TypeDashboard: {"dashboard", "maxDashboards"},
}

// LimitError says that a tenant has as many entities of a type as its profile allows.
type LimitError struct {
	EntityType string
	Limit      int64
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("The tenant has reached its limit of %d (%s in its tenant profile)", e.Limit, countedTables[e.EntityType].setting)
}

// Unwrap makes it a model.ErrForbidden.
func (e *LimitError) Unwrap() error { return model.Forbiddenf("%s", e.Error()) }

// checkCount refuses a new entity, already written, that takes its tenant past a limit.
func (s *Service) checkCount(c *change, added auth.Subject) error {
	state := s.quotas.of(added.TenantID)
	if state.closed {
		return errTenantClosed
	}
	limit := state.limits.maxCount(added.Type)
	if limit == 0 || added.Type == auth.TypeCustomer && added.Name == auth.PublicCustomerTitle {
		return nil
	}
	count, err := countOwned(c.DB, added.TenantID, added.Type)
	if err == nil && count > limit {
		return &LimitError{added.Type, limit}
	}
	return err
}

func countOwned(handle *gorm.DB, tenant uuid.UUID, entityType string) (count int64, _ error) {
	table := countedTables[entityType].table
	if err := handle.Table(table).Where("tenant_id = ?", tenant).Count(&count).Error; err != nil {
		return 0, fmt.Errorf("count the rows of tenant %s in %s: %w", tenant, table, err)
	}
	return count, nil
}

// Usage is what a tenant has, beside what it may have.
type Usage struct {
	Devices       int64 `json:"devices"`
	MaxDevices    int64 `json:"maxDevices"`
	Assets        int64 `json:"assets"`
	MaxAssets     int64 `json:"maxAssets"`
	Customers     int64 `json:"customers"`
	MaxCustomers  int64 `json:"maxCustomers"`
	Users         int64 `json:"users"`
	MaxUsers      int64 `json:"maxUsers"`
	Dashboards    int64 `json:"dashboards"`
	MaxDashboards int64 `json:"maxDashboards"`
}

// Usage counts the entities of the caller's tenant.
func (s *Service) Usage(ctx context.Context, caller auth.Caller) (usage Usage, err error) {
	if err := caller.Check(auth.Read, auth.Subject{Type: auth.TypeTenant, ID: caller.TenantID, TenantID: caller.TenantID}); err != nil {
		return Usage{}, err
	}
	limits := s.TenantLimits(caller.TenantID)
	usage = Usage{
		MaxDevices: limits.MaxDevices, MaxAssets: limits.MaxAssets, MaxCustomers: limits.MaxCustomers,
		MaxUsers: limits.MaxUsers, MaxDashboards: limits.MaxDashboards,
	}
	for entityType, count := range map[string]*int64{
		auth.TypeDevice: &usage.Devices, auth.TypeAsset: &usage.Assets, auth.TypeCustomer: &usage.Customers,
		auth.TypeUser: &usage.Users, auth.TypeDashboard: &usage.Dashboards,
	} {
		if *count, err = countOwned(s.db.Read(ctx), caller.TenantID, entityType); err != nil {
			return Usage{}, err
		}
	}
	return usage, nil
}
