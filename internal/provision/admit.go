package provision

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	stateKey         = "provisionState"
	randomNameLength = 20
)

var (
	errUnknownDevice = model.Invalidf("no device has this name, and the profile creates none")
	errOtherProfile  = model.Invalidf("the device of this name belongs to another profile")
	errTaken         = model.Invalidf("the device exists, and the request is no repeat of one whose credentials are still unused")
)

// applicant is a device that has shown what a policy asks for.
type applicant struct {
	policy  *policy
	name    string
	gateway bool
	// own is nil if the device leaves its credentials to the server.
	own *entity.Credentials
}

// Provision answers a device's request, refusals included. It gives a model.ErrInvalid for what is no request.
func (s *Service) Provision(ctx context.Context, body []byte) (response []byte, err error) {
	asked, err := parseRequest(body)
	if err != nil {
		return nil, err
	}
	opened := s.policies.withSecret(string(*asked.Key), string(*asked.Secret))
	if opened == nil {
		return []byte(notFoundResponse), nil
	}
	a := applicant{opened, strings.TrimSpace(string(asked.DeviceName)), asked.wantsGateway(), asked.ownCredentials()}
	if asked.DeviceName == "" {
		a.name = rand.Text()[:randomNameLength]
	}
	awaited, err := s.isAwaited(ctx, a)
	if err != nil {
		return nil, err
	}
	var credentials entity.Credentials
	admitted, err := s.admit(ctx, a, func(tx *db.Tx, device *entity.Device, created bool) (err error) {
		if credentials, err = s.sources.Entities.CredentialsIn(tx, device.ID); err != nil {
			return err
		}
		if created || awaited {
			return s.retries.allow(tx, device.ID, a.digest(credentials))
		}
		if !s.retries.allows(device.ID, a.digest(credentials)) {
			return errTaken
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case admitted == nil:
		return []byte(failureResponse), nil
	}
	return successResponse(credentials)
}

// isAwaited tells whether the applicant was entered beforehand and has yet to fetch its credentials.
func (s *Service) isAwaited(ctx context.Context, a applicant) (bool, error) {
	device := s.listed(a)
	if device == nil || a.policy.MayCreate {
		return false, nil
	}
	state, err := s.sources.Attributes.Read(ctx, device.ID, model.ServerScope, stateKey)
	return len(state) == 0, err
}

func (s *Service) listed(a applicant) *model.Device {
	return s.sources.Entities.Directory.DeviceByName(a.policy.profile.TenantID, a.name)
}

// digest is the same only for the same wish to the same profile, while nobody has changed the credentials that were granted.
func (a applicant) digest(granted entity.Credentials) string {
	own, _ := json.Marshal(a.own) // it has only strings and numbers
	return digest(a.policy.profile.ID.String(), string(own), granted.ID.String(), strconv.FormatInt(granted.Version, 10))
}

// ByCertificate creates the device that a chain names, or gives it the chain's leaf for its credentials.
// The caller has seen proof of the leaf's private key. The device is nil if no profile admits it.
func (s *Service) ByCertificate(ctx context.Context, chain []*x509.Certificate) (*model.Device, error) {
	vouching := s.policies.vouchingFor(chain)
	if vouching == nil {
		return nil, nil
	}
	leaf := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[0].Raw}))
	a := applicant{policy: vouching, name: vouching.authority.deviceName(chain[0]), own: &entity.Credentials{CredentialsType: certificateType, CredentialsValue: &leaf}}
	// A device that is turned away keeps reconnecting, which must not cost a write each time.
	if known := s.listed(a); a.name == "" || known == nil && !vouching.MayCreate || known != nil && known.ProfileID != vouching.profile.ID {
		return nil, nil
	}
	return s.admit(ctx, a, func(tx *db.Tx, device *entity.Device, created bool) error {
		if created {
			return nil
		}
		return s.giveOwnCredentials(tx, a, device.ID)
	})
}

// admit finds or creates the applicant's device and has settle see to its credentials, all or nothing.
// The device is nil after a refusal, whose reason goes to the audit log.
func (s *Service) admit(ctx context.Context, a applicant, settle func(tx *db.Tx, device *entity.Device, created bool) error) (*model.Device, error) {
	var id uuid.UUID
	err := s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		device, created, err := s.findOrCreate(tx, a)
		if err != nil {
			return err
		}
		if err := settle(tx, &device, created); err != nil {
			return err
		}
		id = device.ID
		return s.markProvisioned(tx, a, device.Subject())
	})
	if refusal, refused := errors.AsType[*model.CallerError](err); refused {
		return nil, s.recordRefusal(ctx, a, refusal)
	}
	if err != nil {
		return nil, err
	}
	return s.sources.Entities.Directory.Device(id), nil
}

func (s *Service) findOrCreate(tx *db.Tx, a applicant) (device entity.Device, created bool, err error) {
	if err := entity.CheckName(a.name); err != nil {
		return device, false, model.Invalidf("deviceName %v", err)
	}
	device, err = s.sources.Entities.Devices.NamedIn(tx, a.policy.caller(), a.name)
	switch {
	case err == nil && device.ProfileID != a.policy.profile.ID:
		return device, false, errOtherProfile
	case !errors.Is(err, model.ErrNotFound):
		return device, false, err
	case !a.policy.MayCreate:
		return device, false, errUnknownDevice
	}
	device = entity.Device{Name: a.name, ProfileID: a.policy.profile.ID}
	if a.gateway {
		device.AdditionalInfo = json.RawMessage(`{"gateway":true}`)
	}
	if err := s.sources.Entities.Devices.SaveIn(tx, a.policy.caller(), &device); err != nil || a.own == nil {
		return device, true, err
	}
	return device, true, s.giveOwnCredentials(tx, a, device.ID)
}

func (s *Service) giveOwnCredentials(tx *db.Tx, a applicant, device uuid.UUID) error {
	credentials := *a.own
	credentials.DeviceID = device
	return s.sources.Entities.SaveCredentialsIn(tx, a.policy.caller(), credentials)
}

func (s *Service) markProvisioned(tx *db.Tx, a applicant, subject auth.Subject) error {
	if err := s.sources.Attributes.Put(tx, subject, model.ServerScope, []model.Datum{{Key: stateKey, Value: model.String("provisioned")}}); err != nil {
		return err
	}
	return audit.Record(tx, a.entry(audit.ProvisionSucceeded, subject))
}

// recordRefusal files it under the device, or under the profile if there is none.
func (s *Service) recordRefusal(ctx context.Context, a applicant, reason error) error {
	subject := a.policy.profile
	if device := s.listed(a); device != nil {
		subject = auth.DeviceSubject(device)
	}
	entry := a.entry(audit.ProvisionFailed, subject)
	entry.Failure = reason.Error()
	return s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error { return audit.Record(tx, entry) })
}

// entry describes the request without its secrets. Rule chains hear only of what concerns a device.
func (a applicant) entry(action string, subject auth.Subject) audit.Entry {
	const longestName = 1024
	data := map[string]any{"deviceName": a.name[:min(len(a.name), longestName)], "gateway": a.gateway, "provisionType": a.policy.strategy}
	entry := a.policy.caller().Did(action, subject, data)
	if subject.Type != auth.TypeDevice {
		return entry
	}
	return entry.Telling(data, map[string]string{"tenantId": subject.TenantID.String()})
}
