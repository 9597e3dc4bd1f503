package fieldbus

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"go.bug.st/serial"
)

// Check tells whether the port is there and may be written to. It does not open it, which can reset the unit on the line.
func (c *PortConfig) Check() (string, error) {
	err := usable(c.Path)
	switch {
	case err == nil:
		return c.Path + " is there and writable", nil
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("this user may not write to %s: add the user to its group, often dialout", c.Path)
	case errors.Is(err, fs.ErrNotExist):
		present, _ := serial.GetPortsList() // only a hint
		return "", fmt.Errorf("%s is not there: plug the adapter in, or correct the path; this machine has [%s]", c.Path, strings.Join(present, " "))
	default:
		return "", fmt.Errorf("%s: %w", c.Path, err)
	}
}
