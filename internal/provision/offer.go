package provision

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// The server attributes that bear on claiming.
const (
	allowedKey = "claimingAllowed"
	dataKey    = "claimingData"
)

const defaultOfferTime = 24 * time.Hour

// offer lets whoever knows a secret claim a device, until a time in Unix milliseconds. The zero offer is closed.
type offer struct {
	SecretDigest   string
	ExpirationTime int64
}

func newOffer(device uuid.UUID, secret text, expirationTime int64) offer {
	return offer{digest(device.String(), string(secret)), expirationTime}
}

func (o offer) isOpen() bool { return time.Now().UnixMilli() <= o.ExpirationTime }

func (o offer) accepts(device uuid.UUID, secret text) bool {
	return o.isOpen() && sameDigest(o.SecretDigest, newOffer(device, secret, 0).SecretDigest)
}

func parseOffer(device uuid.UUID, body []byte) (offer, error) {
	var sent struct {
		Secret   text `json:"secretKey"`
		Duration text `json:"durationMs"`
	}
	if err := decode(body, &sent); err != nil {
		return offer{}, err
	}
	duration, isNumber := sent.Duration.integer()
	if !isNumber && sent.Duration != "" {
		return offer{}, model.Invalidf("durationMs must be a number of milliseconds")
	}
	if duration <= 0 {
		duration = defaultOfferTime.Milliseconds()
	}
	return newOffer(device, sent.Secret, time.Now().UnixMilli()+duration), nil
}

const insertOffer = `INSERT INTO claim_offer (device_id, secret_digest, expiration_time)
	SELECT id, ?, CAST(? AS BIGINT) FROM device WHERE id = ? AND customer_id = ?
	ON CONFLICT (device_id) DO UPDATE SET secret_digest = excluded.secret_digest, expiration_time = excluded.expiration_time
	WHERE claim_offer.expiration_time < ?`

// OfferClaim opens a window in which a customer can claim the device, and returns once that is on disk.
// It does nothing for a device that has an owner or an open window, or that may not be claimed.
func (s *Service) OfferClaim(ctx context.Context, device *model.Device, request []byte) error {
	made, err := parseOffer(device.ID, request)
	if err != nil {
		return err
	}
	if found, err := s.termsOf(ctx, device.ID); err != nil || found.forbidden {
		return err
	}
	return s.sources.DB.WriteBehind(ctx, func(tx *db.Tx) error {
		_, err := tx.Run(insertOffer, made.SecretDigest, made.ExpirationTime, device.ID.String(), uuid.Nil.String(), time.Now().UnixMilli())
		return err
	})
}

// takeOffer gives the device's own offer, which is good for one try.
func takeOffer(tx *db.Tx, device uuid.UUID) (taken offer, _ error) {
	if err := tx.Raw("DELETE FROM claim_offer WHERE device_id = ? RETURNING secret_digest, expiration_time", device).Scan(&taken).Error; err != nil {
		return taken, fmt.Errorf("close the claiming window of device %s: %w", device, err)
	}
	return taken, nil
}

func closeOffer(tx *db.Tx, device uuid.UUID) error {
	_, err := takeOffer(tx, device)
	return err
}

// terms are what the tenant has laid down in a device's attributes.
type terms struct {
	forbidden bool
	standing  offer
}

func (s *Service) termsOf(ctx context.Context, device uuid.UUID) (found terms, _ error) {
	attributes, err := s.sources.Attributes.Read(ctx, device, model.ServerScope, allowedKey, dataKey)
	for _, attribute := range attributes {
		if attribute.Key == dataKey {
			found.standing = parseStandingOffer(device, attribute.Value.String())
		} else {
			allowed, _ := strconv.ParseBool(attribute.Value.String())
			found.forbidden = !allowed
		}
	}
	return found, err
}

// parseStandingOffer takes what is malformed for no offer.
func parseStandingOffer(device uuid.UUID, claimingData string) offer {
	var data struct{ SecretKey, ExpirationTime text }
	if decode([]byte(claimingData), &data) != nil {
		return offer{}
	}
	expirationTime, _ := data.ExpirationTime.integer()
	return newOffer(device, data.SecretKey, expirationTime)
}
