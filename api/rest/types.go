package rest

import (
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// IDPath is the input of a route with {id}. Like PageQuery it is exported so
// that huma can fill it where it is embedded.
type IDPath struct {
	ID uuid.UUID `path:"id"`
}

// AnyEntityPath names an entity of any type.
type AnyEntityPath struct {
	EntityType string    `path:"entityType" doc:"DEVICE, ASSET, CUSTOMER, ..."`
	EntityID   uuid.UUID `path:"id"`
}

func (p AnyEntityPath) entity() model.EntityID {
	return model.EntityID{EntityType: strings.ToUpper(p.EntityType), ID: p.EntityID}
}

// PageQuery is the input of a list. The answer is a db.Page.
type PageQuery struct {
	PageSize     int    `query:"pageSize" doc:"Items on a page. Required."`
	Page         int    `query:"page" doc:"Number of the page, from 0."`
	TextSearch   string `query:"textSearch" doc:"Text to look for, in any letter case."`
	SortProperty string `query:"sortProperty"`
	SortOrder    string `query:"sortOrder" doc:"ASC (the default) or DESC."`
}

func (q PageQuery) link() db.PageLink { return db.PageLink(q) }

// NamePolicyQuery is the input of a save that can mend a name that is taken.
type NamePolicyQuery struct {
	Policy    string `query:"nameConflictPolicy" enum:"FAIL,UNIQUIFY" default:"FAIL" doc:"UNIQUIFY adds a suffix to a name that is taken."`
	Separator string `query:"uniquifySeparator" default:"_"`
	Strategy  string `query:"uniquifyStrategy" enum:"RANDOM,INCREMENTAL" default:"RANDOM"`
}

func (q NamePolicyQuery) policy() entity.NamePolicy {
	return entity.NamePolicy{Uniquify: q.Policy == "UNIQUIFY", Separator: q.Separator, Incremental: q.Strategy == "INCREMENTAL"}
}

// listItems reads a query parameter that is separated by commas, repeated, or both.
func listItems(values ...string) []string {
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' })
}

// listConstants is listItems for names such as ACTIVE, which it takes in any letter case.
func listConstants[T ~string](values ...string) (constants []T) {
	for _, item := range listItems(values...) {
		constants = append(constants, T(strings.ToUpper(strings.TrimSpace(item))))
	}
	return constants
}
