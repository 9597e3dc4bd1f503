package rest

func (s *server) claimRoutes() {}
