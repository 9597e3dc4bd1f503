package entity

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"

	"github.com/millrace/millrace/internal/model"
)

// login is what the directory keeps of a device's credentials. Only a token's id is a secret, so the kind must match too.
type login struct {
	kind, id string
	basic    *basicCredentials
}

func (c *Credentials) login() login {
	found := login{kind: c.CredentialsType, id: c.CredentialsID}
	if found.kind == basicType {
		_ = json.Unmarshal([]byte(*c.CredentialsValue), &found.basic) // it was checked when saved
	}
	return found
}

// admits ignores the fields that are not stored.
func (b *basicCredentials) admits(sent basicCredentials) bool {
	// Hashes hide the password's length too.
	stored, given := sha256.Sum256([]byte(b.Password)), sha256.Sum256([]byte(sent.Password))
	return (b.ClientID == "" || b.ClientID == sent.ClientID) && (b.UserName == "" || b.UserName == sent.UserName) &&
		(b.Password == "" || subtle.ConstantTimeCompare(stored[:], given[:]) == 1)
}

// DeviceByToken finds a device, of any tenant, by its access token.
func (d *Directory) DeviceByToken(token string) *model.Device {
	device, _ := d.byLogin(accessTokenType, token)
	return device
}

// DeviceByBasic finds the device whose MQTT_BASIC credentials admit a client.
func (d *Directory) DeviceByBasic(clientID, userName, password string) *model.Device {
	sent := basicCredentials{clientID, userName, password}
	for _, id := range [...]string{sent.id(), userName} {
		if device, stored := d.byLogin(basicType, id); device != nil && stored.admits(sent) {
			return device
		}
	}
	return nil
}

// DeviceByCertificate finds the device whose credentials are this certificate, whatever its dates.
func (d *Directory) DeviceByCertificate(certificate *x509.Certificate) *model.Device {
	device, _ := d.byLogin(certificateType, sha3Hex(base64.StdEncoding.EncodeToString(certificate.Raw)))
	return device
}

func (d *Directory) byLogin(kind, id string) (*model.Device, *basicCredentials) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if listed := d.logins[id]; listed != nil && listed.login.kind == kind {
		return listed.device(), listed.login.basic
	}
	return nil, nil
}
