package rest

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

// IDPath is the input of a route with {id}. Like PageQuery it is exported so
// that huma can fill it where it is embedded.
type IDPath struct {
	ID uuid.UUID `path:"id"`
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
