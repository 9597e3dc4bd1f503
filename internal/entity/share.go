package entity

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// maxSharedWith bounds the customers of one dashboard, which it lists whenever it is read.
const maxSharedWith = 10_000

// Sharing gives a dashboard's customers from those that it has and those that a request names.
type Sharing func(current, named []uuid.UUID) []uuid.UUID

// ShareAlso adds the customers named.
func ShareAlso(current, named []uuid.UUID) []uuid.UUID { return slices.Concat(current, named) }

// ShareOnly replaces the customers with those named.
func ShareOnly(_, named []uuid.UUID) []uuid.UUID { return named }

// ShareNoMore removes the customers named.
func ShareNoMore(current, named []uuid.UUID) []uuid.UUID {
	unwanted := setOf(named)
	return slices.DeleteFunc(current, func(id uuid.UUID) bool { return unwanted[id] })
}

// Share changes the customers of a dashboard.
func (s *Service) Share(ctx context.Context, caller auth.Caller, dashboard uuid.UUID, how Sharing, customers []uuid.UUID) (Dashboard, error) {
	return s.Dashboards.alter(ctx, caller, dashboard, func(c *change, d *Dashboard) error {
		return s.share(c, d, how(d.customerIDs(), customers))
	})
}

// ShareWith is Share for one customer, who must exist.
func (s *Service) ShareWith(ctx context.Context, caller auth.Caller, dashboard uuid.UUID, how Sharing, with Assignee) (Dashboard, error) {
	return s.Dashboards.alter(ctx, caller, dashboard, func(c *change, d *Dashboard) error {
		customer, err := with(s, c)
		if err != nil {
			return err
		}
		return s.share(c, d, how(d.customerIDs(), []uuid.UUID{customer.ID}))
	})
}

func (s *Service) share(c *change, d *Dashboard, customers []uuid.UUID) (err error) {
	old := *d
	if d.AssignedCustomers, err = s.assignedCustomers(c, d.TenantID, customers); err != nil {
		return err
	}
	if slices.Equal(d.AssignedCustomers, old.AssignedCustomers) {
		return nil
	}
	gained, lost := assignmentsOf(audit.AssignedToCustomer, d, &old), assignmentsOf(audit.UnassignedFromCustomer, &old, d)
	return s.Dashboards.reassign(c, d, &old, slices.Concat(gained, lost)...)
}

// assignmentsOf has action for each customer of one dashboard that the other lacks.
func assignmentsOf(action string, one, other *Dashboard) (assignments []assignment) {
	inOther := setOf(other.customerIDs())
	for _, customer := range one.AssignedCustomers {
		if !inOther[customer.CustomerID.ID] {
			assignments = append(assignments, assignment{action, customer})
		}
	}
	return assignments
}

// assignedCustomers describes customers of a tenant, each once.
func (s *Service) assignedCustomers(c *change, tenant uuid.UUID, ids []uuid.UUID) (assigned []AssignedCustomer, _ error) {
	wanted := setOf(ids)
	if len(wanted) > maxSharedWith {
		return nil, model.Invalidf("assignedCustomers: a dashboard can have at most %d", maxSharedWith)
	}
	unique := slices.SortedFunc(maps.Keys(wanted), func(a, b uuid.UUID) int { return bytes.Compare(a[:], b[:]) })
	found, err := s.Customers.byID(c.DB, unique)
	if err != nil {
		return nil, err
	}
	for _, id := range unique {
		if found[id] == nil || found[id].TenantID != tenant {
			return nil, model.Invalidf("assignedCustomers: %s is no customer of this tenant", id)
		}
		assigned = append(assigned, found[id].assigned())
	}
	return assigned, nil
}

func (c Customer) assigned() AssignedCustomer {
	return AssignedCustomer{model.EntityID{EntityType: auth.TypeCustomer, ID: c.ID}, c.Title, c.IsPublic()}
}

// sharedWith keeps a customer's dashboards. No title can pass for an id, since its quotes are escaped.
func sharedWith(customer *Customer) Filter {
	return func(query *gorm.DB) *gorm.DB {
		return query.Where("tenant_id = ? AND assigned_customers LIKE ?", customer.TenantID, `%"id":"`+customer.ID.String()+`"%`)
	}
}

// reshare brings the dashboards of a customer that was renamed or deleted up to date. They are read one at a time, as they are large.
func (s *Service) reshare(c *change, customer *Customer, how Sharing) error {
	found, err := s.Dashboards.subjects(sharedWith(customer)(c.DB))
	if err != nil {
		return err
	}
	for _, subject := range found {
		d, err := s.Dashboards.load(c.DB, auth.Internal(subject.TenantID), auth.Assign, subject.ID)
		if err != nil {
			return err
		}
		if err := s.share(c, &d, how(d.customerIDs(), []uuid.UUID{customer.ID})); err != nil {
			return err
		}
	}
	return nil
}

func setOf(ids []uuid.UUID) map[uuid.UUID]bool {
	set := make(map[uuid.UUID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
