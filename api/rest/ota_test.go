package rest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/entity"
)

func (f *fixture) packageJSON(version, more string) string {
	profile := idJSON("DEVICE_PROFILE", f.Entities.Directory.ProfileByName(f.tenant, "default").ID)
	return fmt.Sprintf(`{"title":"fw","version":%q,"type":"FIRMWARE","deviceProfileId":%s%s}`, version, profile, more)
}

// otaBody writes a form of names and values, in that order.
func otaBody(parts ...string) (body []byte, contentType string) {
	var buffer bytes.Buffer
	form := multipart.NewWriter(&buffer)
	for i := 0; i < len(parts); i += 2 {
		if parts[i] == "file" {
			must(must(form.CreateFormFile("file", "fw.bin")).Write([]byte(parts[i+1])))
		} else {
			must(0, form.WriteField(parts[i], parts[i+1]))
		}
	}
	must(0, form.Close())
	return buffer.Bytes(), form.FormDataContentType()
}

func (c client) postForm(target string, body []byte, contentType string) response {
	request := httptest.NewRequestWithContext(c.f.t.Context(), http.MethodPost, "/api/otaPackage/"+target, bytes.NewReader(body))
	request.Header = http.Header{"X-Authorization": {c.authorization}, "Content-Type": {contentType}}
	return c.f.serve(request)
}

func (c client) uploadOTA(target string, parts ...string) response {
	body, contentType := otaBody(parts...)
	return c.postForm(target, body, contentType)
}

func TestAFileNameIsNotTakenForTheFile(t *testing.T) {
	f := newFixture(t)
	form := "--b\r\nContent-Disposition: form-data; name=file\r\n\r\npump.bin\r\n--b--\r\n"
	f.admin.postForm(f.create("otaPackage", f.packageJSON("pump", ""))+"?checksumAlgorithm=MD5", []byte(form), "multipart/form-data; boundary=b").want(400, "file=@NAME")
}

func TestOTAChecksums(t *testing.T) {
	f := newFixture(t)
	for algorithm, want := range map[string]string{
		"MD5":         "9e107d9d372bb6826bd81d3542a419d6",
		"SHA256":      "d7a8fbb307d7809469ca9abcb0082e4f8d5651e46d3cdb762d02d0bf37c9e592",
		"SHA384":      "ca737f1014a48f4c0b6dd43cb177b0afd9e5169367544c494011e3317dbf9a50",
		"SHA512":      "07e547d9586f6a73f73fbac0435ed76951218fb7d0c8d788a309d785436bbb64",
		"CRC32":       "39a34f41",
		"MURMUR3_32":  "23f74f2e",
		"MURMUR3_128": "6c1b07bc7bbc4be347939ac4a93c437a",
	} {
		id := f.create("otaPackage", f.packageJSON(algorithm, ""))
		f.admin.uploadOTA(id+"?checksumAlgorithm="+algorithm, "file", "The quick brown fox jumps over the lazy dog").want(200, `"checksum":"`+want, `"dataSize":43`)
	}
}

func TestOTAFileComesBackWholeOrInPart(t *testing.T) {
	f := newFixture(t)
	content := make([]byte, 2<<20+77)
	must(rand.NewChaCha8([32]byte{}).Read(content))
	file, id := string(content), f.create("otaPackage", f.packageJSON("1", ""))
	whole, contentType := otaBody("checksumAlgorithm", "MD5", "file", file)

	f.admin.postForm(id, whole[:len(whole)-200], contentType).want(400, "file broke off")
	f.admin.uploadOTA(id, "file", file, "checksumAlgorithm", "SHA256", "checksum", "00").want(400, "checksum is wrong")
	f.admin.uploadOTA(id, "file", "x").want(400, "checksumAlgorithm must be one of")
	f.admin.uploadOTA(id, "file", "", "checksumAlgorithm", "MD5").want(400, "file is empty")
	f.admin.uploadOTA(id, "checksumAlgorithm", "MD5").want(400, "file is required")
	f.admin.send("POST /api/otaPackage/"+id, "{}").want(400, "multipart")
	f.stranger.postForm(id, whole, contentType).want(403)
	f.admin.send("GET /api/otaPackage/"+id+"/download", "").want(400, "has no file")
	f.wantColumn("SELECT upload_id FROM ota_chunk WHERE package_id = ?", id)

	f.admin.uploadOTA(id, "file", file, "checksumAlgorithm", "SHA256", "checksum", fmt.Sprintf("%X", sha256.Sum256(content))).want(200, `"hasData":true`, `"version":"1"`)
	f.admin.postForm(id, whole, contentType).want(400, "already has a file")
	f.stranger.send("GET /api/otaPackage/"+id+"/download", "").want(403)
	if got := f.admin.send("GET /api/otaPackage/"+id+"/download", ""); got.Body.String() != file || got.Header().Get("X-Filename") != "fw.bin" {
		t.Errorf("downloaded %d bytes with headers %v", got.Body.Len(), got.Header())
	}
	stored := f.Entities.OTAFile(t.Context(), must(f.Entities.OTAPackages.Get(t.Context(), auth.Internal(f.tenant), uuid.MustParse(id))))
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		offset, part := random.IntN(len(content)), make([]byte, random.IntN(200_000))
		read, _ := stored.ReadAt(part, int64(offset))
		if !bytes.Equal(part[:read], content[offset:min(offset+len(part), len(content))]) {
			t.Fatalf("%d bytes at %d differ", len(part), offset)
		}
	}
	f.admin.send("DELETE /api/otaPackage/"+id, "").want(200)
	f.wantColumn("SELECT upload_id FROM ota_chunk WHERE package_id = ?", id)
}

func TestOTAPackagesStayWithinTheTenantsSpace(t *testing.T) {
	f := newFixture(t)
	system := auth.Internal(uuid.Nil)
	profile := must(f.Entities.TenantProfiles.Get(t.Context(), system, must(f.Entities.Tenants.Get(t.Context(), system, f.tenant)).ProfileID))
	profile.ProfileData.Configuration = []byte(`{"type":"DEFAULT","maxOtaPackagesInBytes":10}`)
	must(f.Entities.TenantProfiles.Save(t.Context(), system, profile))
	first, second := f.create("otaPackage", f.packageJSON("1", "")), f.create("otaPackage", f.packageJSON("2", ""))
	f.admin.uploadOTA(first+"?checksumAlgorithm=MD5", "file", "123456").want(200)
	f.admin.uploadOTA(second+"?checksumAlgorithm=MD5", "file", "12345").want(400, "maxOtaPackagesInBytes")
	f.admin.uploadOTA(second+"?checksumAlgorithm=MD5", "file", "1234").want(200)
}

func TestOTAPackagesAndWhatRefersToThem(t *testing.T) {
	f := newFixture(t)
	empty := f.create("otaPackage", f.packageJSON("1", `,"url":"","checksum":"forged"`))
	linked := f.admin.send("POST /api/otaPackage", f.packageJSON("2", `,"usesUrl":true,"url":"https://example.com/fw"`)).want(200, `"tag":"fw 2"`, `"name":"fw"`)
	id, profile, stored := linked.at("id.id"), linked.at("deviceProfileId.id"), linked.Body.String()
	reference := idJSON("OTA_PACKAGE", id)
	device := f.create("device", `{"name":"pump","firmwareId":`+reference+`}`)
	other := f.create("deviceProfile", `{"name":"other"}`)
	const save = "POST /api/otaPackage"
	f.run([]exchange{
		{f.admin, "GET /api/otaPackage/info/" + empty, "", 200, `"checksum":null`},
		{f.admin, save, f.packageJSON("1", ""), 400, "title and version already exists"},
		{f.admin, save, f.packageJSON("3", `,"usesUrl":true`), 400, "url must be"},
		{f.stranger, save, f.packageJSON("3", ""), 400, "deviceProfileId"},
		{f.admin, save, strings.Replace(stored, `"version":"2"`, `"version":"9"`, 1), 400, "version of an OTA package cannot"},
		{f.admin, save, strings.Replace(stored, `"additionalInfo":null`, `"additionalInfo":{"a":1}`, 1), 200, `{"a":1}`},
		{f.customerUser, "GET /api/otaPackages?pageSize=5&sortProperty=version", "", 200, `"totalElements":2`},
		{f.customerUser, "GET /api/otaPackages/" + profile + "/FIRMWARE?pageSize=5", "", 200, `"totalElements":1`},
		{f.stranger, "GET /api/otaPackages/" + profile + "/FIRMWARE?pageSize=5", "", 200, `"totalElements":0`},
		{f.admin, "GET /api/otaPackages/" + profile + "/WETWARE?pageSize=5", "", 400, "type"},
		{f.admin, "POST /api/device", `{"name":"x","softwareId":` + reference + `}`, 400, "of type " + entity.Software},
		{f.admin, "POST /api/device", `{"name":"x","type":"other","firmwareId":` + reference + `}`, 400, "another device profile"},
		{f.admin, "POST /api/device", `{"name":"x","firmwareId":` + idJSON("OTA_PACKAGE", empty) + `}`, 400, "without data"},
		{f.stranger, "POST /api/device", `{"name":"x","firmwareId":` + reference + `}`, 400, "is no OTA package"},
		{f.admin, "DELETE /api/otaPackage/" + id, "", 400, "firmwareId"},
		{f.admin, "DELETE /api/device/" + device, "", 200, ""},
		{f.admin, "POST /api/deviceProfile", `{"name":"default","id":{"id":"` + profile + `"},"firmwareId":` + reference + `}`, 200, reference},
		{f.admin, "DELETE /api/otaPackage/" + id, "", 400, "firmwareId"},
		{f.admin, "POST /api/deviceProfile/" + other + "/default", "", 200, ""},
		{f.admin, "DELETE /api/deviceProfile/" + profile, "", 200, ""},
		{f.admin, "GET /api/otaPackage/" + id, "", 404, ""},
	})
}
