package model

import (
	"encoding/json"
	"errors"

	"github.com/google/uuid"
)

// RPC is a call from the server to a device.
type RPC struct {
	DeviceID   uuid.UUID
	DeviceName string
	// Gateway is the device that relays the call, or uuid.Nil.
	Gateway uuid.UUID
	// RequestID is the number that the device sees. It is the same on every attempt.
	RequestID int32
	Method    string
	Params    json.RawMessage
}

// ErrNotListening means that no connection is subscribed to a device's calls.
// Nothing was sent, so the call can safely be tried again.
var ErrNotListening = errors.New("device is not listening for calls")
