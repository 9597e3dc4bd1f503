package pebblelatest

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/latest"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/wire"
)

const (
	// pageEntries is how many entries share a Pebble value, so that one changed
	// key of a wide entity does not rewrite the rest. It is part of the format.
	pageEntries = 128
	// Up to scanEntries keys, a scan is cheaper than an index.
	scanEntries = 16

	// Estimates of memory besides text.
	entityBytes = 160
	entryBytes  = 96
)

// entity is all latest values of one entity. An entry moves only into the place of a deleted one.
type entity struct {
	entries []latest.Entry
	// index is built only once keys come in another order than they first did.
	index      map[string]int32
	dirtyPages []bool
	dirty      bool
	used       bool // since the last sweep
	bytes      int
}

// find gives the position of key, or -1. It tries the guessed position first.
func (e *entity) find(key string, guess int) int {
	if guess < len(e.entries) && e.entries[guess].Key == key {
		return guess
	}
	if len(e.entries) <= scanEntries {
		return e.scan(key)
	}
	if e.index == nil {
		e.index = make(map[string]int32, len(e.entries))
		for position := range e.entries {
			e.index[e.entries[position].Key] = int32(position)
		}
	}
	if position, ok := e.index[key]; ok {
		return int(position)
	}
	return -1
}

// update keeps each value that supersedes the one held, and tells news of each but an exact repeat.
func (e *entity) update(values []latest.Entry, news *news) {
	position := -1
	for i := range values {
		value := &values[i]
		switch position = e.find(value.Key, position+1); {
		case position < 0:
			position = len(e.entries)
			e.add(latest.Entry{Key: strings.Clone(value.Key)})
		case !value.Supersedes(e.entries[position].Newest):
			continue
		}
		held := &e.entries[position]
		repeat := value.Time == held.Time && value.Value == held.Value
		if e.set(position, value.Newest); !repeat {
			news.add(held)
		}
	}
}

// replace makes the replacements whose keys still have the old value.
func (e *entity) replace(replacements []latest.Replacement, news *news) {
	for _, replacement := range replacements {
		switch position := e.find(replacement.Key, 0); {
		case position < 0 || e.entries[position].Newest != replacement.Old:
		case replacement.New == model.Newest{}:
			news.add(&latest.Entry{Key: e.entries[position].Key})
			e.remove(position)
		default:
			e.set(position, replacement.New)
			news.add(&e.entries[position])
		}
	}
}

// removeAll goes from the end, where no entry has to move.
func (e *entity) removeAll(news *news) {
	for position := len(e.entries) - 1; position >= 0; position-- {
		news.add(&latest.Entry{Key: e.entries[position].Key})
		e.remove(position)
	}
}

func (e *entity) set(position int, value model.Newest) {
	held := &e.entries[position].Newest
	e.bytes += textBytes(value.Value) - textBytes(held.Value)
	*held = model.Newest{Time: value.Time, Arrived: value.Arrived, Value: value.Value.Clone()}
	e.dirtyPages[position/pageEntries], e.dirty = true, true
}

// remove fills the position with the last entry, so that all pages but the last stay full.
func (e *entity) remove(position int) {
	gone, last := e.entries[position], len(e.entries)-1
	e.entries[position] = e.entries[last]
	if e.index != nil {
		e.index[e.entries[position].Key] = int32(position)
		delete(e.index, gone.Key)
	}
	e.entries = slices.Delete(e.entries, last, last+1)
	e.bytes -= sizeOf(gone)
	e.dirtyPages[position/pageEntries], e.dirtyPages[last/pageEntries], e.dirty = true, true, true
}

// valueOf gives the zero Newest for a key without a value. It builds no index for its one search.
func (e *entity) valueOf(key string) model.Newest {
	if position := e.scan(key); position >= 0 {
		return e.entries[position].Newest
	}
	return model.Newest{}
}

func (e *entity) scan(key string) int {
	return slices.IndexFunc(e.entries, func(entry latest.Entry) bool { return entry.Key == key })
}

// read returns those of the keys that have a value; with no keys, all.
func (e *entity) read(keys []string) map[string]model.Newest {
	if len(keys) == 0 {
		values := make(map[string]model.Newest, len(e.entries))
		for _, entry := range e.entries {
			values[entry.Key] = entry.Newest
		}
		return values
	}
	values := make(map[string]model.Newest, len(keys))
	position := -1
	for _, key := range keys {
		if position = e.find(key, position+1); position >= 0 {
			values[e.entries[position].Key] = e.entries[position].Newest
		}
	}
	return values
}

func (e *entity) add(entry latest.Entry) {
	if len(e.entries) == len(e.dirtyPages)*pageEntries {
		e.dirtyPages = append(e.dirtyPages, false)
	}
	if e.index != nil {
		e.index[entry.Key] = int32(len(e.entries))
	}
	e.entries = append(e.entries, entry)
	e.bytes += sizeOf(entry)
}

func sizeOf(entry latest.Entry) int { return entryBytes + len(entry.Key) + textBytes(entry.Value) }

func textBytes(value model.Value) int {
	if kind := value.Kind(); kind == model.KindString || kind == model.KindJSON {
		return len(value.String())
	}
	return 0
}

// appendPage encodes one page. Times are differences from the entry before,
// and wrap around.
func (e *entity) appendPage(out []byte, page int) []byte {
	var previous model.Newest
	start := page * pageEntries
	for _, entry := range e.entries[start:min(start+pageEntries, len(e.entries))] {
		out = wire.AppendText(out, entry.Key)
		out = binary.AppendVarint(out, entry.Time-previous.Time)
		out = binary.AppendVarint(out, entry.Arrived-previous.Arrived)
		out = wire.AppendValue(append(out, byte(entry.Value.Kind())), entry.Value)
		previous = entry.Newest
	}
	return out
}

// addPage adds the entries of the entity's next page.
func (e *entity) addPage(page []byte) error {
	var entry latest.Entry
	in := wire.NewReader(page)
	for in.Len() > 0 {
		entry.Key = string(in.Text())
		entry.Time += in.Varint()
		entry.Arrived += in.Varint()
		entry.Value = in.Value(model.Kind(in.Byte()))
		e.add(entry)
	}
	return in.Err()
}
