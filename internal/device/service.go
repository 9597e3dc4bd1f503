package device

// Service is what devices may do.
type Service struct{}
