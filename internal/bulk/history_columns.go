package bulk

import (
	"slices"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

var (
	// HistoryHeader is the column by which the header of a file of history is known.
	HistoryHeader = sheet.Names{"timestamp", "ts", "date time", "date", "time"}

	deviceHeader = sheet.Names{"device", "device name", "entity name"}
	assetHeader  = sheet.Names{"asset", "asset name"}
)

// historyColumns are the places of things in a file of history; -1 is none.
type historyColumns struct {
	entityType          string
	entity, time, clock int
	// key is -1 in the wide form, where each value has its key above it.
	key    int
	values []int
	// ignored are the columns that the long form has no use for.
	ignored []string
	asText  map[int]bool
}

func (s *Service) findHistoryColumns(header []string, device string, options Options) (c historyColumns, err error) {
	c = historyColumns{entityType: auth.TypeDevice, entity: deviceHeader.In(header), time: HistoryHeader.In(header), clock: -1, key: -1}
	if c.entity < 0 && device == "" {
		c.entityType, c.entity = auth.TypeAsset, assetHeader.In(header)
	}
	switch {
	case c.entity < 0 && device == "":
		return c, model.Invalidf("no column is named device or asset: rename the column, or set device to the one that the file is of")
	case c.entity >= 0 && device != "":
		return c, model.Invalidf("device is set, but column %d names the devices: leave out one of the two", c.entity+1)
	}
	if c.time == (sheet.Names{"date"}).In(header) {
		c.clock = sheet.Names{"time"}.In(header)
	}
	if key, value := (sheet.Names{"key"}).In(header), (sheet.Names{"value"}).In(header); key >= 0 && value >= 0 {
		c.key, c.values = key, []int{value}
	}
	if err := s.placeOthers(&c, header); err != nil {
		return c, err
	}
	c.asText, err = options.textColumns(header)
	return c, err
}

// placeOthers takes the columns that say neither whose a row is nor when.
func (s *Service) placeOthers(c *historyColumns, header []string) error {
	known := slices.Concat([]int{c.entity, c.time, c.clock, c.key}, c.values)
	for i, name := range header {
		switch {
		case name == "" || slices.Contains(known, i):
		case c.key >= 0:
			c.ignored = append(c.ignored, name)
		default:
			if err := s.sources.Readings.CheckKey(name); err != nil {
				return model.Invalidf("column %d: %v", i+1, err)
			}
			c.values = append(c.values, i)
		}
	}
	if len(c.values) == 0 {
		return model.Invalidf("no column holds values: add one for each key, or two that are named key and value")
	}
	return nil
}
