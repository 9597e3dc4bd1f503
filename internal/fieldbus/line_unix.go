//go:build unix

package fieldbus

import (
	"errors"
	"os"
	"syscall"

	"go.bug.st/serial"
)

// openLine opens the port twice. The library's handle sets the line up, but nothing can
// interrupt its Write, so frames go through a non-blocking handle. That one is
// opened first, because the library claims the port for itself.
func openLine(path string, mode *serial.Mode) (*line, error) {
	writer, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, withoutPath(err)
	}
	port, err := serial.Open(path, mode)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	return &line{Port: port, writer: writer}, nil
}

func usable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode()&os.ModeCharDevice == 0 {
		return errors.New("not a serial device: give one such as /dev/ttyUSB0")
	}
	const readAndWrite = 6
	return syscall.Access(path, readAndWrite)
}
