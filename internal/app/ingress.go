package app

import (
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/journal"
)

func (a *App) newIngress(j journal.Journal, pacer *ingress.Pacer) *ingress.Ingress {
	return ingress.New(j, a.Entities.Directory, pacer, a.Limits)
}
