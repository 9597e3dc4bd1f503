package rest

func (s *server) explorerRoutes() {}
