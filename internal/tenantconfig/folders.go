package tenantconfig

import (
	"encoding/json"
	"slices"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/action"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
)

const (
	dashboards     = "dashboards"
	deviceProfiles = "device-profiles"
	assetProfiles  = "asset-profiles"
	actions        = "actions"
)

// IsFolder tells whether Export writes files into a folder of this name.
func IsFolder(name string) bool {
	return slices.Contains([]string{dashboards, deviceProfiles, assetProfiles, actions}, name)
}

// folders are in an order in which nothing refers to what comes later.
func (s Service) folders() []folder {
	return []folder{s.dashboards(), s.deviceProfiles(), s.assetProfiles(), s.actions()}
}

type dashboardFile struct {
	Title         string          `json:"title"`
	Image         *string         `json:"image,omitempty"`
	MobileHide    bool            `json:"mobileHide,omitempty"`
	MobileOrder   *int64          `json:"mobileOrder,omitempty"`
	Configuration json.RawMessage `json:"configuration,omitempty"`
	Resources     json.RawMessage `json:"resources,omitempty"`
}

func (s Service) dashboards() folder {
	return kind[entity.Dashboard, dashboardFile]{
		folder: dashboards, entityType: auth.TypeDashboard, delete: s.Entities.Dashboards.DeleteIn,
		identify: func(d *entity.Dashboard) (uuid.UUID, string) { return d.ID, d.Title },
		nameOf:   func(file *dashboardFile) string { return file.Title },
		describe: func(_ *gorm.DB, d *entity.Dashboard) (dashboardFile, error) {
			return dashboardFile{d.Title, d.Image, d.MobileHide, d.MobileOrder, unlessNull(d.Configuration), unlessNull(d.Resources)}, nil
		},
		save: func(tx *db.Tx, caller auth.Caller, d *entity.Dashboard, file *dashboardFile) error {
			d.Title, d.Image, d.MobileHide, d.MobileOrder = file.Title, file.Image, file.MobileHide, file.MobileOrder
			d.Configuration, d.Resources = file.Configuration, file.Resources
			return s.Entities.Dashboards.SaveIn(tx, caller, d)
		},
	}
}

func unlessNull(document json.RawMessage) json.RawMessage {
	if string(document) == "null" {
		return nil
	}
	return document
}

// actionFile hides the members that belong to one installation.
type actionFile struct {
	ID          *struct{} `json:"id,omitempty"`
	CreatedTime *struct{} `json:"createdTime,omitempty"`
	action.Action
}

func (s Service) actions() folder {
	return kind[action.Action, actionFile]{
		folder: actions, entityType: action.EntityType, delete: s.Actions.DeleteIn,
		identify: func(a *action.Action) (uuid.UUID, string) { return a.ID, a.Name },
		nameOf:   func(file *actionFile) string { return file.Name },
		describe: func(_ *gorm.DB, a *action.Action) (actionFile, error) { return actionFile{Action: *a}, nil },
		save: func(tx *db.Tx, caller auth.Caller, a *action.Action, file *actionFile) (err error) {
			next := file.Action
			next.ID = a.ID
			*a, err = s.Actions.SaveIn(tx, caller, next)
			return err
		},
	}
}
