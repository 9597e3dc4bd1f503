package rest

func (s *server) tenancyRoutes() {}
