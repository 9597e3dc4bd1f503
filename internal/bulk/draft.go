package bulk

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/text/unicode/norm"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

const accessTokenType = "ACCESS_TOKEN"

// draft is what a row says of a device or an asset. What it leaves empty stays as it is.
type draft struct {
	line int
	// fields and values go by the type of column.
	fields map[string]string
	values map[string][]model.Datum
	// info holds members of additionalInfo.
	info map[string]any
}

func (e *entityImporter) readDraft(row sheet.Row) (*draft, error) {
	d := &draft{line: row.Line, fields: map[string]string{}, values: map[string][]model.Datum{}, info: map[string]any{}}
	for i, column := range e.columns {
		if row.Empty(i) {
			continue
		}
		if err := e.take(d, row, i, column); err != nil {
			return nil, err
		}
	}
	switch name := d.fields[columnName]; strings.ToLower(name) {
	case "":
		return nil, model.Invalidf("the name is empty: fill it in, or remove the row")
	case "total", "totals", "grand total", "sum":
		e.result.note(row.Line, "%q is taken as a name, though it looks like a row of totals", name)
	}
	return d, nil
}

func (e *entityImporter) take(d *draft, row sheet.Row, i int, column Column) (err error) {
	switch {
	case column.keyed():
		datum := model.Datum{Key: column.Key}
		datum.Value, err = e.cells.read(row, i, column.Key, column.asText, &e.result)
		d.values[column.Type] = append(d.values[column.Type], datum)
	case column.unsupported():
		err = model.Invalidf("column %d: %.60s is not supported: leave it empty", i+1, column.Type)
	case column.Type == columnGateway:
		d.info["gateway"], err = row.Bool(i)
	case column.Type == columnDescription:
		d.info["description"] = row.Text(i)
	default:
		d.fields[column.Type] = row.Text(i)
	}
	return err
}

// credentials are nil if the row has none.
func (d *draft) credentials() (*entity.Credentials, error) {
	var given []entity.Credentials
	if token := d.fields[columnToken]; token != "" {
		given = append(given, entity.Credentials{CredentialsType: accessTokenType, CredentialsID: token})
	}
	if certificate := d.fields[columnCertificate]; certificate != "" {
		given = append(given, entity.Credentials{CredentialsType: "X509_CERTIFICATE", CredentialsValue: &certificate})
	}
	if client, user, password := d.fields[columnMQTTClient], d.fields[columnMQTTUser], d.fields[columnMQTTPassword]; client+user+password != "" {
		basic, _ := json.Marshal(map[string]string{"clientId": client, "userName": user, "password": password})
		given = append(given, entity.Credentials{CredentialsType: "MQTT_BASIC", CredentialsValue: new(string(basic))})
	}
	switch len(given) {
	case 0:
		return nil, nil
	case 1:
		return &given[0], nil
	}
	return nil, model.Invalidf("the row has several kinds of credentials: keep only the access token, the certificate or those for MQTT")
}

// editable points to the fields that devices and assets have alike.
type editable struct {
	name, profileName *string
	profileID         *uuid.UUID
	label             **string
	info              *json.RawMessage
}

// applyTo tells whether it changed anything.
func (d *draft) applyTo(e editable) (changed bool) {
	if *e.name == "" {
		*e.name, changed = d.fields[columnName], true
	}
	if profile := d.fields[columnType]; profile != "" && profile != *e.profileName {
		*e.profileName, *e.profileID, changed = profile, uuid.Nil, true
	}
	if label := d.fields[columnLabel]; label != "" && (*e.label == nil || label != **e.label) {
		*e.label, changed = &label, true
	}
	return d.mergeInfo(e.info) || changed
}

func (d *draft) mergeInfo(info *json.RawMessage) (changed bool) {
	if len(d.info) == 0 {
		return false
	}
	var stored map[string]json.RawMessage
	_ = json.Unmarshal(*info, &stored) // what is no object has no members to keep
	merged := map[string]json.RawMessage{}
	maps.Copy(merged, stored)
	for member, value := range d.info {
		merged[member], _ = json.Marshal(value)
		changed = changed || string(merged[member]) != string(stored[member])
	}
	*info, _ = json.Marshal(merged)
	return changed
}

// upsert finds the draft's entity by name, or begins a new one, and saves it if edit changes it.
func upsert[T any](tx *db.Tx, caller auth.Caller, store *entity.Store[T], d *draft, edit func(*T) editable) (saved T, created bool, _ error) {
	name := d.fields[columnName]
	saved, err := store.NamedIn(tx, caller, name)
	if errors.Is(err, model.ErrNotFound) && !norm.NFC.IsNormalString(name) {
		saved, err = store.NamedIn(tx, caller, norm.NFC.String(name)) // macOS may write ü as u and two dots
	}
	if created = errors.Is(err, model.ErrNotFound); err != nil && !created {
		return saved, false, err
	}
	if !d.applyTo(edit(&saved)) {
		return saved, false, nil
	}
	err = store.SaveIn(tx, caller, &saved)
	return saved, created, err
}

func (s *Service) saveDevice(tx *db.Tx, caller auth.Caller, d *draft) (auth.Subject, bool, error) {
	credentials, err := d.credentials()
	if err != nil {
		return auth.Subject{}, false, err
	}
	device, created, err := upsert(tx, caller, s.sources.Entities.Devices, d, func(device *entity.Device) editable {
		if device.ID == uuid.Nil {
			device.AccessToken = d.fields[columnToken]
		}
		return editable{&device.Name, &device.Type, &device.ProfileID, &device.Label, &device.AdditionalInfo}
	})
	if err == nil && credentials != nil {
		credentials.DeviceID = device.ID
		err = s.saveCredentials(tx, caller, *credentials)
	}
	return auth.DeviceSubject(device.Listed()), created, err
}

// saveCredentials passes over a token that the device has. The directory would not know one from an earlier row of tx.
func (s *Service) saveCredentials(tx *db.Tx, caller auth.Caller, credentials entity.Credentials) error {
	var same int64
	err := tx.Model(&entity.Credentials{}).
		Where("device_id = ? AND credentials_type = ? AND credentials_id = ?", credentials.DeviceID, accessTokenType, db.MakeStorable(credentials.CredentialsID)).
		Count(&same).Error
	if err != nil || same > 0 {
		return err
	}
	return s.sources.Entities.SaveCredentialsIn(tx, caller, credentials)
}

func (s *Service) saveAsset(tx *db.Tx, caller auth.Caller, d *draft) (auth.Subject, bool, error) {
	asset, created, err := upsert(tx, caller, s.sources.Entities.Assets, d, func(asset *entity.Asset) editable {
		return editable{&asset.Name, &asset.Type, &asset.ProfileID, &asset.Label, &asset.AdditionalInfo}
	})
	return auth.Subject{Type: auth.TypeAsset, ID: asset.ID, Name: asset.Name, TenantID: asset.TenantID, CustomerID: asset.CustomerID}, created, err
}
