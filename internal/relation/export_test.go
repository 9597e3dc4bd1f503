package relation

// LimitWalks lowers the number of relations that a walk may find.
func (s *Service) LimitWalks(relations int) { s.maxRelations = relations }
