package rest

func (s *server) relationRoutes() {}
