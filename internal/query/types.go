package query

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
)

// The types of Key.
const (
	EntityField     = "ENTITY_FIELD"
	TimeSeries      = "TIME_SERIES"
	Attribute       = "ATTRIBUTE"
	ClientAttribute = "CLIENT_ATTRIBUTE"
	SharedAttribute = "SHARED_ATTRIBUTE"
	ServerAttribute = "SERVER_ATTRIBUTE"
	AlarmField      = "ALARM_FIELD"
)

// Key names a field, an attribute or a latest value.
type Key struct {
	Type string `json:"type" doc:"ENTITY_FIELD, TIME_SERIES, ATTRIBUTE (any scope), CLIENT_ATTRIBUTE, SHARED_ATTRIBUTE, SERVER_ATTRIBUTE or ALARM_FIELD."`
	Key  string `json:"key"`
}

// TsValue is a value as text. A missing one is the zero TsValue.
type TsValue struct {
	Ts    int64  `json:"ts"`
	Value string `json:"value"`
}

// EntityFilter picks the entities that a query starts from. Its Type says which other fields count.
type EntityFilter struct {
	Type string `json:"type" doc:"singleEntity, entityList, entityName, entityType, deviceType, assetType, entityViewType, relationsQuery, deviceSearchQuery, assetSearchQuery, entityViewSearchQuery or apiUsageState."`

	SingleEntity     *model.EntityID `json:"singleEntity,omitempty"`
	EntityType       string          `json:"entityType,omitempty"`
	EntityList       []uuid.UUID     `json:"entityList,omitempty"`
	EntityNameFilter string          `json:"entityNameFilter,omitempty" doc:"The start of the name, in any letter case."`

	DeviceType           string   `json:"deviceType,omitempty"`
	DeviceTypes          []string `json:"deviceTypes,omitempty"`
	DeviceNameFilter     string   `json:"deviceNameFilter,omitempty"`
	AssetType            string   `json:"assetType,omitempty"`
	AssetTypes           []string `json:"assetTypes,omitempty"`
	AssetNameFilter      string   `json:"assetNameFilter,omitempty"`
	EntityViewType       string   `json:"entityViewType,omitempty"`
	EntityViewTypes      []string `json:"entityViewTypes,omitempty"`
	EntityViewNameFilter string   `json:"entityViewNameFilter,omitempty"`

	RootEntity            *model.EntityID `json:"rootEntity,omitempty"`
	MultiRoot             bool            `json:"multiRoot,omitempty"`
	MultiRootEntitiesType string          `json:"multiRootEntitiesType,omitempty"`
	MultiRootEntityIDs    []uuid.UUID     `json:"multiRootEntityIds,omitempty"`
	Direction             string          `json:"direction,omitempty" doc:"FROM follows relations out of the root, TO into it."`
	MaxLevel              int             `json:"maxLevel,omitempty" doc:"No limit if 0 or less."`
	FetchLastLevelOnly    bool            `json:"fetchLastLevelOnly,omitempty"`
	RelationType          string          `json:"relationType,omitempty"`
	Filters               []EdgeFilter    `json:"filters,omitempty" doc:"An entity is kept if the relation that reaches it passes any."`
	Negate                bool            `json:"negate,omitempty" doc:"Keep what passes none of the filters."`
}

// EdgeFilter tests a relation and the type of its far end. An empty field lets anything pass.
type EdgeFilter struct {
	RelationType string   `json:"relationType"`
	EntityTypes  []string `json:"entityTypes"`
	Negate       bool     `json:"negate" doc:"Any relation type but this one."`
}

// KeyFilter keeps the entities whose value of Key passes Predicate.
type KeyFilter struct {
	Key       Key                 `json:"key"`
	ValueType string              `json:"valueType" doc:"Not used: the predicate's type decides."`
	Predicate predicate.Predicate `json:"predicate"`
}

// SortOrder orders by one key. Ids break ties.
type SortOrder struct {
	Key       Key    `json:"key"`
	Direction string `json:"direction" doc:"ASC (the default) or DESC."`
}

// PageLink asks for one page.
type PageLink struct {
	PageSize   int        `json:"pageSize"`
	Page       int        `json:"page"`
	TextSearch string     `json:"textSearch" doc:"Text to look for in the keys that are asked for, in any letter case."`
	SortOrder  *SortOrder `json:"sortOrder"`
	Dynamic    bool       `json:"dynamic" doc:"Whether a subscription runs the query again from time to time."`
}

// CountQuery says which entities match.
type CountQuery struct {
	EntityFilter EntityFilter `json:"entityFilter"`
	KeyFilters   []KeyFilter  `json:"keyFilters" doc:"All must hold."`
}

// EntityQuery asks for a page of entities, with some of their values.
type EntityQuery struct {
	EntityFilter EntityFilter `json:"entityFilter"`
	KeyFilters   []KeyFilter  `json:"keyFilters" doc:"All must hold."`
	PageLink     PageLink     `json:"pageLink"`
	EntityFields []Key        `json:"entityFields"`
	LatestValues []Key        `json:"latestValues"`
}

// EntityData is an entity with the values asked for. Latest is by key type, then key.
type EntityData struct {
	EntityID   model.EntityID                `json:"entityId"`
	Latest     map[string]map[string]TsValue `json:"latest"`
	Timeseries map[string][]TsValue          `json:"timeseries"`
	AggLatest  map[string]any                `json:"aggLatest"`
	Subject    auth.Subject                  `json:"-"`
}
