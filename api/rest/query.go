package rest

func (s *server) queryRoutes() {}
