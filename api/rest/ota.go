package rest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const (
	otaPackagePath = "/api/otaPackage/{id}"
	// maxOTAFormBytes leaves room for the rest of the form.
	maxOTAFormBytes = entity.MaxOTAFileBytes + 64<<10
	maxOTAFieldSize = 1 << 10
	maxOTAFields    = 32
	otaUploadTime   = 30 * time.Minute
	binaryType      = "application/octet-stream"
)

func (s *server) otaRoutes() {
	packages := resource[entity.OTAPackage, entity.OTAPackageJSON]{s.Entities.OTAPackages, entity.OTAPackage.JSON, entity.OTAPackageJSON.Entity}
	handle(s, post("/api/otaPackage", tenantAdmins, "Create an OTA package, or change its additionalInfo"), packages.save)
	handle(s, get(otaPackagePath, tenantAdmins, "Read an OTA package"), packages.get)
	handle(s, get("/api/otaPackage/info/{id}", tenantAdmins, "Read an OTA package"), packages.get)
	handle(s, del(otaPackagePath, tenantAdmins, "Delete an OTA package"), deleteBy(packages.store.Delete))
	handleList(s, get("/api/otaPackages", tenantUsers, "List OTA packages"), nil, packages.listBriefs)
	handle(s, get("/api/otaPackages/{id}/{type}", tenantUsers, "List the OTA packages that a device profile can be given"),
		func(ctx context.Context, in *profilePackagesInput) (db.Page[entity.OTAPackageJSON], error) {
			return packages.listBriefs(ctx, &in.ListQuery, []entity.Filter{entity.ReadyFor(in.ID, in.Type)})
		})
	handle(s, get("/api/devices/count/{type}/{id}", tenantUsers, "Count a profile's devices that have no package of their own"), s.countFollowers)
	s.handlePlain(get(otaPackagePath+"/download", tenantAdmins, "Download an OTA package's file"), withPathID(s.downloadOTA))
	s.handlePlain(post(otaPackagePath, tenantAdmins, "Upload an OTA package's file"), withPathID(s.uploadOTA))
	s.api.OpenAPI().Paths[otaPackagePath].Post.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{
		"multipart/form-data": {Schema: &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{
			"file":              {Type: huma.TypeString, Format: "binary"},
			"checksumAlgorithm": {Type: huma.TypeString, Description: "MD5, SHA256, SHA384, SHA512, CRC32, MURMUR3_32 or MURMUR3_128. It may be in the query instead."},
			"checksum":          {Type: huma.TypeString, Description: "Computed if left out. It may be in the query instead."},
		}}},
	}}
}

// PackageTypePath is the input of a route with an OTA package's {type}.
type PackageTypePath struct {
	Type string `path:"type" enum:"FIRMWARE,SOFTWARE"`
}

type profilePackagesInput struct {
	OwnerListQuery
	PackageTypePath
}

type countFollowersInput struct {
	IDPath
	PackageTypePath
}

// countFollowers tells how many of the caller's devices a change of the profile's package would reach.
func (s *server) countFollowers(ctx context.Context, in *countFollowersInput) (int64, error) {
	caller := callerOf(ctx)
	if _, err := s.Entities.Profiles.Brief(ctx, caller, in.ID); err != nil {
		return 0, err
	}
	list, owner := s.Entities.Devices.ListBriefs, caller.TenantID
	if caller.Authority == auth.CustomerUser {
		list, owner = s.Entities.Devices.ListOfCustomer, caller.CustomerID
	}
	page, err := list(ctx, caller, owner, db.PageLink{PageSize: 1}, entity.OfDeviceProfile(in.ID), entity.WithoutPackage(in.Type))
	return page.TotalElements, err
}

// withPathID reads the {id} of a plain route, and answers the handler's error.
func withPathID(handler func(c *gin.Context, id uuid.UUID) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		id, err := uuid.Parse(c.Param("id"))
		if err != nil {
			fail(c, model.Invalidf("id: %v", err))
		} else if err := handler(c, id); err != nil {
			fail(c, err)
		}
	}
}

func (s *server) downloadOTA(c *gin.Context, id uuid.UUID) error {
	ctx := c.Request.Context()
	found, err := s.Entities.OTAPackages.Get(ctx, callerOf(ctx), id)
	if err != nil {
		return err
	}
	file := s.Entities.OTAFile(ctx, found)
	if file == nil {
		return model.Invalidf("OTA package %q has no file: it has a url, or nothing yet", found.Title)
	}
	c.Header("Content-Type", *found.ContentType)
	c.Header("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": *found.FileName}))
	c.Header("X-Filename", *found.FileName)
	http.ServeContent(c.Writer, c.Request, "", time.Time{}, file)
	return nil
}

func (s *server) uploadOTA(c *gin.Context, id uuid.UUID) error {
	if c.Request.ContentLength > maxOTAFormBytes {
		return &http.MaxBytesError{Limit: maxOTAFormBytes}
	}
	// It fails only where there is no deadline to extend.
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(otaUploadTime))
	c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, maxOTAFormBytes)
	parts, err := c.Request.MultipartReader()
	if err != nil {
		return model.Invalidf("The body must be multipart/form-data with a part named file")
	}
	form := otaForm{parts, c.Request.URL.Query()}
	file, err := form.nextFile()
	if file == nil {
		return cmp.Or(err, model.Invalidf("file is required, as a part of the form"))
	}
	ctx := c.Request.Context()
	saved, err := s.Entities.UploadOTA(ctx, callerOf(ctx), id, entity.OTAUpload{
		Name: file.FileName(), ContentType: cmp.Or(file.Header.Get("Content-Type"), binaryType), Content: file, Checksum: form.checksum,
	})
	if err == nil {
		c.Header("Content-Type", jsonType)
		c.PureJSON(http.StatusOK, saved.JSON())
	}
	return err
}

// otaForm reads an upload as it arrives. Its fields start out as the query.
type otaForm struct {
	parts  *multipart.Reader
	fields url.Values
}

// nextFile takes in fields up to the part named file. It gives nil at the end of the form.
func (f otaForm) nextFile() (*multipart.Part, error) {
	for range maxOTAFields {
		part, err := f.parts.NextPart()
		switch {
		case err == io.EOF: //nolint:errorlint // a form that is cut short wraps it
			return nil, nil
		case err != nil:
			return nil, errors.Join(model.Invalidf("The multipart form is malformed or cut short"), err)
		case part.FormName() == "file" && part.FileName() == "":
			return nil, model.Invalidf("file is a text field, not a file: with curl, write -F file=@NAME")
		case part.FormName() == "file":
			return part, nil
		}
		value, _ := io.ReadAll(io.LimitReader(part, maxOTAFieldSize)) // NextPart meets the same failure
		f.fields.Add(part.FormName(), string(value))
	}
	return nil, model.Invalidf("The form has more than %d fields", maxOTAFields)
}

func (f otaForm) checksum() (algorithm, checksum string, err error) {
	another, err := f.nextFile()
	if another != nil {
		err = model.Invalidf("file is in the form twice")
	}
	return f.fields.Get("checksumAlgorithm"), f.fields.Get("checksum"), err
}
