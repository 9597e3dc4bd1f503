package bulk

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/sheet"
)

// ThingsBoard's types of column.
const (
	columnName         = "NAME"
	columnType         = "TYPE"
	columnLabel        = "LABEL"
	columnDescription  = "DESCRIPTION"
	columnGateway      = "IS_GATEWAY"
	columnToken        = "ACCESS_TOKEN"
	columnCertificate  = "X509"
	columnMQTTClient   = "MQTT_CLIENT_ID"
	columnMQTTUser     = "MQTT_USER_NAME"
	columnMQTTPassword = "MQTT_PASSWORD"
	columnServer       = "SERVER_ATTRIBUTE"
	columnShared       = "SHARED_ATTRIBUTE"
	columnTimeseries   = "TIMESERIES"
)

// Column says what a column of a list of devices or assets holds.
type Column struct {
	Type string `json:"type" required:"true" doc:"NAME, TYPE, LABEL, DESCRIPTION, IS_GATEWAY, ACCESS_TOKEN, X509, MQTT_CLIENT_ID, MQTT_USER_NAME, MQTT_PASSWORD, SERVER_ATTRIBUTE, SHARED_ATTRIBUTE or TIMESERIES."`
	Key  string `json:"key" doc:"Of an attribute or a time series."`

	asText bool
}

func (c Column) keyed() bool {
	return c.Type == columnServer || c.Type == columnShared || c.Type == columnTimeseries
}

// unsupported is true of ThingsBoard's columns for transports that Millrace lacks, and for edges.
func (c Column) unsupported() bool {
	return strings.HasPrefix(c.Type, "LWM2M_") || strings.HasPrefix(c.Type, "SNMP_") || c.Type == "ROUTING_KEY" || c.Type == "SECRET"
}

// fieldHeaders gives the headers of each field that a type of entity has.
func fieldHeaders(entityType string) map[string]sheet.Names {
	noun := strings.ToLower(entityType)
	headers := map[string]sheet.Names{
		columnName: {"name", noun + " name", noun}, columnType: {"type", noun + " type", "profile", noun + " profile"},
		columnLabel: {"label"}, columnDescription: {"description"},
	}
	if entityType == auth.TypeDevice {
		headers[columnGateway], headers[columnToken] = sheet.Names{"is gateway"}, sheet.Names{"access token", "token"}
		for _, column := range []string{columnCertificate, columnMQTTClient, columnMQTTUser, columnMQTTPassword} {
			headers[column] = sheet.Names{column}
		}
	}
	return headers
}

var keyPrefixes = map[string]string{"server": columnServer, "shared": columnShared, "telemetry": columnTimeseries}

// columnsByHeader makes a server attribute of each column that is no field and has no prefix.
func (s *Service) columnsByHeader(entityType string, header []string, options Options) ([]Column, error) {
	asText, err := options.textColumns(header)
	if err != nil {
		return nil, err
	}
	columns := make([]Column, len(header))
	for fieldType, names := range fieldHeaders(entityType) {
		if i := names.In(header); i >= 0 {
			columns[i].Type = fieldType
		}
	}
	for i, name := range header {
		if name == "" || columns[i].Type != "" {
			continue
		}
		if err := checkBelongs(name); err != nil {
			return nil, err
		}
		columns[i] = Column{columnServer, name, asText[i]}
		if prefix, key, found := strings.Cut(name, ":"); found && keyPrefixes[strings.ToLower(prefix)] != "" {
			columns[i] = Column{keyPrefixes[strings.ToLower(prefix)], strings.TrimSpace(key), asText[i]}
		}
		if err := s.sources.Readings.CheckKey(columns[i].Key); err != nil {
			return nil, model.Invalidf("column %d: %v", i+1, err)
		}
	}
	return columns, nil
}

// checkBelongs keeps the columns of a file that was meant for another import from becoming attributes.
func checkBelongs(header string) error {
	only := []string{header}
	const otherwise = `: remove it, or name it "server:%.60[1]s" to make it an attribute`
	if (sheet.Names{"time", "timestamp", "ts", "date time"}).In(only) >= 0 {
		return model.Invalidf("column %.60q belongs to history, which import telemetry takes"+otherwise, header)
	}
	for _, secret := range []string{columnToken, columnCertificate, columnMQTTPassword} {
		if fieldHeaders(auth.TypeDevice)[secret].In(only) >= 0 {
			return model.Invalidf("column %.60q holds the credentials of devices"+otherwise, header)
		}
	}
	return nil
}

// checkColumns judges the mapping of ThingsBoard's request.
func (s *Service) checkColumns(columns []Column) error {
	fields := fieldHeaders(auth.TypeDevice)
	for i, column := range columns {
		if column.keyed() {
			if err := s.sources.Readings.CheckKey(column.Key); err != nil {
				return model.Invalidf("mapping.columns[%d].key: %v", i, err)
			}
		} else if fields[column.Type] == nil && !column.unsupported() {
			return model.Invalidf("mapping.columns[%d].type %.40q is unknown: use one such as NAME, TYPE or SERVER_ATTRIBUTE", i, column.Type)
		}
	}
	if !slices.ContainsFunc(columns, func(column Column) bool { return column.Type == columnName }) {
		return model.Invalidf("mapping.columns needs a column of the type NAME")
	}
	return nil
}
