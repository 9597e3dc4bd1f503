package app

// followLanes ties the services to the progress of the lanes.
func (a *App) followLanes() {}
