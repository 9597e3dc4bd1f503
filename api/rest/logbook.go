package rest

func (s *server) logbookRoutes() {}
