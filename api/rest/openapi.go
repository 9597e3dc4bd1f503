package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"
	"github.com/google/uuid"
)

const (
	documentPath   = "/v3/api-docs"
	securityScheme = "user"
	jsonType       = "application/json"
	textType       = "text/plain; charset=utf-8"
)

// newAPI sets huma to ThingsBoard's conventions.
func newAPI(engine *gin.Engine) huma.API {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[uuid.UUID](), reflect.TypeFor[uuidSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[errorResponse](), reflect.TypeFor[apiError]())
	config := huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info: &huma.Info{Title: "Millrace", Version: "1"},
			Components: &huma.Components{Schemas: schemas, SecuritySchemes: map[string]*huma.SecurityScheme{
				securityScheme: {Type: "apiKey", In: "header", Name: "X-Authorization", Description: "Bearer <token> or ApiKey <key>"},
			}},
		},
		Formats: map[string]huma.Format{
			jsonType: {Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: decodeJSON},
			textType: {Marshal: func(w io.Writer, v any) error {
				_, err := io.WriteString(w, v.(fmt.Stringer).String())
				return err
			}},
		},
	}
	config.AllowAdditionalPropertiesByDefault = true
	config.FieldsOptionalByDefault = true
	return humagin.New(engine, config)
}

// decodeJSON takes the byte-order mark that Windows editors write.
func decodeJSON(body []byte, into any) error {
	if !utf8.Valid(body) {
		return errors.New("not valid UTF-8")
	}
	return json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), into)
}

// refuseUnknownMembers is for Millrace's own settings, where a misspelt member must not pass.
func refuseUnknownMembers[T any](api huma.API) {
	api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), false, "").AdditionalProperties = false
}

// schemaName names the schema of DeviceJSON "Device".
func schemaName(t reflect.Type, hint string) string {
	return strings.ReplaceAll(huma.DefaultSchemaNamer(t, hint), "JSON", "")
}

// uuidSchema has a malformed UUID refused under its field's name.
type uuidSchema struct{}

// Schema implements huma.SchemaProvider.
func (uuidSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: "uuid"}
}
