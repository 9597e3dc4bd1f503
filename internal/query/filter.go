package query

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

var filterTypes = []string{
	"singleEntity", "entityList", "entityName", "entityType", "deviceType", "assetType", "entityViewType",
	"relationsQuery", "deviceSearchQuery", "assetSearchQuery", "entityViewSearchQuery", "apiUsageState",
}

// criteria narrow the entities of one type. Empty ones let all pass.
type criteria struct {
	entityType string
	subtypes   []string
	namePrefix string
}

// candidates gives the entities that pass the filter and that the caller may read, in the order of their ids.
func (r *run) candidates(ctx context.Context, f *EntityFilter) ([]*row, error) {
	switch f.Type {
	case "singleEntity":
		return r.single(ctx, "entityFilter.singleEntity", f.SingleEntity)
	case "entityList":
		return r.ofIDs(ctx, "entityFilter.entityType", f.EntityType, f.EntityList)
	case "entityType":
		return r.ofType(ctx, criteria{entityType: f.EntityType})
	case "entityName":
		return r.ofType(ctx, criteria{entityType: f.EntityType, namePrefix: f.EntityNameFilter})
	case "deviceType", "assetType", "entityViewType":
		wanted := f.criteria()
		if len(wanted.subtypes) == 0 {
			return nil, model.Invalidf("entityFilter.%ss is empty: name a type, or use the filter entityType", f.Type)
		}
		return r.ofType(ctx, wanted)
	case "relationsQuery":
		return r.related(ctx, f, f.passes)
	case "deviceSearchQuery", "assetSearchQuery", "entityViewSearchQuery":
		return r.searched(ctx, f)
	case "apiUsageState":
		return nil, nil // usage is counted on request, and is no entity
	default:
		return nil, notOneOf("entityFilter.type", f.Type, filterTypes)
	}
}

// criteria reads the fields of a filter on devices, assets or entity views.
func (f *EntityFilter) criteria() criteria {
	orOlder := func(subtypes []string, older string) []string {
		if len(subtypes) == 0 && older != "" {
			return []string{older}
		}
		return subtypes
	}
	switch {
	case strings.HasPrefix(f.Type, "device"):
		return criteria{auth.TypeDevice, orOlder(f.DeviceTypes, f.DeviceType), f.DeviceNameFilter}
	case strings.HasPrefix(f.Type, "asset"):
		return criteria{auth.TypeAsset, orOlder(f.AssetTypes, f.AssetType), f.AssetNameFilter}
	default:
		return criteria{auth.TypeEntityView, orOlder(f.EntityViewTypes, f.EntityViewType), f.EntityViewNameFilter}
	}
}

func (r *run) ofType(ctx context.Context, wanted criteria) ([]*row, error) {
	if err := checkEntityType("entityFilter.entityType", wanted.entityType); err != nil {
		return nil, err
	}
	rows, err := r.all(ctx, shelf{r.caller.TenantID, wanted.entityType})
	return r.readable(rows, wanted), err
}

// readable gives a new slice of the rows that meet the criteria and that the caller may read.
func (r *run) readable(rows []*row, wanted criteria) []*row {
	subtypes, prefix := setOf(wanted.subtypes), strings.ToLower(wanted.namePrefix)
	kept := make([]*row, 0, len(rows))
	for _, entity := range rows {
		if (len(subtypes) == 0 || subtypes[entity.group.Value().subtype]) &&
			(prefix == "" || strings.HasPrefix(strings.ToLower(entity.name), prefix)) &&
			r.mayRead(entity.subject()) {
			kept = append(kept, entity)
		}
	}
	return kept
}

func (r *run) mayRead(subject auth.Subject) bool { return r.caller.Check(auth.Read, subject) == nil }

// inSet passes over ids that name nothing, or nothing that the caller may read.
func (r *run) inSet(ctx context.Context, ids map[model.EntityID]bool) ([]*row, error) {
	byType := map[string][]uuid.UUID{}
	for id := range ids {
		if kinds[id.EntityType] != nil {
			byType[id.EntityType] = append(byType[id.EntityType], id.ID)
		}
	}
	var rows []*row
	for entityType, ids := range byType {
		found, err := r.some(ctx, shelf{r.caller.TenantID, entityType}, ids)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	slices.SortFunc(rows, byID)
	return r.readable(rows, criteria{}), nil
}

func (r *run) ofIDs(ctx context.Context, typePath, entityType string, ids []uuid.UUID) ([]*row, error) {
	if err := checkEntityType(typePath, entityType); err != nil {
		return nil, err
	}
	set := make(map[model.EntityID]bool, len(ids))
	for _, id := range ids {
		set[model.EntityID{EntityType: entityType, ID: id}] = true
	}
	return r.inSet(ctx, set)
}

// single takes an id whose type may stand for the caller or an owner of the caller.
func (r *run) single(ctx context.Context, path string, id *model.EntityID) ([]*row, error) {
	if id == nil {
		return nil, model.Invalidf("%s is missing: give an entityType and an id", path)
	}
	if current, ok := r.current(id.EntityType); ok {
		id = &current
	}
	return r.ofIDs(ctx, path+".entityType", id.EntityType, []uuid.UUID{id.ID})
}

// current gives the entity that an alias stands for. A tenant administrator's customer has the id uuid.Nil.
func (r *run) current(alias string) (_ model.EntityID, ok bool) {
	switch {
	case alias == currentUser:
		return model.EntityID{EntityType: auth.TypeUser, ID: r.caller.UserID}, true
	case alias == currentCustomer, alias == currentUserOwner && r.caller.CustomerID != uuid.Nil:
		return model.EntityID{EntityType: auth.TypeCustomer, ID: r.caller.CustomerID}, true
	case alias == currentTenant, alias == currentUserOwner:
		return model.EntityID{EntityType: auth.TypeTenant, ID: r.caller.TenantID}, true
	}
	return model.EntityID{}, false
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
