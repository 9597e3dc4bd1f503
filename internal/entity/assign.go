package entity

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// Assignee finds the customer that something is given to or taken from.
type Assignee func(s *Service, c *change) (Customer, error)

// ToCustomer is the customer with that id.
func ToCustomer(id uuid.UUID) Assignee {
	return func(s *Service, c *change) (Customer, error) { return s.Customers.load(c.DB, c.caller, auth.Read, id) }
}

// ToPublic is the tenant's public customer, which is created if it is missing.
var ToPublic Assignee = (*Service).publicCustomer

// alter runs body on an entity that the caller may assign, and gives the entity as body left it.
func (s *Store[T]) alter(ctx context.Context, caller auth.Caller, id uuid.UUID, body func(*change, *T) error) (entity T, err error) {
	err = s.service.write(ctx, caller, func(c *change) error {
		if entity, err = s.load(c.DB, caller, auth.Assign, id); err != nil {
			return err
		}
		return body(c, &entity)
	})
	return entity, err
}

// Assign gives a device, an asset or a view to a customer.
func (s *Store[T]) Assign(ctx context.Context, caller auth.Caller, id uuid.UUID, to Assignee) (T, error) {
	return s.alter(ctx, caller, id, func(c *change, entity *T) error {
		customer, err := to(s.service, c)
		if err != nil || *s.customer(entity) == customer.ID {
			return err
		}
		old := *entity
		*s.customer(entity) = customer.ID
		return s.reassign(c, entity, &old, assignment{audit.AssignedToCustomer, customer.assigned()})
	})
}

// Unassign takes a device, an asset or a view from its customer.
func (s *Store[T]) Unassign(ctx context.Context, caller auth.Caller, id uuid.UUID) (T, error) {
	return s.alter(ctx, caller, id, func(c *change, entity *T) error {
		if *s.customer(entity) == uuid.Nil {
			return model.Invalidf("%s isn't assigned to any customer!", s.noun)
		}
		customer, err := ToCustomer(*s.customer(entity))(s.service, c)
		if err != nil {
			return err
		}
		return s.unassign(c, entity, &customer)
	})
}

func (s *Store[T]) unassign(c *change, entity *T, from *Customer) error {
	old := *entity
	*s.customer(entity) = uuid.Nil
	return s.reassign(c, entity, &old, assignment{audit.UnassignedFromCustomer, from.assigned()})
}

// release unassigns all that a customer has.
func (s *Store[T]) release(c *change, customer *Customer) error {
	for {
		found, err := s.find(ownedBy(customer)(c.Limit(batchSize)))
		for i := 0; err == nil && i < len(found); i++ {
			err = s.unassign(c, &found[i], customer)
		}
		if err != nil || len(found) < batchSize {
			return err
		}
	}
}

// assignment is a customer's gain or loss of an entity.
type assignment struct {
	action   string
	customer AssignedCustomer
}

// reassign writes and announces an entity whose customers have changed.
func (s *Store[T]) reassign(c *change, next, old *T, assignments ...assignment) error {
	if err := s.amend(c, next, old); err != nil {
		return err
	}
	if err := s.notifyObservers(c, next, old); err != nil {
		return err
	}
	for _, a := range assignments {
		prefix, customer := "assigned", a.customer.CustomerID.ID
		if a.action == audit.UnassignedFromCustomer {
			prefix = "unassigned"
		}
		entry := s.entry(c, a.action, next, map[string]string{prefix + "CustomerId": customer.String(), prefix + "CustomerName": a.customer.Title})
		entry.CustomerID = customer
		if err := audit.Record(c.Tx, entry); err != nil {
			return err
		}
	}
	return nil
}

func ownedBy(customer *Customer) Filter {
	return func(query *gorm.DB) *gorm.DB {
		return query.Where("tenant_id = ? AND customer_id = ?", customer.TenantID, customer.ID)
	}
}

// ListOfCustomer reads a page of a customer's devices, assets, views or dashboards, as Brief does.
func (s *Store[T]) ListOfCustomer(ctx context.Context, caller auth.Caller, id uuid.UUID, link db.PageLink, filters ...Filter) (db.Page[T], error) {
	customer, err := s.service.Customers.Get(ctx, caller, id)
	if err != nil {
		return db.Page[T]{}, err
	}
	held := ownedBy
	if s.customer == nil {
		held = sharedWith
	}
	page, err := s.paginate(held(&customer)(s.brief(s.service.db.Read(ctx))), link, filters)
	for i := range page.Data {
		if err := s.admit(caller, auth.Read, &page.Data[i]); err != nil {
			return db.Page[T]{}, err
		}
	}
	return page, err
}

// Owner is what an Info form tells of an entity's customer.
type Owner struct {
	CustomerTitle    *string `json:"customerTitle"`
	CustomerIsPublic bool    `json:"customerIsPublic"`
}

// Owners looks up the customers of entities that a caller has been given, and returns a way to find that of each.
func (s *Store[T]) Owners(ctx context.Context, entities ...T) (func(T) Owner, error) {
	ids := map[uuid.UUID]bool{}
	for i := range entities {
		ids[*s.customer(&entities[i])] = true
	}
	delete(ids, uuid.Nil)
	customers, err := s.service.Customers.byID(s.service.db.Read(ctx), slices.Collect(maps.Keys(ids)))
	owners := map[uuid.UUID]Owner{}
	for id, customer := range customers {
		owners[id] = Owner{&customer.Title, customer.IsPublic()}
	}
	return func(entity T) Owner { return owners[*s.customer(&entity)] }, err
}
