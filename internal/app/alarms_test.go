package app_test

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
)

func TestPeopleStartTheSameActionsAsRules(t *testing.T) {
	cable := fieldbustest.NewCable(t)
	cable.Plug()
	p := newPlant(t, func(p *plant) { p.ports = []fieldbus.PortConfig{{Name: "siren", Path: cable.Path, Baud: 9600}} })
	p.AddProfile("belts", "", apptest.Overheat)
	for _, on := range []string{"RAISED", "ESCALATED", "CLEARED"} {
		p.Expect("POST /api/action", fmt.Sprintf(`{"name":%q,"alarmType":"Overheat","on":%[1]q,"serial":{"port":"siren","text":"%[1]s ${deviceName};"}}`, on), 200)
	}
	belt := p.AddDevice("belt", "belts")
	for _, severity := range []string{"MINOR", "MINOR", "MAJOR"} {
		p.Expect("POST /api/alarm", fmt.Sprintf(`{"type":"Overheat","severity":%q,"originator":{"entityType":"DEVICE","id":%q}}`, severity, belt.ID), 200)
	}
	p.Expect("DELETE /api/alarm/"+belt.HasAlarms("ACTIVE_UNACK")[0].ID.ID, "", 200)
	cable.Expect("RAISED belt;ESCALATED belt;CLEARED belt;")
	p.expectColumn("SELECT DISTINCT trace_id FROM command", "")

	belt.Report(`{"temperature":88}`)
	p.Expect("DELETE /api/device/"+belt.ID, "", 200)
	cable.Expect("RAISED belt;CLEARED belt;")
}
