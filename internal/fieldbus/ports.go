// Package fieldbus owns the serial ports that the operator declares. Tenants
// reach a port by its name, and only if it is granted to them.
package fieldbus

import (
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/model"
)

// Ports is the set of declared ports. Methods may run concurrently.
type Ports struct {
	declared []*Port
}

// New checks the declarations. It opens nothing, so a port that is unplugged is no error.
func New(configs []PortConfig) (*Ports, error) {
	ports := &Ports{}
	for i, config := range configs {
		if err := ports.declare(config); err != nil {
			return nil, fmt.Errorf("ports[%d]: %w", i, err)
		}
	}
	return ports, nil
}

func (p *Ports) declare(config PortConfig) error {
	mode, err := config.mode()
	if err != nil {
		return err
	}
	for _, other := range p.declared {
		if other.config.Name == config.Name {
			return model.Invalidf("name %q is used twice: give each port its own", config.Name)
		}
		if other.config.Path == config.Path {
			return model.Invalidf("path %s is already port %q: declare it once, with all its tenants", config.Path, other.config.Name)
		}
	}
	p.declared = append(p.declared, &Port{config: config, mode: mode, turn: make(chan struct{}, 1)})
	return nil
}

// Find gives the tenant's port of that name. Its model.ErrInvalid does not
// tell a port that is granted to others from one that does not exist.
func (p *Ports) Find(tenant Tenant, name string) (*Port, error) {
	var granted []string
	for _, port := range p.declared {
		if !port.config.grants(tenant) {
			continue
		}
		if port.config.Name == name {
			return port, nil
		}
		granted = append(granted, port.config.Name)
	}
	fix := "the operator declares ports under `ports` in the configuration file"
	if len(granted) > 0 {
		fix = "use one of " + strings.Join(granted, ", ")
	}
	return nil, model.Invalidf("no port named %.64q is granted to this tenant: %s", name, fix)
}

// Close closes the ports that are open. It is called after the last Write has returned.
func (p *Ports) Close() error {
	var errs []error
	for _, port := range p.declared {
		errs = append(errs, port.close())
	}
	return errors.Join(errs...)
}
