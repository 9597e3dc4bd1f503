package entity

// Inventory holds the stores of what a tenant owns besides devices.
type Inventory struct{}

func (s *Service) openInventory() {}
