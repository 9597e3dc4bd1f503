package fieldbus_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/fieldbus/fieldbustest"
	"github.com/millrace/millrace/internal/model"
)

var first = fieldbus.Tenant{ID: uuid.New(), Title: "Mill", First: true}

func newPort(t *testing.T) (*fieldbus.Port, *fieldbustest.Cable) {
	t.Helper()
	cable := fieldbustest.NewCable(t)
	ports, err := fieldbus.New([]fieldbus.PortConfig{{Name: "siren", Path: cable.Path, Baud: 9600}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ports.Close() })
	port, err := ports.Find(first, "siren")
	if err != nil {
		t.Fatal(err)
	}
	return port, cable
}

func TestBadDeclarationsNameTheField(t *testing.T) {
	for want, spoil := range map[string]func(*fieldbus.PortConfig){
		"name is missing":      func(c *fieldbus.PortConfig) { c.Name = " " },
		`name "horn" is used`:  func(c *fieldbus.PortConfig) { c.Name = "horn" },
		"path is missing":      func(c *fieldbus.PortConfig) { c.Path = "" },
		"path COM1 is already": func(c *fieldbus.PortConfig) { c.Path = "COM1" },
		"baud":                 func(c *fieldbus.PortConfig) { c.Baud = 0 },
		"dataBits is 9":        func(c *fieldbus.PortConfig) { c.DataBits = 9 },
		`parity is "E"`:        func(c *fieldbus.PortConfig) { c.Parity = "E" },
		"stopBits is 1.5":      func(c *fieldbus.PortConfig) { c.StopBits = 1.5 },
		"tenants":              func(c *fieldbus.PortConfig) { c.Tenants = []string{""} },
	} {
		config := fieldbus.PortConfig{Name: "siren", Path: "COM2", Baud: 1200, DataBits: 7, Parity: "Even", StopBits: 2}
		spoil(&config)
		_, err := fieldbus.New([]fieldbus.PortConfig{{Name: "horn", Path: "COM1", Baud: 9600}, config})
		if err == nil || !strings.HasPrefix(err.Error(), "ports[1]: "+want) {
			t.Errorf("New() = %v; want ports[1]: %s", err, want)
		}
	}
}

func TestGrants(t *testing.T) {
	quarry, dairy := fieldbus.Tenant{ID: uuid.New(), Title: "Quarry"}, fieldbus.Tenant{ID: uuid.New(), Title: "Dairy"}
	impostor := fieldbus.Tenant{ID: uuid.New(), Title: dairy.ID.String()}
	ports, err := fieldbus.New([]fieldbus.PortConfig{
		{Name: "siren", Path: "COM1", Baud: 9600},
		{Name: "shared", Path: "COM2", Baud: 9600, Tenants: []string{"Quarry", dairy.ID.String()}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for tenant, granted := range map[fieldbus.Tenant]string{first: "siren", quarry: "shared", dairy: "shared", impostor: ""} {
		for _, name := range []string{"siren", "shared", "COM1"} {
			if _, err := ports.Find(tenant, name); errors.Is(err, model.ErrInvalid) == (name == granted) {
				t.Errorf("Find(%s, %s) = %v; only %q is granted", tenant.Title, name, err, granted)
			}
		}
	}
}

func TestFramesNeverInterleave(t *testing.T) {
	port, cable := newPort(t)
	cable.Plug()
	const frames, size = 10, 30_000 // more than a pseudo-terminal takes at once
	var writers sync.WaitGroup
	defer writers.Wait()
	for i := range byte(frames) {
		writers.Go(func() {
			if err := port.Write(t.Context(), bytes.Repeat([]byte{'a' + i}, size)); err != nil {
				t.Error(err)
			}
		})
	}
	for range frames {
		if frame := cable.Read(size); strings.Count(frame, frame[:1]) != size {
			t.Error("a frame holds bytes of another")
		}
	}
}

func TestPortReopensAfterItVanishes(t *testing.T) {
	port, cable := newPort(t)
	for _, frame := range []string{"ON\r\n", "OFF\n"} {
		for range 2 { // once unplugged, first through the stale handle and then on opening
			err := port.Write(t.Context(), []byte("LOST"))
			if !errors.Is(err, fieldbus.ErrUnavailable) || strings.Contains(err.Error(), cable.Path) {
				t.Fatalf("Write() = %v; want ErrUnavailable, without the path", err)
			}
		}
		cable.Plug()
		if err := port.Write(t.Context(), []byte(frame)); err != nil {
			t.Fatal(err)
		}
		cable.Expect(frame)
		cable.Unplug()
	}
}

func TestBlockedWriteEndsAtItsDeadline(t *testing.T) {
	port, cable := newPort(t)
	cable.Plug()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	err := port.Write(ctx, make([]byte, 1<<20))
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, fieldbus.ErrUnavailable) {
		t.Fatalf("Write() to a unit that does not read = %v; want a deadline after some bytes", err)
	}
	cable.Unplug()
	cable.Plug()
	if err := port.Write(t.Context(), []byte("OFF")); err != nil {
		t.Fatal(err)
	}
	cable.Expect("OFF")
}
