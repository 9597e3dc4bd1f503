package entity

import (
	"cmp"
	"crypto/sha3"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

const (
	accessTokenType = "ACCESS_TOKEN"
	basicType       = "MQTT_BASIC"
	certificateType = "X509_CERTIFICATE"
	// maxCredentialsBytes has room for a chain of certificates.
	maxCredentialsBytes = 64 << 10
)

// derivations give the credentialsId of each type that has a credentialsValue, as ThingsBoard does.
var derivations = map[string]func(value string) (string, error){
	basicType: basicID, certificateType: certificateID, "LWM2M_CREDENTIALS": lwm2mID,
}

func (next *Credentials) deriveID() (err error) {
	switch derive := derivations[next.CredentialsType]; {
	case next.CredentialsType == accessTokenType:
		next.CredentialsValue = nil
		return checkFields(field{"credentialsId", &next.CredentialsID, checkToken})
	case derive == nil:
		return model.Invalidf("credentialsType must be one of %s, %s", accessTokenType, strings.Join(slices.Sorted(maps.Keys(derivations)), ", "))
	case next.CredentialsValue == nil || len(*next.CredentialsValue) > maxCredentialsBytes:
		return model.Invalidf("credentialsValue is required for %s, and may have %d bytes", next.CredentialsType, maxCredentialsBytes)
	default:
		if next.CredentialsID, err = derive(*next.CredentialsValue); err != nil {
			return model.Invalidf("credentialsValue %v", err)
		}
		return checkFields(field{"credentialsValue", next.CredentialsValue, checkProse}, field{"The name in credentialsValue", &next.CredentialsID, checkToken})
	}
}

func sha3Hex(text string) string {
	sum := sha3.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// basicCredentials are the credentialsValue of MQTT_BASIC.
type basicCredentials struct{ ClientID, UserName, Password string }

// id is "" if there is neither a client id nor a user name.
func (b basicCredentials) id() string {
	switch {
	case b.ClientID == "":
		return b.UserName
	case b.UserName == "":
		return sha3Hex(b.ClientID)
	}
	return sha3Hex(b.ClientID + "|" + b.UserName)
}

func basicID(value string) (string, error) {
	var basic basicCredentials
	switch {
	case json.Unmarshal([]byte(value), &basic) != nil:
		return "", errors.New("must hold a JSON object with the strings clientId, userName and password")
	case basic.ClientID == "" && basic.UserName == "":
		return "", errors.New("needs a clientId or a userName")
	case basic.UserName == "" && basic.Password != "":
		return "", errors.New("has a password, which MQTT sends only with a userName: add one")
	}
	return basic.id(), nil
}

// certificateID hashes the base64 text of the first certificate. ThingsBoard hands it out without the PEM markers, so they may be missing.
func certificateID(value string) (string, error) {
	leaf, _, _ := strings.Cut(value, "-----END CERTIFICATE-----")
	leaf = strings.Join(strings.Fields(strings.Replace(leaf, "-----BEGIN CERTIFICATE-----", "", 1)), "")
	if _, err := base64.StdEncoding.DecodeString(leaf); err != nil || leaf == "" {
		return "", errors.New("must hold a certificate in PEM, starting at -----BEGIN CERTIFICATE-----")
	}
	return sha3Hex(leaf), nil
}

func lwm2mID(value string) (string, error) {
	var lwm2m struct {
		Client struct{ SecurityConfigClientMode, Endpoint, Identity, Cert string }
	}
	if json.Unmarshal([]byte(value), &lwm2m) != nil || lwm2m.Client.Endpoint == "" {
		return "", errors.New("must hold a JSON object with client.endpoint")
	}
	switch client := lwm2m.Client; cmp.Or(client.SecurityConfigClientMode, "NO_SEC") {
	case "PSK":
		if client.Identity == "" {
			return "", errors.New("needs client.identity for PSK")
		}
		return client.Identity, nil
	case "X509":
		if client.Cert != "" {
			return certificateID(client.Cert)
		}
		return client.Endpoint, nil
	case "NO_SEC", "RPK":
		return client.Endpoint, nil
	}
	return "", errors.New("has a client.securityConfigClientMode other than NO_SEC, PSK, RPK and X509")
}
