package fieldbus

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"
	"go.bug.st/serial"

	"github.com/millrace/millrace/internal/model"
)

// PortConfig is a serial port as the operator declares it.
type PortConfig struct {
	Name     string  `yaml:"name"`
	Path     string  `yaml:"path"`
	Baud     int     `yaml:"baud"`
	DataBits int     `yaml:"dataBits,omitempty"` // default 8
	Parity   string  `yaml:"parity,omitempty"`   // default none
	StopBits float64 `yaml:"stopBits,omitempty"` // default 1
	// Tenants may use the port, each given by id or title. Without any, only the first tenant may.
	Tenants []string `yaml:"tenants,omitempty"`
}

// Tenant is what a grant can name of a tenant.
type Tenant struct {
	ID    uuid.UUID
	Title string
	// First marks the tenant that the first start created.
	First bool
}

var (
	parities = map[string]serial.Parity{
		"none": serial.NoParity, "even": serial.EvenParity, "odd": serial.OddParity,
		"mark": serial.MarkParity, "space": serial.SpaceParity,
	}
	stopBits = map[float64]serial.StopBits{1: serial.OneStopBit, 2: serial.TwoStopBits}
)

// mode checks the declaration and gives its line settings.
func (c *PortConfig) mode() (*serial.Mode, error) {
	parity, knownParity := parities[cmp.Or(strings.ToLower(c.Parity), "none")]
	stop, knownStop := stopBits[cmp.Or(c.StopBits, 1)]
	dataBits := cmp.Or(c.DataBits, 8)
	switch {
	case strings.TrimSpace(c.Name) == "":
		return nil, model.Invalidf("name is missing: give the name that actions will use, such as siren")
	case c.Path == "":
		return nil, model.Invalidf("path is missing: give the device, such as /dev/ttyUSB0 or COM3")
	case c.Baud <= 0:
		return nil, model.Invalidf("baud must be a positive number, such as 9600")
	case dataBits < 5 || dataBits > 8:
		return nil, model.Invalidf("dataBits is %d: use 5, 6, 7 or 8", c.DataBits)
	case !knownParity:
		return nil, model.Invalidf("parity is %q: use none, even, odd, mark or space", c.Parity)
	case !knownStop:
		return nil, model.Invalidf("stopBits is %v: use 1 or 2", c.StopBits)
	case slices.Contains(c.Tenants, ""):
		return nil, model.Invalidf("tenants has an empty entry: give a tenant's id or title")
	}
	return &serial.Mode{BaudRate: c.Baud, DataBits: dataBits, Parity: parity, StopBits: stop}, nil
}

func (c *PortConfig) grants(tenant Tenant) bool {
	if len(c.Tenants) == 0 {
		return tenant.First
	}
	return slices.ContainsFunc(c.Tenants, func(entry string) bool {
		// An id is never matched as a title, or a tenant could be titled with another's id.
		if id, err := uuid.Parse(entry); err == nil {
			return id == tenant.ID
		}
		return entry == tenant.Title
	})
}
