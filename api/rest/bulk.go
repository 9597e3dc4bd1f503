package rest

func (s *server) bulkRoutes() {}
