package query

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// batchSize keeps a statement's parameters few.
const batchSize = 500

// row is what most queries need of an entity. It is never changed once it is read.
type row struct {
	id          uuid.UUID
	createdTime int64
	name, label string
	group       unique.Handle[group]
	// sharedWith lists the customers of a dashboard.
	sharedWith []uuid.UUID
}

// group is what many rows have in common, and hold once between them.
type group struct {
	entityType, subtype string
	tenant, customer    uuid.UUID
}

func (r *row) entityType() string { return r.group.Value().entityType }

func (r *row) entityID() model.EntityID { return model.EntityID{EntityType: r.entityType(), ID: r.id} }

func (r *row) subject() auth.Subject {
	g := r.group.Value()
	return auth.Subject{Type: g.entityType, ID: r.id, Name: r.name, TenantID: g.tenant, CustomerID: g.customer, SharedWith: r.sharedWith}
}

// owner is the entity's customer, or else its tenant. A customer's is its tenant.
func (r *row) owner() model.EntityID {
	g := r.group.Value()
	if g.customer == uuid.Nil || g.entityType == auth.TypeCustomer {
		return model.EntityID{EntityType: auth.TypeTenant, ID: g.tenant}
	}
	return model.EntityID{EntityType: auth.TypeCustomer, ID: g.customer}
}

func compareIDs(a, b uuid.UUID) int { return bytes.Compare(a[:], b[:]) }

func (r *row) compareID(id uuid.UUID) int { return compareIDs(r.id, id) }

func byID(a, b *row) int { return a.compareID(b.id) }

func idsOf(rows []*row) []uuid.UUID {
	ids := make([]uuid.UUID, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return ids
}

// shelf is the entities of one type in one tenant, or in the system if tenant is uuid.Nil.
type shelf struct {
	tenant     uuid.UUID
	entityType string
}

func (s *Service) table(ctx context.Context, of shelf) *gorm.DB {
	k := kinds[of.entityType]
	columns := []string{"id", "created_time", k.tenant, k.customer, k.name, k.subtype, k.label}
	query := s.sources.DB.Read(ctx).Table(k.table).Select(strings.Join(columns, ", "))
	switch {
	case of.tenant == uuid.Nil && k.systemWide:
		return query
	case k.tenant == absent:
		return query.Where("1 = 0")
	default:
		return query.Where(k.tenant+" = ?", of.tenant)
	}
}

// readAll reads a shelf from the database, in the order of the ids.
func (s *Service) readAll(ctx context.Context, of shelf) ([]*row, error) {
	rows, err := s.readRows(ctx, of, s.table(ctx, of))
	slices.SortFunc(rows, byID)
	return rows, err
}

// readSome reads those of ids that are on the shelf, in no order.
func (s *Service) readSome(ctx context.Context, of shelf, ids []uuid.UUID) (rows []*row, _ error) {
	for batch := range slices.Chunk(ids, batchSize) {
		found, err := s.readRows(ctx, of, s.table(ctx, of).Where("id IN ?", batch))
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

func (s *Service) readRows(ctx context.Context, of shelf, query *gorm.DB) (rows []*row, _ error) {
	g := group{entityType: of.entityType}
	var subtype, label sql.NullString
	var r row
	err := scan(query, []any{&r.id, &r.createdTime, &g.tenant, &g.customer, &r.name, &subtype, &label}, func() {
		g.subtype = subtype.String
		r.label, r.group = label.String, unique.Make(g)
		rows = append(rows, new(r))
	})
	if err != nil {
		return nil, fmt.Errorf("read entities of type %s: %w", of.entityType, err)
	}
	if of.entityType == auth.TypeDashboard {
		return rows, s.share(ctx, rows)
	}
	return rows, nil
}

// scan fills targets from each result of query in turn, and calls scanned.
func scan(query *gorm.DB, targets []any, scanned func()) error {
	results, err := query.Rows()
	if err != nil {
		return err
	}
	defer results.Close()
	for results.Next() {
		if err := results.Scan(targets...); err != nil {
			return err
		}
		scanned()
	}
	return results.Err()
}

func (s *Service) share(ctx context.Context, dashboards []*row) error {
	ids := make([]model.EntityID, len(dashboards))
	for i, r := range dashboards {
		ids[i] = r.entityID()
	}
	subjects, err := s.sources.Entities.Subjects(ctx, ids)
	for _, r := range dashboards {
		r.sharedWith = subjects[r.id].SharedWith
	}
	return err
}
