// Package entity keeps tenants, device profiles and devices, and the view of
// them that the pipeline reads from memory.
package entity

// Service is safe for concurrent use.
type Service struct {
	Directory *Directory
}
