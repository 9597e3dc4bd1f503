package rest

func (s *server) socketRoutes() {}
