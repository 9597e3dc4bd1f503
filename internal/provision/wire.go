package provision

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// maxRequestBytes has room for the largest credentials.
const maxRequestBytes = 128 << 10

// ThingsBoard's types of credentials.
const (
	tokenType       = "ACCESS_TOKEN"
	basicType       = "MQTT_BASIC"
	certificateType = "X509_CERTIFICATE"
)

var credentialsTypes = []string{tokenType, basicType, certificateType, "LWM2M_CREDENTIALS"}

// text takes any JSON scalar, as ThingsBoard does: a PIN may come as a number, and a number in quotes. Null is empty.
type text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *text) UnmarshalJSON(value []byte) error {
	switch value[0] {
	case '"', 'n':
		return json.Unmarshal(value, (*string)(t))
	case '{', '[':
		return &json.UnmarshalTypeError{Type: reflect.TypeFor[text]()}
	}
	*t = text(value)
	return nil
}

// integer drops a fraction, and keeps to what a float64 holds exactly.
func (t text) integer() (_ int64, isNumber bool) {
	const greatest = 1 << 53
	number, isNumber := model.String(string(t)).Number()
	return int64(max(-greatest, min(number, greatest))), isNumber
}

// decode reads a JSON object, or nothing at all. Its errors quote no part of body, which holds secrets.
func decode(body []byte, into any) error {
	if len(body) > maxRequestBytes {
		return model.Invalidf("the request is over the limit of %d bytes", maxRequestBytes)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	err := json.Unmarshal(body, into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return model.Invalidf("%s must be a single value, not an object or an array", mistyped.Field)
	}
	if err != nil {
		return model.Invalidf("the request must be a JSON object")
	}
	return nil
}

// request is a device's wish to be provisioned.
type request struct {
	Key             *text `json:"provisionDeviceKey"`
	Secret          *text `json:"provisionDeviceSecret"`
	DeviceName      text  `json:"deviceName"`
	Gateway         text  `json:"gateway"`
	CredentialsType text  `json:"credentialsType"`
	Token           text  `json:"token"`
	ClientID        text  `json:"clientId"`
	Username        text  `json:"username"`
	Password        text  `json:"password"`
	Certificate     text  `json:"hash"`
}

func parseRequest(body []byte) (r request, _ error) {
	if err := decode(body, &r); err != nil {
		return r, err
	}
	r.CredentialsType = cmp.Or(r.CredentialsType, tokenType)
	switch {
	case r.Key == nil || r.Secret == nil:
		return r, model.Invalidf("provisionDeviceKey and provisionDeviceSecret are required")
	case !slices.Contains(credentialsTypes, string(r.CredentialsType)):
		return r, model.Invalidf("credentialsType must be one of %s", strings.Join(credentialsTypes, ", "))
	}
	return r, nil
}

func (r request) wantsGateway() bool {
	wanted, _ := strconv.ParseBool(string(r.Gateway))
	return wanted
}

// ownCredentials is nil if the device leaves them to the server.
func (r request) ownCredentials() *entity.Credentials {
	switch {
	case r.CredentialsType == tokenType && r.Token != "":
		return &entity.Credentials{CredentialsType: tokenType, CredentialsID: string(r.Token)}
	case r.CredentialsType == certificateType && r.Certificate != "":
		return &entity.Credentials{CredentialsType: certificateType, CredentialsValue: new(string(r.Certificate))}
	case r.CredentialsType == basicType && r.ClientID+r.Username+r.Password != "":
		value, _ := json.Marshal(map[string]text{"clientId": r.ClientID, "userName": r.Username, "password": r.Password}) // strings always can be
		return &entity.Credentials{CredentialsType: basicType, CredentialsValue: new(string(value))}
	}
	return nil
}

const (
	notFoundResponse = `{"errorMsg":"Provision data was not found!","status":"NOT_FOUND"}`
	failureResponse  = `{"errorMsg":"Failed to provision device!","status":"FAILURE"}`
)

// Failed tells whether a response of Provision is a refusal.
func Failed(response []byte) bool {
	return string(response) == notFoundResponse || string(response) == failureResponse
}

func successResponse(credentials entity.Credentials) ([]byte, error) {
	var value any = credentials.CredentialsValue
	switch credentials.CredentialsType {
	case tokenType:
		value = credentials.CredentialsID
	case basicType:
		value = json.RawMessage(*credentials.CredentialsValue)
	}
	return json.Marshal(struct {
		Value  any    `json:"credentialsValue"`
		Type   string `json:"credentialsType"`
		Status string `json:"status"`
	}{value, credentials.CredentialsType, "SUCCESS"})
}
