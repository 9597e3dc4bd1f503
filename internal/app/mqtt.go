package app

import "github.com/millrace/millrace/api/mqtt"

func (a *App) newMQTT() *mqtt.Server {
	return mqtt.New(mqtt.Config{Devices: a.Entities.Directory, Intake: a.Ingress, Connections: a.connections, MaxReportBytes: a.Limits.ReportBytes})
}
