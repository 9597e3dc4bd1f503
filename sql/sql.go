// Package sql embeds the schema migrations, a folder for each dialect.
package sql

import "embed"

// Migrations holds numbered goose files. One that has been released never changes.
// The dialects have the same numbers, tables, views and columns. In PostgreSQL
// every integer is a BIGINT, which is how db.Bulk sends it, and text that is
// sorted or indexed has the collation "C", which sorts as SQLite does.
//
//go:embed sqlite/*.sql postgres/*.sql
var Migrations embed.FS
