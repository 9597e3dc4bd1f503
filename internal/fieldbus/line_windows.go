package fieldbus

import (
	"io/fs"
	"slices"
	"strings"

	"go.bug.st/serial"
)

// openLine needs one handle only: on Windows, closing a port cancels its writes.
func openLine(path string, mode *serial.Mode) (*line, error) {
	port, err := serial.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return &line{Port: port, writer: port}, nil
}

func usable(path string) error {
	present, err := serial.GetPortsList()
	if err == nil && !slices.Contains(present, strings.ToUpper(path)) {
		return fs.ErrNotExist
	}
	return err
}
