package entity

import (
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/topic"
)

// Directory is the pipeline's view of devices and profiles: all in memory, and
// current once a write has returned. A look-up gives nil for what is unknown
// and allocates nothing for what is known. Results must not be changed.
type Directory struct {
	mu      sync.RWMutex
	devices map[uuid.UUID]*listedDevice
	logins  map[string]*listedDevice // by credentialsId
	// codes is keyed by folded name and by folded alias. Only names that differ
	// in letter case or surrounding space share a key: an alias never does.
	codes        map[tenantName][]*listedDevice
	profiles     map[uuid.UUID]*model.Profile
	profileNames map[tenantName]*model.Profile
	topics       map[uuid.UUID][]topicRoute // by tenant, best first
	edition      int64
}

type tenantName struct {
	tenant uuid.UUID
	name   string
}

type listedDevice struct {
	model.Device
	login login
	codes []string
}

func newDirectory() *Directory {
	return &Directory{
		devices: map[uuid.UUID]*listedDevice{}, logins: map[string]*listedDevice{}, codes: map[tenantName][]*listedDevice{},
		profiles: map[uuid.UUID]*model.Profile{}, profileNames: map[tenantName]*model.Profile{}, topics: map[uuid.UUID][]topicRoute{},
	}
}

func (l *listedDevice) device() *model.Device {
	if l == nil {
		return nil
	}
	return &l.Device
}

// Device finds a device by id.
func (d *Directory) Device(id uuid.UUID) *model.Device {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.devices[id].device()
}

// DeviceByName finds a device by its exact name.
func (d *Directory) DeviceByName(tenant uuid.UUID, name string) *model.Device {
	return named(d.candidates(tenant, name), name)
}

// DeviceByCode finds the device that a report names: by exact name, else
// trimmed, else by alias, else in any letter case. It gives a model.ErrInvalid
// if several match equally well.
func (d *Directory) DeviceByCode(tenant uuid.UUID, code string) (*model.Device, error) {
	candidates := d.candidates(tenant, code)
	switch len(candidates) {
	case 0:
		return nil, nil
	case 1:
		return candidates[0].device(), nil
	}
	for _, name := range [...]string{code, strings.TrimSpace(code)} {
		if device := named(candidates, name); device != nil {
			return device, nil
		}
	}
	return nil, model.Invalidf("device code %q matches both %q and %q: send an exact name or rename one", code, candidates[0].Name, candidates[1].Name)
}

func (d *Directory) candidates(tenant uuid.UUID, code string) []*listedDevice {
	// This is model.FoldCode on the stack.
	folded := make([]byte, 0, maxNameLength*utf8.UTFMax)
	for _, letter := range strings.TrimSpace(code) {
		folded = utf8.AppendRune(folded, unicode.ToLower(letter))
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.codes[tenantName{tenant, string(folded)}]
}

func named(candidates []*listedDevice, name string) *model.Device {
	for _, candidate := range candidates {
		if candidate.Name == name {
			return candidate.device()
		}
	}
	return nil
}

// Profile finds a profile by id.
func (d *Directory) Profile(id uuid.UUID) *model.Profile {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.profiles[id]
}

// Edition is the newest of any profile's settings.
func (d *Directory) Edition() int64 {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.edition
}

// ProfileByName finds a profile by its exact name.
func (d *Directory) ProfileByName(tenant uuid.UUID, name string) *model.Profile {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.profileNames[tenantName{tenant, name}]
}

// ProfileByTopic finds the profile with a topic filter that matches. Of
// several, the most specific filter wins, and then the older profile.
func (d *Directory) ProfileByTopic(tenant uuid.UUID, name string) *model.Profile {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, route := range d.topics[tenant] {
		if topic.Matches(route.filter, name) {
			return route.profile
		}
	}
	return nil
}

// putDevice adds or replaces a device. With no login, it keeps the one it has.
func (d *Directory) putDevice(listed *listedDevice) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if old := d.unlistDevice(listed.ID); old != nil && listed.login.id == "" {
		listed.login = old.login
	}
	d.devices[listed.ID] = listed
	if listed.login.id != "" {
		d.logins[listed.login.id] = listed
	}
	for _, code := range listed.codes {
		key := tenantName{listed.TenantID, code}
		// Readers keep these slices after unlocking, so none is changed in place.
		d.codes[key] = append(slices.Clip(d.codes[key]), listed)
	}
}

func (d *Directory) setLogin(id uuid.UUID, next login) {
	d.mu.Lock()
	defer d.mu.Unlock()
	listed := d.devices[id]
	if listed == nil {
		return
	}
	delete(d.logins, listed.login.id)
	listed.login, d.logins[next.id] = next, listed
}

func (d *Directory) removeDevice(id uuid.UUID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unlistDevice(id)
}

func (d *Directory) unlistDevice(id uuid.UUID) *listedDevice {
	old := d.devices[id]
	if old == nil {
		return nil
	}
	delete(d.devices, id)
	delete(d.logins, old.login.id)
	for _, code := range old.codes {
		key := tenantName{old.TenantID, code}
		d.codes[key] = slices.DeleteFunc(slices.Clone(d.codes[key]), func(l *listedDevice) bool { return l == old })
		if len(d.codes[key]) == 0 {
			delete(d.codes, key)
		}
	}
	return old
}

func (d *Directory) putProfile(profile *model.Profile) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unlistProfile(profile.ID)
	d.profiles[profile.ID], d.edition = profile, max(d.edition, profile.Edition)
	d.profileNames[tenantName{profile.TenantID, profile.Name}] = profile
	for _, filter := range profile.Pipeline.Topics {
		d.topics[profile.TenantID] = append(d.topics[profile.TenantID], topicRoute{filter, profile})
	}
	slices.SortFunc(d.topics[profile.TenantID], compareRoutes)
}

func (d *Directory) removeProfile(id uuid.UUID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unlistProfile(id)
}

func (d *Directory) unlistProfile(id uuid.UUID) {
	old := d.profiles[id]
	if old == nil {
		return
	}
	delete(d.profiles, id)
	delete(d.profileNames, tenantName{old.TenantID, old.Name})
	d.topics[old.TenantID] = slices.DeleteFunc(d.topics[old.TenantID], func(r topicRoute) bool { return r.profile == old })
}
