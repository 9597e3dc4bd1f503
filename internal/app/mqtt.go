package app

import "github.com/millrace/millrace/api/mqtt"

func (a *App) newMQTT() *mqtt.Server {
	return mqtt.New(mqtt.Config{Devices: a.Devices, Directory: a.Entities.Directory, DB: a.database, MaxReportBytes: a.Limits.ReportBytes})
}
