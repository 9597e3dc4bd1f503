package app

import "github.com/millrace/millrace/api/mqtt"

func (a *App) newMQTT() *mqtt.Server {
	return mqtt.New(mqtt.Config{Devices: a.Devices, Profiles: a.Entities.Directory, MaxReportBytes: a.Limits.ReportBytes})
}
