// Package sql embeds the schema migrations, a folder for each dialect.
package sql

import "embed"

// Migrations holds numbered goose files. One that has been released never changes.
//
//go:embed sqlite/*.sql
var Migrations embed.FS
