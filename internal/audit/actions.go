package audit

// ThingsBoard's names for actions. Its clients refuse a name they do not know.
const (
	Added                  = "ADDED"
	Updated                = "UPDATED"
	Deleted                = "DELETED"
	AssignedToCustomer     = "ASSIGNED_TO_CUSTOMER"
	UnassignedFromCustomer = "UNASSIGNED_FROM_CUSTOMER"
	AssignedToTenant       = "ASSIGNED_TO_TENANT"
	AssignedFromTenant     = "ASSIGNED_FROM_TENANT"
	AttributesUpdated      = "ATTRIBUTES_UPDATED"
	AttributesDeleted      = "ATTRIBUTES_DELETED"
	TimeseriesUpdated      = "TIMESERIES_UPDATED"
	TimeseriesDeleted      = "TIMESERIES_DELETED"
	RelationSaved          = "RELATION_ADD_OR_UPDATE"
	RelationDeleted        = "RELATION_DELETED"
	RelationsDeleted       = "RELATIONS_DELETED"
	AlarmAcknowledged      = "ALARM_ACK"
	AlarmCleared           = "ALARM_CLEAR"
	AlarmDeleted           = "ALARM_DELETE"
	AlarmAssigned          = "ALARM_ASSIGNED"
	AlarmUnassigned        = "ALARM_UNASSIGNED"
	CommentAdded           = "ADDED_COMMENT"
	CommentUpdated         = "UPDATED_COMMENT"
	CommentDeleted         = "DELETED_COMMENT"
	ProvisionSucceeded     = "PROVISION_SUCCESS"
	ProvisionFailed        = "PROVISION_FAILURE"
	CredentialsUpdated     = "CREDENTIALS_UPDATED"
	CredentialsRead        = "CREDENTIALS_READ"
	RPCCall                = "RPC_CALL"
	Login                  = "LOGIN"
	Logout                 = "LOGOUT"
	Lockout                = "LOCKOUT"
	Activated              = "ACTIVATED"
	Suspended              = "SUSPENDED"
)

// eventTypes has the actions that rule chains hear of.
var eventTypes = map[string]string{
	Added:                  "ENTITY_CREATED",
	Updated:                "ENTITY_UPDATED",
	Deleted:                "ENTITY_DELETED",
	AssignedToCustomer:     "ENTITY_ASSIGNED",
	UnassignedFromCustomer: "ENTITY_UNASSIGNED",
	AssignedToTenant:       "ENTITY_ASSIGNED_TO_TENANT",
	AssignedFromTenant:     "ENTITY_ASSIGNED_FROM_TENANT",
	AttributesUpdated:      AttributesUpdated,
	AttributesDeleted:      AttributesDeleted,
	TimeseriesUpdated:      TimeseriesUpdated,
	TimeseriesDeleted:      TimeseriesDeleted,
	RelationSaved:          RelationSaved,
	RelationDeleted:        RelationDeleted,
	RelationsDeleted:       RelationsDeleted,
	AlarmAcknowledged:      AlarmAcknowledged,
	AlarmCleared:           AlarmCleared,
	AlarmDeleted:           AlarmDeleted,
	AlarmAssigned:          AlarmAssigned,
	AlarmUnassigned:        AlarmUnassigned,
	CommentAdded:           "COMMENT_CREATED",
	CommentUpdated:         "COMMENT_UPDATED",
	ProvisionSucceeded:     ProvisionSucceeded,
	ProvisionFailed:        ProvisionFailed,
}
