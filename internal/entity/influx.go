package entity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// maxInfluxTags bounds what a mapping adds to each line.
const maxInfluxTags = 16

func checkInflux(settings *model.InfluxSettings) error {
	if settings == nil {
		return nil
	}
	if err := checkFields(field{"influx.measurement", &settings.Measurement, checkMeasurement}); err != nil {
		return err
	}
	if err := checkInfluxTags(settings); err != nil {
		return err
	}
	keyOf := map[string]string{} // by the field written to
	for _, key := range slices.Sorted(maps.Keys(settings.Fields)) {
		if err := checkInfluxField(settings, key); err != nil {
			return model.Invalidf("influx.fields[%.64q]: %v", key, err)
		}
		name := storedName(key, settings.Fields[key].Name)
		if other, taken := keyOf[name]; taken {
			return model.Invalidf("influx.fields %q and %q would both be written as %q: change a name", other, key, name)
		}
		keyOf[name] = key
	}
	return nil
}

func checkMeasurement(name string) error {
	switch {
	case name == model.HistoryMeasurement:
		return fmt.Errorf("is %s, which holds the history: choose another", name)
	case strings.HasPrefix(name, "#") || strings.ContainsAny(name, `="`):
		return errors.New(`starts with # or holds = or "`)
	}
	return checkInfluxName(name)
}

func checkInfluxTags(settings *model.InfluxSettings) error {
	if len(settings.Tags) > maxInfluxTags {
		return model.Invalidf("influx.tags has more than %d tags", maxInfluxTags)
	}
	hasPoints := slices.ContainsFunc(slices.Collect(maps.Keys(settings.Fields)), func(key string) bool {
		return strings.HasSuffix(key, everyPoint)
	})
	for _, name := range slices.Sorted(maps.Keys(settings.Tags)) {
		value := settings.Tags[name]
		err := checkFields(field{"the name", &name, checkInfluxName}, field{"the value", &value, checkTagValue})
		if value == model.TagPoint && !hasPoints {
			err = fmt.Errorf("%s needs a key in influx.fields that ends in %s", value, everyPoint)
		}
		if err != nil {
			return model.Invalidf("influx.tags[%.64q]: %v", name, err)
		}
	}
	return nil
}

func checkTagValue(value string) error {
	if strings.Contains(value, "${") {
		return oneOf(model.TagDevice, model.TagLabel, model.TagProfile, model.TagPoint)(value)
	}
	return checkKeyName(value)
}

func checkInfluxField(settings *model.InfluxSettings, key string) error {
	declared := settings.Fields[key]
	name := cmp.Or(declared.Name, strings.TrimSuffix(key, everyPoint))
	if _, taken := settings.Tags[name]; taken {
		return fmt.Errorf("name %q is that of a tag too", name)
	}
	return checkFields(
		field{"the key", &key, checkKeyName},
		field{"name", &name, checkInfluxName},
		field{"type", optional(declared.Type), checkKeyType},
	)
}

// checkInfluxName passes the names that reach InfluxDB unchanged.
func checkInfluxName(name string) error {
	switch {
	case strings.EqualFold(name, "time") || strings.HasPrefix(name, "_"):
		return errors.New("is time or starts with _, which InfluxDB keeps for itself")
	case strings.ContainsAny(name, `\~`):
		return errors.New(`holds \ or ~`)
	}
	return checkKeyName(name)
}
