package device

import (
	"slices"
	"sync"

	"github.com/google/uuid"
)

// index keeps a few things under each device. It is safe for concurrent use, and ready as its zero value.
type index[T comparable] struct {
	mu       sync.Mutex
	byDevice map[uuid.UUID][]T
}

// add tells how many the device has then.
func (x *index[T]) add(device uuid.UUID, item T) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byDevice == nil {
		x.byDevice = map[uuid.UUID][]T{}
	}
	x.byDevice[device] = append(x.byDevice[device], item)
	return len(x.byDevice[device])
}

func (x *index[T]) remove(device uuid.UUID, item T) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if rest := slices.DeleteFunc(x.byDevice[device], func(other T) bool { return other == item }); len(rest) > 0 {
		x.byDevice[device] = rest
	} else {
		delete(x.byDevice, device)
	}
}

func (x *index[T]) of(device uuid.UUID) []T {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.byDevice[device])
}

func (x *index[T]) all() (items []T) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, some := range x.byDevice {
		items = append(items, some...)
	}
	return items
}
