package entity

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	maxLimitMs = 60_000
	// maxTopics bounds the filters tried for each report.
	maxTopics = 100
	// everyPoint ends a declaration that covers every point of a key.
	everyPoint = ".*"
)

// maxEarlierPipelines is how many changes a profile's settings can have while a store owes its reports.
const maxEarlierPipelines = 20

// earlierPipeline is settings that held before the edition Until.
type earlierPipeline struct {
	Settings model.PipelineSettings `json:"settings"`
	Until    int64                  `json:"until"`
}

// SavePipeline replaces the pipeline settings of a profile. The profile's version stays.
func (s *Service) SavePipeline(ctx context.Context, caller auth.Caller, id uuid.UUID, settings model.PipelineSettings) error {
	return s.db.Write(ctx, func(tx *db.Tx) error { return s.SavePipelineIn(tx, caller, id, settings) })
}

// SavePipelineIn is SavePipeline inside a larger transaction.
func (s *Service) SavePipelineIn(tx *db.Tx, caller auth.Caller, id uuid.UUID, settings model.PipelineSettings) error {
	c := &change{Tx: tx, caller: caller}
	profile, err := s.Profiles.load(c.DB, caller, auth.Write, id)
	if err != nil {
		return err
	}
	if err := checkPipeline(settings); err != nil {
		return err
	}
	replaced := earlierPipeline{Settings: profile.Pipeline, Until: max(time.Now().UnixMilli(), s.Directory.Edition()+1)}
	profile.Pipeline, profile.EarlierPipelines = settings, append(profile.EarlierPipelines, replaced)
	if len(profile.EarlierPipelines) > maxEarlierPipelines {
		profile.EarlierPipelines = profile.EarlierPipelines[1:]
	}
	if err := c.Model(&profile).Select("pipeline", "earlier_pipelines").Updates(&profile).Error; err != nil {
		return fmt.Errorf("save pipeline settings of profile %s: %w", id, err)
	}
	if err := s.relistProfile(c, id); err != nil {
		return err
	}
	return c.record(audit.Updated, s.Profiles.subject(&profile), map[string]any{"pipeline": settings})
}

func checkPipeline(settings model.PipelineSettings) error {
	if limit := settings.LimitMs; limit != nil && (*limit < 0 || *limit > maxLimitMs) {
		return model.Invalidf("limitMs must be from 0 to %d", maxLimitMs)
	}
	if len(settings.Topics) > maxTopics {
		return model.Invalidf("topics has more than %d filters: join some with + or #", maxTopics)
	}
	fields := []field{
		{"pointMember", &settings.PointMember, checkLine},
		{"timeUnit", optional(settings.TimeUnit), oneOf("s", "ms", "us", "ns")},
	}
	for i := range settings.Topics {
		fields = append(fields, field{fmt.Sprintf("topics[%d]", i), &settings.Topics[i], checkFilter})
	}
	if err := checkFields(fields...); err != nil {
		return err
	}
	if err := checkKeys(settings.Keys); err != nil {
		return err
	}
	return checkInflux(settings.Influx)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func checkKeys(keys map[string]model.KeySettings) error {
	sentAs := map[string]string{} // by the name stored under
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if err := checkKey(name, keys[name]); err != nil {
			return model.Invalidf("keys[%.64q]: %v", name, err)
		}
		stored := storedName(name, keys[name].Rename)
		if other, taken := sentAs[stored]; taken {
			return model.Invalidf("keys %q and %q would both be stored as %q: change a rename", other, name, stored)
		}
		sentAs[stored] = name
	}
	return nil
}

func storedName(name, rename string) string {
	switch {
	case rename == "":
		return name
	case strings.HasSuffix(name, everyPoint):
		return rename + everyPoint
	}
	return rename
}

func checkKey(name string, key model.KeySettings) error {
	hasArithmetic := key.Min != nil || key.Max != nil || key.Scale != nil || key.Offset != 0
	switch {
	case key.Min != nil && key.Max != nil && *key.Min > *key.Max:
		return errors.New("min is greater than max")
	case key.Scale != nil && *key.Scale == 0:
		return errors.New("scale is 0, which would erase every value")
	case hasArithmetic && (key.Type == model.TypeBoolean || key.Type == model.TypeString):
		return fmt.Errorf("min, max, scale and offset are for numbers, but type is %s", key.Type)
	case strings.HasSuffix(key.Rename, everyPoint):
		return fmt.Errorf("rename ends in %s: leave that off, as points keep their suffix", everyPoint)
	}
	return checkFields(
		field{"the name", &name, checkKeyName},
		field{"rename", optional(key.Rename), checkKeyName},
		field{"type", optional(key.Type), checkKeyType},
	)
}

var checkKeyType = oneOf(model.TypeNumber, model.TypeInteger, model.TypeBoolean, model.TypeString)

func checkKeyName(name string) error {
	if strings.TrimSpace(name) == "" || len(name) > model.DefaultLimits.KeyBytes {
		return fmt.Errorf("is blank or longer than %d bytes", model.DefaultLimits.KeyBytes)
	}
	return checkLine(name)
}
