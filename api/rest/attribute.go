package rest

func (s *server) attributeRoutes() {}
