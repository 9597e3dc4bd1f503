package provision

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// ThingsBoard's strategies.
const (
	disabled       = "DISABLED"
	allowCreate    = "ALLOW_CREATE_NEW_DEVICES"
	byCertificates = "X509_CERTIFICATE_CHAIN"
)

// settingsPath is where a profile has its settings.
const settingsPath = "profileData.provisionConfiguration"

// settings are what a profile says about provisioning.
type settings struct {
	strategy, key string
	// Secret is the CA's certificate under byCertificates.
	Secret    string `json:"provisionDeviceSecret"`
	Pattern   string `json:"certificateRegExPattern"`
	MayCreate bool   `json:"allowCreateNewDevicesByX509Certificate"`
}

func settingsOf(profile entity.Profile) (settings, error) {
	var data struct{ ProvisionConfiguration settings }
	if profile.ProvisionType == disabled {
		return settings{}, nil
	}
	if json.Unmarshal(profile.ProfileData, &data) != nil {
		return settings{}, model.Invalidf("%s must be an object with the strings provisionDeviceSecret and certificateRegExPattern, "+
			"and the boolean allowCreateNewDevicesByX509Certificate", settingsPath)
	}
	found := data.ProvisionConfiguration
	found.strategy, found.key = profile.ProvisionType, *cmp.Or(profile.ProvisionDeviceKey, new(""))
	return found, nil
}

// policy is how one profile admits devices: by a key and a secret, or by an authority.
type policy struct {
	settings
	profile   auth.Subject
	authority *authority
}

// policyOf is nil for a profile that admits nobody, such as one whose secret is yet to be set.
func policyOf(profile entity.Profile) (*policy, error) {
	found, err := settingsOf(profile)
	if err != nil || found.Secret == "" {
		return nil, err
	}
	p := &policy{settings: found, profile: auth.Subject{Type: auth.TypeDeviceProfile, ID: profile.ID, Name: profile.Name, TenantID: profile.TenantID}}
	if found.strategy != byCertificates {
		p.MayCreate = found.strategy == allowCreate
	} else if p.authority, err = parseAuthority(found.Secret, found.Pattern); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *policy) caller() auth.Caller { return auth.Internal(p.profile.TenantID) }

// policies are held in memory, so that strangers cost no SQL.
type policies struct {
	mu          sync.RWMutex
	byProfile   map[uuid.UUID]*policy
	byKey       map[string]*policy
	byAuthority map[string]*policy // by public key
	// roots is replaced, never changed.
	roots *x509.CertPool
}

func (ps *policies) load(handle *gorm.DB) error {
	var profiles []entity.Profile
	if err := handle.Omit("image").Where("provision_type <> ?", disabled).Find(&profiles).Error; err != nil {
		return fmt.Errorf("load provisioning settings: %w", err)
	}
	ps.byProfile = map[uuid.UUID]*policy{}
	for _, profile := range profiles {
		if found, err := policyOf(profile); err != nil {
			slog.Warn("a device profile provisions nothing until it is mended", "profile", profile.Name, "error", err)
		} else if found != nil {
			ps.byProfile[profile.ID] = found
		}
	}
	ps.index()
	return nil
}

func (ps *policies) index() {
	ps.byKey, ps.byAuthority, ps.roots = map[string]*policy{}, map[string]*policy{}, x509.NewCertPool()
	for _, p := range ps.byProfile {
		if p.authority != nil {
			ps.byAuthority[publicKeyOf(p.authority.certificate)] = p
			ps.roots.AddCert(p.authority.certificate)
		} else if p.key != "" {
			ps.byKey[p.key] = p
		}
	}
}

// put with nil removes the profile's policy.
func (ps *policies) put(profile uuid.UUID, p *policy) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p == nil && ps.byProfile[profile] == nil {
		return
	}
	if delete(ps.byProfile, profile); p != nil {
		ps.byProfile[profile] = p
	}
	ps.index()
}

// follow refuses a profile whose settings cannot work, and takes in the others.
func (ps *policies) follow(tx *db.Tx, change entity.Change) (err error) {
	if change.Subject.Type != auth.TypeDeviceProfile {
		return nil
	}
	var next *policy
	if profile, kept := change.New.(entity.Profile); kept {
		if next, err = policyOf(profile); err == nil && next != nil && next.authority != nil {
			err = ps.checkAuthority(next)
		}
	}
	tx.AfterCommit(func() { ps.put(change.Subject.ID, next) })
	return err
}

// withSecret finds the policy that a key and a secret open, or nil.
func (ps *policies) withSecret(key, secret string) *policy {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	if found := ps.byKey[key]; found != nil && sameDigest(digest(found.Secret), digest(secret)) {
		return found
	}
	return nil
}
