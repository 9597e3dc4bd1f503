package rest

func (s *server) rpcRoutes() {}
