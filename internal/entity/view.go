package entity

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// View is ThingsBoard's entity view: some keys of a device or an asset, in a window of time.
type View struct {
	model.Meta
	CustomerID     uuid.UUID       `json:"customerId"`
	Name           string          `json:"name" required:"true"`
	Type           string          `json:"type" required:"true"`
	TargetType     string          `json:"-"`
	TargetID       uuid.UUID       `json:"-"`
	Keys           ViewKeys        `json:"keys" gorm:"serializer:json"`
	StartTimeMs    int64           `json:"startTimeMs" doc:"0 leaves the window open."`
	EndTimeMs      int64           `json:"endTimeMs" doc:"0 leaves the window open."`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
}

// ViewKeys are the keys that a view shows. A nil list and an empty one are stored as such.
type ViewKeys struct {
	Timeseries []string `json:"timeseries"`
	Attributes struct {
		CS []string `json:"cs"`
		SS []string `json:"ss"`
		SH []string `json:"sh"`
	} `json:"attributes"`
}

// TableName is for GORM.
func (View) TableName() string { return "entity_view" }

// EntityViewJSON is a view as ThingsBoard writes it.
type EntityViewJSON struct { //nolint:revive // it names the schema in OpenAPI
	MetaJSON
	CustomerID *model.EntityID `json:"customerId"`
	Target     *model.EntityID `json:"entityId" required:"true" doc:"A device or an asset."`
	Keys       *ViewKeys       `json:"keys"`
	View
}

// JSON gives ThingsBoard's form.
func (v View) JSON() EntityViewJSON {
	form := EntityViewJSON{
		View: v, MetaJSON: metaToJSON(auth.TypeEntityView, v.Meta),
		CustomerID: model.OwnerID(auth.TypeCustomer, v.CustomerID), Target: model.IDOf(v.TargetType, v.TargetID),
	}
	// ThingsBoard's Python client takes null keys, but no null list among them.
	if !reflect.ValueOf(v.Keys).IsZero() {
		form.Keys = &v.Keys
		// Of attributes, none and an empty list mean the same.
		for _, list := range []*[]string{&v.Keys.Attributes.CS, &v.Keys.Attributes.SS, &v.Keys.Attributes.SH} {
			*list = append([]string{}, *list...)
		}
	}
	return form
}

// Entity gives the stored form.
func (j EntityViewJSON) Entity() View {
	v := j.View
	v.ID, v.CustomerID, v.Keys = j.ID.UUID(), j.CustomerID.UUID(), ViewKeys{}
	if j.Target != nil {
		v.TargetType, v.TargetID = j.Target.EntityType, j.Target.ID
	}
	if j.Keys != nil {
		v.Keys = *j.Keys
	}
	return v
}

func (s *Service) viewStore() *Store[View] {
	return &Store[View]{
		noun: "Entity view", toJSON: func(v *View) any { return v.JSON() },
		listing: db.Listing{
			Sort:   map[string]string{"createdTime": "created_time", "name": "name", "type": "type", "customerTitle": customerTitleOf("entity_view")},
			Search: []string{"name"},
		},
		meta: func(v *View) *model.Meta { return &v.Meta },
		subject: func(v *View) auth.Subject {
			return auth.Subject{Type: auth.TypeEntityView, ID: v.ID, Name: v.Name, TenantID: v.TenantID, CustomerID: v.CustomerID}
		},
		customer: func(v *View) *uuid.UUID { return &v.CustomerID },
		prepare:  s.prepareView,
	}
}

func (v *View) check() error {
	if v.StartTimeMs < 0 || v.EndTimeMs < 0 || v.EndTimeMs != 0 && v.EndTimeMs < v.StartTimeMs {
		return model.Invalidf("startTimeMs and endTimeMs must be 0 or more, and in that order unless endTimeMs is 0")
	}
	attributes := v.Keys.Attributes
	for _, key := range slices.Concat(v.Keys.Timeseries, attributes.CS, attributes.SS, attributes.SH) {
		if err := checkProse(key); err != nil {
			return model.Invalidf("keys: %.64q %v", key, err)
		}
	}
	return checkFields(
		field{"name", &v.Name, CheckName},
		field{"type", &v.Type, CheckName},
		field{"entityId.entityType", &v.TargetType, oneOf(auth.TypeDevice, auth.TypeAsset)},
	)
}

func (v *View) showsTheSameAs(other *View) bool {
	return v.TargetType == other.TargetType && v.TargetID == other.TargetID && reflect.DeepEqual(v.JSON().Keys, other.JSON().Keys) &&
		v.StartTimeMs == other.StartTimeMs && v.EndTimeMs == other.EndTimeMs
}

// prepareView lets only a caller who can read the target choose what the view shows of it.
func (s *Service) prepareView(c *change, next, old *View) error {
	if err := next.check(); err != nil || old != nil && next.showsTheSameAs(old) {
		return err
	}
	_, err := s.SubjectIn(c.DB, c.caller, auth.Read, model.EntityID{EntityType: next.TargetType, ID: next.TargetID})
	if errors.Is(err, model.ErrNotFound) {
		return model.Invalidf("entityId: %v", err)
	}
	return err
}

func refuseIfViewed(c *change, target auth.Subject) error {
	if c.cascading {
		return nil
	}
	return c.refuseIf(model.Invalidf("%q is shown by an entity view: delete the view first", target.Name), "entity_view", "target_id = ?", target.ID)
}
