package rest

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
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
