package logbook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"gorm.io/gorm"
)

// EventFilter is all of ThingsBoard's event filters in one. A text matches part of
// the body's member of the same name, in any letter case; a zero field matches any event.
type EventFilter struct {
	EventType string `json:"eventType" doc:"ERROR, LC_EVENT, STATS, DEBUG_RULE_NODE, DEBUG_RULE_CHAIN or DEBUG_CALCULATED_FIELD. Default: all."`

	Server   string `json:"server"`
	Method   string `json:"method"`
	Event    string `json:"event"`
	Status   string `json:"status" doc:"Success or Failure, for the member success."`
	ErrorStr string `json:"errorStr" doc:"For the member error."`
	IsError  bool   `json:"isError" doc:"Keep only events with an error."`
	Error    bool   `json:"error" doc:"The same as isError."`

	MinMessagesProcessed float64 `json:"minMessagesProcessed"`
	MaxMessagesProcessed float64 `json:"maxMessagesProcessed"`
	MinErrorsOccurred    float64 `json:"minErrorsOccurred"`
	MaxErrorsOccurred    float64 `json:"maxErrorsOccurred"`

	MsgDirectionType string `json:"msgDirectionType" doc:"IN or OUT, for the member type."`
	EntityID         string `json:"entityId"`
	EntityType       string `json:"entityType"`
	MsgID            string `json:"msgId"`
	MsgType          string `json:"msgType"`
	RelationType     string `json:"relationType"`
	DataSearch       string `json:"dataSearch" doc:"For the member data."`
	MetadataSearch   string `json:"metadataSearch" doc:"For the member metadata."`
	Message          string `json:"message"`
	Arguments        string `json:"arguments"`
	Result           string `json:"result"`
}

// matching gives the ids of those events of query whose bodies pass the filter.
func (f EventFilter) matching(query *gorm.DB) (ids []string, _ error) {
	rows, err := query.Model(&Event{}).Select("id, body").Rows()
	if err != nil {
		return nil, fmt.Errorf("look for events: %w", err)
	}
	defer rows.Close()
	sought := f.texts()
	for err == nil && rows.Next() {
		var id string
		var document []byte
		var members eventBody
		if err = cmp.Or(rows.Scan(&id, &document), json.Unmarshal(document, &members)); members.holds(sought) && f.admits(members) {
			ids = append(ids, id)
		}
	}
	if err := cmp.Or(err, rows.Err()); err != nil {
		return nil, fmt.Errorf("read events: %w", err)
	}
	return ids, nil
}

// texts gives what is sought in each member, in lower case.
func (f EventFilter) texts() map[string]string {
	texts := map[string]string{}
	for member, text := range map[string]string{
		"server": f.Server, "method": f.Method, "event": f.Event, "error": f.ErrorStr, "type": f.MsgDirectionType,
		"entityId": f.EntityID, "entityType": f.EntityType, "msgId": f.MsgID, "msgType": f.MsgType, "relationType": f.RelationType,
		"data": f.DataSearch, "metadata": f.MetadataSearch, "message": f.Message, "arguments": f.Arguments, "result": f.Result,
	} {
		if text != "" {
			texts[member] = strings.ToLower(text)
		}
	}
	return texts
}

// admits checks the fields that are not texts to be sought.
func (f EventFilter) admits(body eventBody) bool {
	switch {
	case (f.IsError || f.Error) && body.text("error") == "":
		return false
	case f.Status != "" && body["success"] != strings.EqualFold(f.Status, "Success"):
		return false
	}
	return body.within("messagesProcessed", f.MinMessagesProcessed, f.MaxMessagesProcessed) &&
		body.within("errorsOccurred", f.MinErrorsOccurred, f.MaxErrorsOccurred)
}

type eventBody map[string]any

func (b eventBody) text(member string) string {
	text, _ := b[member].(string)
	return text
}

func (b eventBody) holds(sought map[string]string) bool {
	for member, text := range sought {
		if !strings.Contains(strings.ToLower(b.text(member)), text) {
			return false
		}
	}
	return true
}

func (b eventBody) within(member string, least, most float64) bool {
	count, _ := b[member].(float64)
	return count >= least && (most == 0 || count <= most)
}
