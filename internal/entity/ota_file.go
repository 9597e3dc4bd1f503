package entity

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	// MaxOTAFileBytes is the size of the largest file of a package.
	MaxOTAFileBytes = 256 << 20
	// otaChunkBytes is the size of every row of a file but the last. Stored files depend on it.
	otaChunkBytes = 64 << 10
	// otaBatchBytes is what one transaction writes, so that the pipeline never waits long.
	otaBatchBytes = 16 * otaChunkBytes
)

// OTAUpload is a file on its way into a package.
type OTAUpload struct {
	Name, ContentType string
	Content           io.Reader
	// Checksum is called once Content has been read, as a form may name it last. An empty checksum is computed.
	Checksum func() (algorithm, checksum string, err error)
}

// UploadOTA gives a package its file. Nothing of the file is kept if that fails.
func (s *Service) UploadOTA(ctx context.Context, caller auth.Caller, id uuid.UUID, upload OTAUpload) (OTAPackage, error) {
	staged, err := s.awaitingFile(s.db.Read(ctx), caller, id, 0)
	if err != nil {
		return staged, err
	}
	staged.UploadID, _ = model.NewID()
	staged.FileDetails = FileDetails{FileName: &upload.Name, ContentType: &upload.ContentType, DataSize: new(int64)}
	if err := staged.check(); err != nil {
		return staged, err
	}
	if err := s.receive(ctx, caller, &staged, upload); err != nil {
		// If this fails too, the next start does it.
		_ = s.db.WriteBehind(context.WithoutCancel(ctx), func(tx *db.Tx) error {
			return tx.Exec(dropLooseChunks+" AND package_id = ? AND upload_id = ?", id, staged.UploadID).Error
		})
		return OTAPackage{}, err
	}
	return s.OTAPackages.Get(ctx, caller, id)
}

const dropLooseChunks = "DELETE FROM ota_chunk WHERE upload_id <> (SELECT upload_id FROM ota_package WHERE id = package_id)"

// awaitingFile reads a package, if it can take a file of that size.
func (s *Service) awaitingFile(handle *gorm.DB, caller auth.Caller, id uuid.UUID, size int64) (OTAPackage, error) {
	found, err := s.OTAPackages.load(handle, caller, auth.Write, id)
	switch {
	case err != nil:
		return found, err
	case found.hasData():
		return found, model.Invalidf("OTA package %q already has a file or a url: create another package", found.Title)
	case size > MaxOTAFileBytes:
		return found, model.Invalidf("file is larger than %d bytes: give the package a url instead", MaxOTAFileBytes)
	}
	return found, s.checkOTASpace(handle, found.TenantID, size)
}

func (s *Service) checkOTASpace(handle *gorm.DB, tenant uuid.UUID, size int64) error {
	limit := s.TenantLimits(tenant).MaxOtaPackagesInBytes
	if limit == 0 {
		return nil
	}
	var used int64
	if err := handle.Raw("SELECT COALESCE(SUM(data_size), 0) FROM ota_package WHERE tenant_id = ? AND url IS NULL", tenant).Scan(&used).Error; err != nil {
		return fmt.Errorf("add up OTA packages: %w", err)
	}
	if used+size > limit {
		return model.Invalidf("file would take the tenant's OTA packages past maxOtaPackagesInBytes (%d, of which %d are used): delete some", limit, used)
	}
	return nil
}

func (s *Service) receive(ctx context.Context, caller auth.Caller, staged *OTAPackage, upload OTAUpload) error {
	if err := s.storeChunks(ctx, caller, staged, upload.Content); err != nil {
		return err
	}
	if err := s.verify(ctx, staged, upload); err != nil {
		return err
	}
	return s.write(ctx, caller, func(c *change) error {
		old, err := s.awaitingFile(c.DB, caller, staged.ID, *staged.DataSize)
		if err != nil {
			return err
		}
		next := old
		next.UploadID, next.FileDetails = staged.UploadID, staged.FileDetails
		if err := s.OTAPackages.amend(c, &next, &old); err != nil {
			return err
		}
		return s.OTAPackages.announce(c, audit.Updated, &next, &old)
	})
}

// storeChunks counts what it stores in staged.DataSize.
func (s *Service) storeChunks(ctx context.Context, caller auth.Caller, staged *OTAPackage, content io.Reader) error {
	var batch bytes.Buffer
	for {
		batch.Reset()
		size, err := io.CopyN(&batch, content, otaBatchBytes)
		if err != nil && !errors.Is(err, io.EOF) || size == 0 {
			return readFailure(err, *staged.DataSize)
		}
		var rows []any
		for chunk := range slices.Chunk(batch.Bytes(), otaChunkBytes) {
			rows = append(rows, staged.ID.String(), staged.UploadID.String(), *staged.DataSize/otaChunkBytes, chunk)
			*staged.DataSize += int64(len(chunk))
		}
		if err := s.db.WriteBehind(ctx, func(tx *db.Tx) error {
			if _, err := s.awaitingFile(tx.DB, caller, staged.ID, *staged.DataSize); err != nil {
				return err
			}
			return tx.InsertRows("ota_chunk", []string{"package_id", "upload_id", "number", "data"}, rows)
		}); err != nil {
			return err
		}
	}
}

// readFailure is nil at the end of a file that is not empty.
func readFailure(err error, received int64) error {
	switch {
	case !errors.Is(err, io.EOF):
		return errors.Join(model.Invalidf("file broke off after %d bytes: send it again", received), err)
	case received == 0:
		return model.Invalidf("file is empty")
	}
	return nil
}

// verify sums what was stored, and so checks the way there too.
func (s *Service) verify(ctx context.Context, staged *OTAPackage, upload OTAUpload) error {
	algorithm, claimed, err := upload.Checksum()
	if err := cmp.Or(err, checkFields(field{"checksumAlgorithm", &algorithm, checkChecksumAlgorithm})); err != nil {
		return err
	}
	actual, err := checksumOf(algorithm, s.OTAFile(ctx, *staged))
	if err == nil && claimed != "" && !strings.EqualFold(claimed, actual) {
		return model.Invalidf("checksum is wrong: the %s of the file is %s", algorithm, actual)
	}
	staged.ChecksumAlgorithm, staged.Checksum = &algorithm, &actual
	return err
}

// OTAFile reads any range of a package's file, for as long as ctx lasts. It is
// nil for a package without one. It checks no permission.
func (s *Service) OTAFile(ctx context.Context, of OTAPackage) *io.SectionReader {
	if of.UploadID == uuid.Nil {
		return nil
	}
	chunks := func() *gorm.DB {
		return s.db.Read(ctx).Table("ota_chunk").Where("package_id = ? AND upload_id = ?", of.ID, of.UploadID).Order("number")
	}
	return io.NewSectionReader(chunkReader{chunks}, 0, *of.DataSize)
}

// chunkReader starts a query for each read, since a download outlasts the deadline of a handle.
type chunkReader struct{ chunks func() *gorm.DB }

// ReadAt implements io.ReaderAt for ranges that lie inside the file.
func (r chunkReader) ReadAt(into []byte, offset int64) (read int, _ error) {
	var chunks []struct{ Data []byte }
	first, last := offset/otaChunkBytes, (offset+int64(len(into))-1)/otaChunkBytes
	if err := r.chunks().Select("data").Where("number BETWEEN ? AND ?", first, last).Find(&chunks).Error; err != nil {
		return 0, fmt.Errorf("read OTA file: %w", err)
	}
	skip := offset % otaChunkBytes
	for _, chunk := range chunks {
		read += copy(into[read:], chunk.Data[skip:])
		skip = 0
	}
	if read < len(into) {
		return read, model.NotFoundf("The OTA package has been deleted")
	}
	return read, nil
}
