package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ota"
)

const (
	maxChunkBytes = 64 << 10
	// A file that is asked for whole is in memory until it is sent, so these take turns in wholeFilesBytes.
	maxWholeFileBytes = 64 << 20
	wholeFilesBytes   = 128 << 20
	// slowLinkBytes is what a link is taken to carry in a second, for a device that shows no other sign of having its file.
	slowLinkBytes = 128 << 10
	// maxDownloads is how many request ids a connection keeps bound to their packages.
	maxDownloads = 4
)

// ChunkError is a refusal that the device is told by its code: PAYLOAD_TOO_LARGE, NOT_FOUND or FAILURE.
type ChunkError struct{ Code string }

func (e *ChunkError) Error() string { return "the chunk cannot be sent: " + e.Code }

var errChunkTooLarge = &ChunkError{"PAYLOAD_TOO_LARGE"}

// download binds a request id to the package that it first fetched, so that a new assignment cannot mix two files.
type download struct {
	kind      ota.Kind
	requestID int32
	file      ota.Package
	// chunkBytes is the size last asked for, or 0 for the whole file.
	chunkBytes int64
}

// Chunk gives a part of the device's package, and nothing past its end. size is decimal text;
// empty or 0, it stands for the size last used with requestID, or else the whole file.
func (s *Session) Chunk(ctx context.Context, kind ota.Kind, requestID, chunk int32, size []byte) ([]byte, error) {
	chunkBytes, err := strconv.ParseInt(cmp.Or(strings.Trim(string(size), " \t\r\n\x00"), "0"), 10, 64)
	switch {
	case err != nil || chunkBytes < 0 || chunk < 0:
		return nil, model.Invalidf("the body must be empty or a size in bytes, such as 4096, and chunks count from 0")
	case chunkBytes > maxChunkBytes:
		return nil, errChunkTooLarge
	}
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	d, err := s.download(ctx, kind, requestID)
	if err != nil {
		return nil, chunkError(err)
	}
	d.chunkBytes = cmp.Or(chunkBytes, d.chunkBytes)
	data, err := s.readChunk(ctx, s.service.openChunk(ctx, d.file, d.chunkBytes, int64(chunk)))
	return data, chunkError(err)
}

func chunkError(err error) error {
	switch {
	case errors.Is(err, ota.ErrExternal):
		return &ChunkError{"FAILURE"}
	case errors.Is(err, model.ErrNotFound):
		return &ChunkError{"NOT_FOUND"}
	}
	return err
}

func (s *Session) download(ctx context.Context, kind ota.Kind, requestID int32) (*download, error) {
	if i := slices.IndexFunc(s.downloads, func(d download) bool { return d.kind == kind && d.requestID == requestID }); i >= 0 {
		return &s.downloads[i], nil
	}
	file, err := s.service.platform.Updates.Assigned(ctx, s.Device(), kind)
	if err != nil {
		return nil, err
	}
	s.downloads = slices.Insert(s.downloads[:min(len(s.downloads), maxDownloads-1)], 0, download{kind: kind, requestID: requestID, file: file})
	return &s.downloads[0], nil
}

// openChunk takes a size of 0 for the whole file.
func (s *Service) openChunk(ctx context.Context, file ota.Package, size, chunk int64) *io.SectionReader {
	if size == 0 || size > file.Size {
		size = file.Size
	}
	start := min(min(chunk, file.Size)*size, file.Size)
	return io.NewSectionReader(s.platform.Updates.Open(ctx, file), start, min(size, file.Size-start))
}

func (s *Session) readChunk(ctx context.Context, chunk *io.SectionReader) ([]byte, error) {
	if chunk.Size() > maxWholeFileBytes {
		return nil, errChunkTooLarge
	}
	if chunk.Size() > maxChunkBytes {
		if err := s.awaitTurn(ctx, chunk.Size()); err != nil {
			return nil, err
		}
	}
	data := make([]byte, chunk.Size())
	if _, err := io.ReadFull(chunk, data); err != nil {
		return nil, fmt.Errorf("read an OTA package: %w", err)
	}
	return data, nil
}

// awaitTurn takes room for a whole file, until the device's next ping or request or the end of its connection.
func (s *Session) awaitTurn(ctx context.Context, size int64) error {
	room := s.service.wholeFiles
	if err := room.Acquire(ctx, size); err != nil {
		return err
	}
	s.turn = sync.OnceFunc(func() { room.Release(size) })
	time.AfterFunc(time.Duration(size)*time.Second/slowLinkBytes, s.turn)
	return nil
}

// FileRequest asks for a package by name, so that a new assignment cannot mix two files.
type FileRequest struct {
	Kind           ota.Kind
	Title, Version string
	// Size, if not 0, divides the file into chunks, which count from 0.
	Size, Chunk int64
}

// Download opens the device's package, or a chunk of it, for as long as ctx lasts.
func (v *Visit) Download(ctx context.Context, request FileRequest) (ota.Package, *io.SectionReader, error) {
	if err := v.begin(ctx); err != nil {
		return ota.Package{}, nil, err
	}
	file, err := v.service.platform.Updates.Assigned(ctx, v.Device(), request.Kind)
	if err != nil {
		return ota.Package{}, nil, err
	}
	if file.Title != request.Title || file.Version != request.Version {
		return ota.Package{}, nil, model.Invalidf("title and version must be those of the device's package: %q and %q", file.Title, file.Version)
	}
	return file, v.service.openChunk(ctx, file, request.Size, request.Chunk), nil
}
