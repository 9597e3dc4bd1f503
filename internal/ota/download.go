package ota

import (
	"context"
	"errors"
	"io"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

// The reasons why a device has no file to download.
var (
	ErrNone     = model.NotFoundf("The device has no such OTA package")
	ErrExternal = model.NotFoundf("The device's OTA package has no file: fetch it from its url")
)

// Package is firmware or software with a file.
type Package struct {
	Title, Version        string
	FileName, ContentType string
	Size                  int64

	stored *entity.OTAPackage
}

// Assigned finds the device's own package, or else its profile's.
func (s *Service) Assigned(ctx context.Context, device *model.Device, kind Kind) (Package, error) {
	assignments, err := readAssignments(s.sources.DB.Read(ctx), device.ID)
	if err != nil {
		return Package{}, err
	}
	if len(assignments) == 0 || assignments[0].of(kind) == uuid.Nil {
		return Package{}, ErrNone
	}
	switch found, err := s.sources.Entities.OTAPackages.Get(ctx, auth.Internal(assignments[0].TenantID), assignments[0].of(kind)); {
	case errors.Is(err, model.ErrNotFound):
		return Package{}, ErrNone
	case err != nil:
		return Package{}, err
	case found.URL != nil:
		return Package{}, ErrExternal
	default:
		return Package{found.Title, found.Release, *found.FileName, *found.ContentType, *found.DataSize, &found}, nil
	}
}

// Open reads the file of a package that Assigned gave, for as long as ctx lasts.
// Once the package is deleted, a read gives a model.ErrNotFound.
func (s *Service) Open(ctx context.Context, p Package) *io.SectionReader {
	load := func(number int64) ([]byte, error) {
		data := make([]byte, min(blockBytes, p.Size-number*blockBytes))
		_, err := s.sources.Entities.OTAFile(ctx, *p.stored).ReadAt(data, number*blockBytes)
		return data, err
	}
	return io.NewSectionReader(cachedFile{&s.blocks, p.stored.UploadID, load}, 0, p.Size)
}

type cachedFile struct {
	cache  *blockCache
	upload uuid.UUID
	load   func(number int64) ([]byte, error)
}

// ReadAt implements io.ReaderAt for ranges that lie inside the file.
func (f cachedFile) ReadAt(into []byte, offset int64) (read int, err error) {
	for read < len(into) {
		at := offset + int64(read)
		key := blockKey{f.upload, at / blockBytes}
		data := f.cache.get(key)
		if data == nil {
			if data, err = f.load(key.number); err != nil {
				return read, err
			}
			f.cache.put(key, data)
		}
		read += copy(into[read:], data[at%blockBytes:])
	}
	return read, nil
}
