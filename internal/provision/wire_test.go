package provision

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

func FuzzRequests(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `[]`, `{"secretKey":1234,"durationMs":"1e300"}`, `{"secretKey":{},"durationMs":-1}`, `{"secretKey":"s","expirationTime":9e18}`,
		`{"provisionDeviceKey":"k","provisionDeviceSecret":"s","credentialsType":"MQTT_BASIC","username":"u\u0000","password":null,"gateway":true}`,
		`{"provisionDeviceKey":"k","provisionDeviceSecret":"s","credentialsType":"X509_CERTIFICATE","hash":"-----BEGIN CERTIFICATE-----MAA="}`,
	} {
		f.Add([]byte(seed))
	}
	device := uuid.New()
	f.Fuzz(func(t *testing.T, body []byte) {
		asked, requestErr := parseRequest(body)
		made, offerErr := parseOffer(device, body)
		for _, err := range []error{requestErr, offerErr} {
			if err != nil && !errors.Is(err, model.ErrInvalid) {
				t.Errorf("%v is not the device's fault", err)
			}
		}
		if offerErr == nil && made.ExpirationTime <= 0 {
			t.Errorf("the offer ends at %d", made.ExpirationTime)
		}
		if own := asked.ownCredentials(); requestErr == nil && own != nil {
			if response, err := successResponse(*own); err != nil || !json.Valid(response) || Failed(response) {
				t.Errorf("response = %s, %v", response, err)
			}
		}
		parseStandingOffer(device, string(body))
		_, _ = parseAuthority(string(asked.Certificate), "")
	})
}
