package rest

import (
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// EntityID is an id as ThingsBoard writes it in a body.
type EntityID struct {
	EntityType string    `json:"entityType,omitempty"`
	ID         uuid.UUID `json:"id" required:"true"`
}

// entityID is null for uuid.Nil.
func entityID(entityType string, id uuid.UUID) *EntityID {
	if id == uuid.Nil {
		return nil
	}
	return &EntityID{entityType, id}
}

// ownerID is for a tenant or a customer, where ThingsBoard writes none as "nobody".
func ownerID(entityType string, id uuid.UUID) *EntityID {
	return entityID(entityType, auth.OrNobody(id))
}

// value is uuid.Nil for null and for "nobody".
func (e *EntityID) value() uuid.UUID {
	if e == nil || e.ID == auth.Nobody {
		return uuid.Nil
	}
	return e.ID
}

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
