package model

// Scope says who writes an attribute and who sees it.
type Scope string

// ThingsBoard's three scopes.
const (
	// ClientScope is written and read by the device.
	ClientScope Scope = "CLIENT_SCOPE"
	// SharedScope is written by the platform and read by the device.
	SharedScope Scope = "SHARED_SCOPE"
	// ServerScope is never shown to the device.
	ServerScope Scope = "SERVER_SCOPE"
)

// Scopes lists them in the order in which ThingsBoard does.
var Scopes = []Scope{ClientScope, ServerScope, SharedScope}

// Datum is the value of an attribute or of a time-series key as users see it.
type Datum struct {
	Key   string
	Ts    int64 // Unix milliseconds
	Value Value
}
