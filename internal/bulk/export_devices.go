package bulk

import (
	"context"
	"encoding/json"
	"io"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

const tokenColumn = "(SELECT credentials_id FROM device_credentials WHERE device_id = device.id AND credentials_type = '" + accessTokenType + "') AS access_token"

// ExportDevices lists the devices of one type, or all, with their access tokens, as ImportEntities reads them.
func (s *Service) ExportDevices(ctx context.Context, caller auth.Caller, deviceType string, decimalComma bool) (Export, error) {
	selection := Selection{EntityType: auth.TypeDevice, Type: deviceType}
	if err := s.checkType(ctx, caller, selection); err != nil {
		return Export{}, err
	}
	if err := s.record(ctx, caller.Did(audit.CredentialsRead, tenantOf(caller), map[string]string{"exportedDevices": deviceType})); err != nil {
		return Export{}, err
	}
	devices := s.byName(ctx, caller, selection, "type", "label", "additional_info", tokenColumn)
	return Export{FileName: "devices.csv", ContentType: formats["csv"].contentType, Write: func(out io.Writer) error {
		table, err := sheet.NewWriter(out, decimalComma, "name", "type", "label", "description", "isGateway", "accessToken")
		if err != nil {
			return err
		}
		for device, err := range devices {
			if err == nil && caller.Check(auth.ReadCredentials, device.subject(auth.TypeDevice)) == nil {
				err = writeDevice(table, device)
			}
			if err != nil {
				return err
			}
		}
		return table.Flush()
	}}, nil
}

func writeDevice(table *sheet.Writer, device namedRow) error {
	var info struct{ Description, Gateway any }
	_ = json.Unmarshal([]byte(device.AdditionalInfo), &info) // it is free-form
	description, _ := info.Description.(string)
	for _, text := range []string{device.Name, device.Type, device.Label, description} {
		table.Value(textOrNothing(text))
	}
	var gateway model.Value
	if info.Gateway != nil {
		gateway = model.Bool(info.Gateway == true || info.Gateway == "true")
	}
	table.Value(gateway)
	table.Value(textOrNothing(device.AccessToken))
	return table.EndRow()
}

func textOrNothing(text string) model.Value {
	if text == "" {
		return model.Value{}
	}
	return model.String(text)
}
