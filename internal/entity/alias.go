package entity

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/model"
)

const maxAliases = 100

// reach is what additionalInfo says about the reports a device sends and receives as its own.
type reach struct {
	gateway, overwritesActivity bool
	lastGateway                 uuid.UUID
	// aliases are folded and sorted, without repeats or the device's own name.
	aliases []string
}

func (d *Device) reach() (reach, error) {
	info := members(d.AdditionalInfo)
	found := reach{gateway: isTrue(info["gateway"]), overwritesActivity: isTrue(info["overwriteActivityTime"])}
	if raw := info[lastGatewayMember]; raw != nil {
		_ = json.Unmarshal(raw, &found.lastGateway) // what is no id names no gateway
	}
	var aliases []string
	if raw := info["aliases"]; raw != nil && json.Unmarshal(raw, &aliases) != nil || len(aliases) > maxAliases {
		return found, model.Invalidf("additionalInfo.aliases must be an array of at most %d strings", maxAliases)
	}
	for i, alias := range aliases {
		if err := CheckName(alias); err != nil {
			return found, model.Invalidf("additionalInfo.aliases[%d] %v", i, err)
		}
		if folded := model.FoldCode(alias); folded != model.FoldCode(d.Name) {
			found.aliases = append(found.aliases, folded)
		}
	}
	slices.Sort(found.aliases)
	found.aliases = slices.Compact(found.aliases)
	return found, nil
}

// isTrue takes the quoted form too, as ThingsBoard does.
func isTrue(value json.RawMessage) bool { return string(value) == "true" || string(value) == `"true"` }

// claim is a device's hold on a folded code.
type claim struct {
	Code     string
	DeviceID uuid.UUID
	Name     string
	IsAlias  bool
}

// claimsOn asks the database, as the directory does not see the transaction under way.
func claimsOn(c *change, tenant uuid.UUID, codes []string) (claims []claim, err error) {
	err = c.Raw(`
		SELECT folded_name AS code, id AS device_id, name, FALSE AS is_alias FROM device WHERE tenant_id = ? AND folded_name IN ?
		UNION ALL
		SELECT folded_alias, device_id, name, TRUE FROM device_alias a JOIN device ON id = device_id WHERE a.tenant_id = ? AND folded_alias IN ?`,
		tenant, codes, tenant, codes).Scan(&claims).Error
	if err != nil {
		return nil, fmt.Errorf("look up device codes: %w", err)
	}
	return claims, nil
}

// claimCodes indexes a device's aliases. An alias shares its code with no other
// device; two names may, since ThingsBoard tells "Pump" from "pump".
func claimCodes(c *change, device *Device, aliases []string) error {
	claims, err := claimsOn(c, device.TenantID, append([]string{device.FoldedName}, aliases...))
	if err != nil {
		return err
	}
	for _, other := range claims {
		switch {
		case other.DeviceID == device.ID:
		case other.Code != device.FoldedName:
			return model.Invalidf("additionalInfo.aliases: %q is already the name or an alias of device %q", other.Code, other.Name)
		case other.IsAlias:
			return model.Invalidf("name %q is already an alias of device %q", device.Name, other.Name)
		}
	}
	var rows []any
	for _, alias := range aliases {
		rows = append(rows, device.TenantID.String(), alias, device.ID.String())
	}
	if _, err := c.Run("DELETE FROM device_alias WHERE device_id = ?", device.ID.String()); err != nil {
		return fmt.Errorf("drop aliases of device %s: %w", device.ID, err)
	}
	return c.InsertRows("device_alias", []string{"tenant_id", "folded_alias", "device_id"}, rows)
}
