package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/predicate"
)

const (
	maxKeyFilters    = 32
	maxPredicates    = 256
	maxDynamicValues = 16
)

// ThingsBoard's names for entities that depend on who asks, or on the entity being tested.
const (
	currentDevice    = "CURRENT_DEVICE"
	currentUser      = "CURRENT_USER"
	currentUserOwner = "CURRENT_USER_OWNER"
	currentCustomer  = "CURRENT_CUSTOMER"
	currentTenant    = "CURRENT_TENANT"
)

var dynamicSources = []string{currentDevice, currentUser, currentCustomer, currentTenant}

// condition is a compiled KeyFilter.
type condition struct {
	key      Key
	test     predicate.Test
	operands []*operand
	// at is the place of the row being tested.
	at int
}

// operand is a dynamic value, and once it is read, its value for each row.
type operand struct {
	predicate.DynamicValue
	value func(at int) model.Value
}

// compile puts the cheap conditions first, so that the others see fewer rows.
func compile(filters []KeyFilter) ([]*condition, error) {
	if len(filters) > maxKeyFilters {
		return nil, model.Invalidf("keyFilters has over %d filters", maxKeyFilters)
	}
	conditions := make([]*condition, len(filters))
	predicates, operands := 0, 0
	for i := range filters {
		if predicates += filters[i].Predicate.Size(); predicates > maxPredicates {
			return nil, model.Invalidf("keyFilters has over %d predicates: for a list of texts, use IN", maxPredicates)
		}
		var err error
		if conditions[i], err = filters[i].compile(fmt.Sprintf("keyFilters[%d]", i)); err != nil {
			return nil, err
		}
		if operands += len(conditions[i].operands); operands > maxDynamicValues {
			return nil, model.Invalidf("keyFilters has over %d dynamic values", maxDynamicValues)
		}
	}
	slices.SortStableFunc(conditions, func(a, b *condition) int {
		return slices.Index(keyTypes, a.key.Type) - slices.Index(keyTypes, b.key.Type)
	})
	return conditions, nil
}

func (f *KeyFilter) compile(path string) (_ *condition, err error) {
	if err := f.Key.checkDeciding(path + ".key"); err != nil {
		return nil, err
	}
	c := &condition{key: f.Key}
	c.test, err = f.Predicate.Compile(path+".predicate", c.bind)
	return c, err
}

func (c *condition) bind(source predicate.DynamicValue, path string) (func() model.Value, error) {
	if !slices.Contains(dynamicSources, source.SourceType) {
		return nil, notOneOf(path+".sourceType", source.SourceType, dynamicSources)
	}
	o := &operand{DynamicValue: source}
	c.operands = append(c.operands, o)
	return func() model.Value { return o.value(c.at) }, checkKeyName(path+".sourceAttribute", source.SourceAttribute)
}

// apply drops from m the rows that fail the condition.
func (r *run) apply(ctx context.Context, c *condition, m *matches) error {
	cells, err := r.held(ctx, m, c.key)
	if err != nil {
		return err
	}
	for _, o := range c.operands {
		if o.SourceType == currentDevice {
			o.value, err = r.ownOperand(ctx, m.rows, o.DynamicValue)
		} else {
			o.value, err = r.callerOperand(ctx, o.DynamicValue)
		}
		if err != nil {
			return err
		}
	}
	m.keep(func(at int) bool {
		c.at = at
		return c.test(cells[at].value)
	})
	return nil
}

// callerOperand reads a server attribute of the caller, or of the caller's customer or tenant.
func (r *run) callerOperand(ctx context.Context, source predicate.DynamicValue) (func(int) model.Value, error) {
	aliases := []string{source.SourceType}
	if source.Inherit {
		aliases = dynamicSources[slices.Index(dynamicSources, source.SourceType):]
	}
	chain := make([]model.EntityID, len(aliases))
	for i, alias := range aliases {
		chain[i], _ = r.current(alias)
	}
	values, err := r.serverAttribute(ctx, setOf(chain), source.SourceAttribute)
	var first model.Value
	for _, id := range chain {
		first = cmp.Or(first, values[id.ID])
	}
	return func(int) model.Value { return first }, err
}

// ownOperand reads an attribute, in any scope, of each row. It inherits from the row's customer and tenant.
func (r *run) ownOperand(ctx context.Context, rows []*row, source predicate.DynamicValue) (func(int) model.Value, error) {
	cells, err := r.column(ctx, rows, Key{Attribute, source.SourceAttribute})
	if err != nil || !source.Inherit {
		return func(at int) model.Value { return cells[at].value }, err
	}
	owners := map[model.EntityID]bool{{EntityType: auth.TypeTenant, ID: r.caller.TenantID}: true}
	for _, entity := range rows {
		owners[entity.owner()] = true
	}
	inherited, err := r.serverAttribute(ctx, owners, source.SourceAttribute)
	for i, entity := range rows {
		cells[i].value = cmp.Or(cells[i].value, inherited[entity.owner().ID], inherited[r.caller.TenantID])
	}
	return func(at int) model.Value { return cells[at].value }, err
}

// serverAttribute reads only entities that the caller may: a comparison with a value gives it away.
func (r *run) serverAttribute(ctx context.Context, ids map[model.EntityID]bool, name string) (map[uuid.UUID]model.Value, error) {
	rows, err := r.inSet(ctx, ids)
	if err != nil {
		return nil, err
	}
	cells, err := r.column(ctx, rows, Key{ServerAttribute, name})
	values := make(map[uuid.UUID]model.Value, len(cells))
	for i, c := range cells {
		values[rows[i].id] = c.value
	}
	return values, err
}
