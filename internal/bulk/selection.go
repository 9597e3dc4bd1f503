package bulk

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/text/unicode/norm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// entityPage is how many entities an export holds at once.
const entityPage = 500

// namedTables hold the entities that have a type, and a name that is unique in their tenant.
var namedTables = map[string]string{auth.TypeDevice: "device", auth.TypeAsset: "asset", auth.TypeEntityView: "entity_view"}

// Selection is entities of one type: those named or listed, or else all that the caller may read.
type Selection struct {
	EntityType string
	IDs        []uuid.UUID
	Names      []string
	// Type narrows "all" to one profile.
	Type string
}

// named finds a device as a report would, and other entities by their exact names.
// One that the caller may not read is unknown.
func (s *Service) named(ctx context.Context, caller auth.Caller, op auth.Operation, entityType, name string) (subject auth.Subject, _ error) {
	noun := strings.ToLower(entityType)
	if name == "" {
		return subject, model.Invalidf("the %s is empty: fill in its name", noun)
	}
	id, err := s.idNamed(ctx, caller, entityType, name)
	if err == nil && id == uuid.Nil && !norm.NFC.IsNormalString(name) {
		id, err = s.idNamed(ctx, caller, entityType, norm.NFC.String(name))
	}
	if err != nil {
		return subject, err
	}
	if id != uuid.Nil {
		subject, err = s.sources.Entities.Subject(ctx, caller, auth.Read, model.EntityID{EntityType: entityType, ID: id})
	}
	if id == uuid.Nil || rowFault(err) {
		return subject, model.NotFoundf("no %s is named %.60q: mend the name, or create it first", noun, name)
	}
	if err != nil {
		return subject, err
	}
	return subject, caller.Check(op, subject)
}

// idNamed gives uuid.Nil for an unknown name.
func (s *Service) idNamed(ctx context.Context, caller auth.Caller, entityType, name string) (uuid.UUID, error) {
	if entityType == auth.TypeDevice {
		device, err := s.sources.Entities.Directory.DeviceByCode(caller.TenantID, name)
		if device == nil {
			if caller.Authority == auth.CustomerUser {
				err = nil // it names devices that may be another customer's
			}
			return uuid.Nil, err
		}
		return device.ID, nil
	}
	var found struct{ ID uuid.UUID }
	query := s.sources.DB.Read(ctx).Table(namedTables[entityType]).Select("id").Where("tenant_id = ? AND name = ?", caller.TenantID, name)
	if err := query.Scan(&found).Error; err != nil {
		return uuid.Nil, fmt.Errorf("look up %s %q: %w", entityType, name, err)
	}
	return found.ID, nil
}

// selected checks the entities that were asked for one by one. All the others are found as they are needed.
func (s *Service) selected(ctx context.Context, caller auth.Caller, selection Selection) (iter.Seq2[auth.Subject, error], error) {
	all := len(selection.IDs)+len(selection.Names) == 0
	switch {
	case namedTables[selection.EntityType] == "" && (all || len(selection.Names) > 0):
		return nil, model.Invalidf("entityType %.40q needs entityId: only DEVICE, ASSET and ENTITY_VIEW are found by name or as a whole", selection.EntityType)
	case all:
		return s.readable(ctx, caller, selection), s.checkType(ctx, caller, selection)
	case selection.Type != "":
		return nil, model.Invalidf("type cannot be combined with names or ids: leave out one of them")
	}
	subjects, err := s.listed(ctx, caller, selection)
	return func(yield func(auth.Subject, error) bool) {
		seen := map[uuid.UUID]bool{}
		for _, subject := range subjects {
			if !seen[subject.ID] && !yield(subject, nil) {
				return
			}
			seen[subject.ID] = true
		}
	}, err
}

// profiles lists those of devices, or else of assets.
func (s *Service) profiles(ctx context.Context, caller auth.Caller, entityType string) ([]auth.Subject, error) {
	if entityType == auth.TypeDevice {
		return s.sources.Entities.Profiles.Names(ctx, caller, false)
	}
	return s.sources.Entities.AssetProfiles.Names(ctx, caller, false)
}

// checkType keeps a misspelt type from giving an empty file.
func (s *Service) checkType(ctx context.Context, caller auth.Caller, selection Selection) error {
	if selection.Type == "" || selection.EntityType == auth.TypeEntityView {
		return nil
	}
	profiles, err := s.profiles(ctx, caller, selection.EntityType)
	if err == nil && !slices.ContainsFunc(profiles, func(profile auth.Subject) bool { return profile.Name == selection.Type }) {
		return model.NotFoundf("type %.60q is the name of no profile", selection.Type)
	}
	return err
}

func (s *Service) listed(ctx context.Context, caller auth.Caller, selection Selection) (subjects []auth.Subject, _ error) {
	for _, id := range selection.IDs {
		subject, err := s.sources.Entities.Subject(ctx, caller, auth.Read, model.EntityID{EntityType: selection.EntityType, ID: id})
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject)
	}
	for _, name := range selection.Names {
		subject, err := s.named(ctx, caller, auth.Read, selection.EntityType, name)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject)
	}
	return subjects, nil
}

func (s *Service) readable(ctx context.Context, caller auth.Caller, selection Selection) iter.Seq2[auth.Subject, error] {
	return func(yield func(auth.Subject, error) bool) {
		for found, err := range s.byName(ctx, caller, selection) {
			subject := found.subject(selection.EntityType)
			if (err != nil || caller.Check(auth.Read, subject) == nil) && !yield(subject, err) {
				return
			}
		}
	}
}

// namedRow is a row of one of namedTables. Only a list of devices reads the fields after Name.
type namedRow struct {
	ID, TenantID, CustomerID uuid.UUID
	Name                     string

	Type, Label, AdditionalInfo, AccessToken string
}

func (r namedRow) subject(entityType string) auth.Subject {
	return auth.Subject{Type: entityType, ID: r.ID, Name: r.Name, TenantID: r.TenantID, CustomerID: r.CustomerID}
}

// byName reads a tenant's entities a page at a time, so that a slow reader holds no connection.
func (s *Service) byName(ctx context.Context, caller auth.Caller, selection Selection, more ...string) iter.Seq2[namedRow, error] {
	columns := strings.Join(append([]string{"id, tenant_id, customer_id, name"}, more...), ", ")
	return func(yield func(namedRow, error) bool) {
		for after := ""; ; {
			query := s.sources.DB.Read(ctx).Table(namedTables[selection.EntityType]).Select(columns).Where("tenant_id = ? AND name > ?", caller.TenantID, after)
			if selection.Type != "" {
				query = query.Where("type = ?", selection.Type)
			}
			var page []namedRow
			if err := query.Order("name").Limit(entityPage).Scan(&page).Error; err != nil {
				yield(namedRow{}, fmt.Errorf("list entities of the type %s: %w", selection.EntityType, err))
				return
			}
			for _, row := range page {
				if after = row.Name; !yield(row, nil) {
					return
				}
			}
			if len(page) < entityPage {
				return
			}
		}
	}
}
