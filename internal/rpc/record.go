package rpc

import (
	"cmp"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// Status is how far a call has come. It is stored.
type Status string

// Successful, Expired and Failed are final, and so is Delivered for a one-way call.
const (
	Queued     Status = "QUEUED"
	Sent       Status = "SENT"
	Delivered  Status = "DELIVERED"
	Successful Status = "SUCCESSFUL"
	// Timeout follows an attempt that was not acknowledged. The call will be sent again.
	Timeout Status = "TIMEOUT"
	Expired Status = "EXPIRED"
	Failed  Status = "FAILED"

	// deleted is only ever told in an event.
	deleted Status = "DELETED"
)

var statuses = []Status{Queued, Sent, Delivered, Successful, Timeout, Expired, Failed}

// Record is a call and its progress. Times are Unix milliseconds.
type Record struct {
	ID          uuid.UUID
	CreatedTime int64
	TenantID    uuid.UUID
	DeviceID    uuid.UUID
	// Number is the call's place among all to its device.
	Number int64
	OneWay bool
	Method string
	// Params is JSON. AdditionalInfo and Response are JSON, or empty.
	Params         string
	AdditionalInfo string
	ExpirationTime int64
	Retries        int
	// Failures counts the attempts that were not acknowledged.
	Failures int
	Status   Status
	Response string
	Finished bool
}

// TableName is for GORM.
func (Record) TableName() string { return "rpc" }

// enter moves to a status, and tells whether that was a change. A final one is never left.
func (r *Record) enter(status Status, response string) bool {
	if r.Finished || r.Status == status && status != Timeout {
		return false
	}
	r.Status, r.Response = status, response
	r.Finished = status == Successful || status == Expired || status == Failed || status == Delivered && r.OneWay
	return true
}

// errorResponse is the form in which ThingsBoard keeps what is no JSON reply.
func errorResponse(text string) string {
	response, _ := json.Marshal(map[string]string{"error": text}) // strings always can be
	return string(response)
}

// CallJSON is a persistent call as ThingsBoard writes it.
type CallJSON struct {
	ID             *model.EntityID `json:"id"`
	CreatedTime    int64           `json:"createdTime"`
	TenantID       *model.EntityID `json:"tenantId"`
	DeviceID       *model.EntityID `json:"deviceId"`
	ExpirationTime int64           `json:"expirationTime"`
	Status         Status          `json:"status"`
	Request        storedCallJSON  `json:"request"`
	Response       json.RawMessage `json:"response"`
	AdditionalInfo json.RawMessage `json:"additionalInfo"`
}

type storedCallJSON struct {
	ID             uuid.UUID       `json:"id"`
	TenantID       *model.EntityID `json:"tenantId"`
	DeviceID       *model.EntityID `json:"deviceId"`
	OneWay         bool            `json:"oneway"`
	ExpirationTime int64           `json:"expirationTime"`
	Body           callBodyJSON    `json:"body"`
	Persisted      bool            `json:"persisted"`
	Retries        int             `json:"retries"`
}

type callBodyJSON struct {
	Method string `json:"method"`
	Params string `json:"params" doc:"JSON, as a string."`
}

// JSON gives the form that the API and events use.
func (r Record) JSON() CallJSON {
	tenant, device := model.IDOf(auth.TypeTenant, r.TenantID), model.IDOf(auth.TypeDevice, r.DeviceID)
	return CallJSON{
		ID: model.IDOf("RPC", r.ID), CreatedTime: r.CreatedTime, TenantID: tenant, DeviceID: device,
		ExpirationTime: r.ExpirationTime, Status: r.Status,
		Request: storedCallJSON{
			ID: r.ID, TenantID: tenant, DeviceID: device, OneWay: r.OneWay, ExpirationTime: r.ExpirationTime,
			Body: callBodyJSON{r.Method, r.Params}, Persisted: true, Retries: r.Retries,
		},
		Response: json.RawMessage(cmp.Or(r.Response, "null")), AdditionalInfo: json.RawMessage(cmp.Or(r.AdditionalInfo, "null")),
	}
}
