package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/fieldbus"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/outbox"
)

// KindSerial is a frame for a serial port. Its target is the port's name, and its body a Serial.
const KindSerial outbox.Kind = "serial"

const (
	// maxFrameBytes leave a port at 1,200 baud within the outbox's deadline for a send.
	maxFrameBytes = 1024
	// frameEnders are the printable characters with which protocols end a frame in place of a line ending.
	frameEnders = ";#!*|~>]}"
)

// frameSyntax refuses a value that could end the frame of this text and begin another.
func frameSyntax(text string) syntax {
	afterPlaceholders := text
	if last := strings.LastIndex(text, opening); last >= 0 {
		_, afterPlaceholders, _ = strings.Cut(text[last:], "}")
	}
	ending, _ := utf8.DecodeLastRuneInString(afterPlaceholders)
	return syntax{
		maxBytes: maxFrameBytes,
		decode:   func(spelt string) (string, error) { return spelt, nil },
		encode: func(value string) (string, error) {
			switch {
			case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
				return "", errors.New("holds a control character, which could end the frame")
			case strings.ContainsRune(frameEnders, ending) && strings.ContainsRune(value, ending):
				return "", fmt.Errorf("holds %q, which ends the frame", ending)
			}
			return value, nil
		},
	}
}

type serialEffect struct {
	port string
	text *template
}

func compileSerial(frame *Serial) (effect, error) {
	if err := checkName("serial.port", frame.Port); err != nil {
		return nil, err
	}
	if frame.Text == "" {
		return nil, model.Invalidf("serial.text is missing")
	}
	text, err := parseTemplate(frame.Text, frameSyntax(frame.Text))
	if err != nil {
		return nil, model.Invalidf("serial.text %v", err)
	}
	return serialEffect{frame.Port, text}, nil
}

func (e serialEffect) address(Cause) (outbox.Kind, string) { return KindSerial, e.port }

func (e serialEffect) body(f *facts) (any, error) {
	text, err := e.text.render(f)
	return Serial{Port: e.port, Text: text}, err
}

type serialSender struct{ *Service }

// Send checks the grant again: the operator may have withdrawn it since the action was saved.
func (s serialSender) Send(ctx context.Context, command *outbox.Command) error {
	var frame Serial
	if err := json.Unmarshal(command.Body, &frame); err != nil {
		return fmt.Errorf("read the stored frame: %w", err)
	}
	port, err := s.grantedPort(s.database.Read(ctx), command.TenantID, frame.Port)
	if err != nil {
		return fmt.Errorf("%w: %w", outbox.ErrNotSent, err)
	}
	err = port.Write(ctx, []byte(frame.Text))
	if errors.Is(err, fieldbus.ErrUnavailable) {
		return fmt.Errorf("%w: %w", outbox.ErrNotSent, err)
	}
	return err
}

func (s *Service) grantedPort(reader *gorm.DB, tenantID uuid.UUID, name string) (*fieldbus.Port, error) {
	const query = `SELECT id, title, id = (SELECT id FROM tenant ORDER BY created_time, id LIMIT 1) AS "first"
		FROM tenant WHERE id = ?`
	var tenant fieldbus.Tenant
	if err := reader.Raw(query, tenantID).Scan(&tenant).Error; err != nil {
		return nil, fmt.Errorf("read tenant %s: %w", tenantID, err)
	}
	return s.ports.Find(tenant, name)
}
