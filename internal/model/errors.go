package model

import (
	"errors"
	"fmt"
)

// The kinds of error that are the caller's to mend. Their messages may be
// shown to the caller; any other error is only logged.
var (
	ErrInvalid   = errors.New("invalid input")
	ErrNotFound  = errors.New("not found")
	ErrForbidden = errors.New("forbidden")
	ErrConflict  = errors.New("changed by someone else")
)

// CallerError is an error of one of those kinds, with a message for the caller.
type CallerError struct {
	Kind    error
	Message string
}

func (e *CallerError) Error() string { return e.Message }

func (e *CallerError) Unwrap() error { return e.Kind }

// Invalidf makes an ErrInvalid. The message names the field and the fix.
func Invalidf(format string, args ...any) error {
	return &CallerError{ErrInvalid, fmt.Sprintf(format, args...)}
}

// NotFoundf makes an ErrNotFound.
func NotFoundf(format string, args ...any) error {
	return &CallerError{ErrNotFound, fmt.Sprintf(format, args...)}
}

// Forbiddenf makes an ErrForbidden.
func Forbiddenf(format string, args ...any) error {
	return &CallerError{ErrForbidden, fmt.Sprintf(format, args...)}
}

// Conflictf makes an ErrConflict.
func Conflictf(format string, args ...any) error {
	return &CallerError{ErrConflict, fmt.Sprintf(format, args...)}
}
