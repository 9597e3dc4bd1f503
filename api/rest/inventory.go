package rest

func (s *server) inventoryRoutes() {}
