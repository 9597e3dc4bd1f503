package ws

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/query"
)

// The types of command.
const (
	typeTimeseries  = "TIMESERIES"
	typeAttributes  = "ATTRIBUTES"
	typeHistory     = "TIMESERIES_HISTORY"
	typeEntityData  = "ENTITY_DATA"
	typeEntityCount = "ENTITY_COUNT"
	typeAlarmData   = "ALARM_DATA"
	typeAlarmCount  = "ALARM_COUNT"
	typeAlarmStatus = "ALARM_STATUS"

	unsubscribeSuffix = "_UNSUBSCRIBE"
)

const (
	// unknownID is the id under which ThingsBoard answers a frame that it cannot read.
	unknownID        = 1
	maxFrameCommands = 1000
)

// header is what every command has, and what names its subscription.
type header struct {
	Type  string  `json:"type"`
	CmdID integer `json:"cmdId"`
}

// command has the members of every type of command.
type command struct {
	header
	Unsubscribe bool `json:"unsubscribe"`

	// TIMESERIES, ATTRIBUTES and TIMESERIES_HISTORY.
	EntityType string `json:"entityType"`
	EntityID   string `json:"entityId"`
	Keys       string `json:"keys"`
	Scope      string `json:"scope"`
	span

	// Query has the shape that the type calls for.
	Query         json.RawMessage `json:"query"`
	LatestCmd     *latestCommand  `json:"latestCmd"`
	TsCmd         *seriesCommand  `json:"tsCmd"`
	HistoryCmd    *seriesCommand  `json:"historyCmd"`
	AggTsCmd      *aggCommand     `json:"aggTsCmd"`
	AggHistoryCmd *aggCommand     `json:"aggHistoryCmd"`

	// ALARM_STATUS.
	OriginatorID model.EntityID   `json:"originatorId"`
	TypeList     []string         `json:"typeList"`
	SeverityList []model.Severity `json:"severityList"`

	// malformed says why the command could not be read.
	malformed error
}

type latestCommand struct {
	Keys []query.Key `json:"keys"`
}

type seriesCommand struct {
	Keys []string `json:"keys"`
	span
}

type aggCommand struct {
	Keys []aggKey `json:"keys"`
	span
}

type aggKey struct {
	ID                integer  `json:"id"`
	Key               string   `json:"key"`
	Agg               string   `json:"agg"`
	PreviousStartTs   *integer `json:"previousStartTs"`
	PreviousEndTs     *integer `json:"previousEndTs"`
	PreviousValueOnly bool     `json:"previousValueOnly"`
}

// frame is one message from the client.
type frame struct {
	token    string
	commands []command
}

// groups are the members of a frame that hold commands, in the order in which they run.
// In the older style, the name of the member gives the type.
var groups = []struct{ member, commandType string }{
	{"cmds", ""},
	{"attrSubCmds", typeAttributes},
	{"tsSubCmds", typeTimeseries},
	{"historyCmds", typeHistory},
	{"entityDataCmds", typeEntityData},
	{"entityDataUnsubscribeCmds", typeEntityData + unsubscribeSuffix},
	{"alarmDataCmds", typeAlarmData},
	{"alarmDataUnsubscribeCmds", typeAlarmData + unsubscribeSuffix},
	{"entityCountCmds", typeEntityCount},
	{"entityCountUnsubscribeCmds", typeEntityCount + unsubscribeSuffix},
	{"alarmCountCmds", typeAlarmCount},
	{"alarmCountUnsubscribeCmds", typeAlarmCount + unsubscribeSuffix},
}

// decodeFrame reads either style. A frame that it cannot read becomes one malformed command.
func decodeFrame(text []byte) frame {
	var members map[string]json.RawMessage
	var login struct{ Token string }
	if err := decode("the frame", text, &members); err != nil {
		return malformedFrame(err)
	}
	if err := decode("authCmd", members["authCmd"], &login); err != nil {
		return malformedFrame(err)
	}
	decoded := frame{token: login.Token}
	for _, group := range groups {
		var texts []json.RawMessage
		if err := decode(group.member, members[group.member], &texts); err != nil {
			return malformedFrame(err)
		}
		if len(decoded.commands)+len(texts) > maxFrameCommands {
			return malformedFrame(model.Invalidf("%s: a frame holds at most %d commands", group.member, maxFrameCommands))
		}
		for _, text := range texts {
			decoded.commands = append(decoded.commands, decodeCommand(text, group.commandType))
		}
	}
	return decoded
}

func malformedFrame(err error) frame {
	return frame{commands: []command{{header: header{CmdID: unknownID}, malformed: err}}}
}

func decodeCommand(text []byte, commandType string) (c command) {
	// The header is read alone first, so that a mistake elsewhere is answered under the right id.
	if c.malformed = decode("the command", text, &c.header); c.malformed == nil {
		c.malformed = decode("the command", text, &c)
	}
	var ends bool
	c.Type, ends = strings.CutSuffix(cmp.Or(commandType, c.Type), unsubscribeSuffix)
	c.Unsubscribe = c.Unsubscribe || ends
	if string(c.Query) == "null" {
		c.Query = nil
	}
	return c
}

// decode leaves into as it is when there is no text. Its error names the member at fault.
func decode(what string, text []byte, into any) error {
	if text == nil {
		return nil
	}
	err := json.Unmarshal(text, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		member := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return model.Invalidf("%s must be %s", cmp.Or(member, what), jsonType(mismatch.Type))
	}
	if err != nil {
		return model.Invalidf("%s cannot be read: %.200s", what, err)
	}
	return nil
}

func jsonType(goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.String, reflect.Array: // the array is a UUID
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "a number in range"
	}
}

// decodeQuery reads the query of a command that needs one.
func decodeQuery[Q any](c command) (q Q, err error) {
	if c.Query == nil {
		return q, model.Invalidf("query is required for %s", c.Type)
	}
	err = decode("query", c.Query, &q)
	return q, err
}

// integer also takes a fraction or a quoted number, as ThingsBoard does: scripts send time.time()*1000.
type integer int64

// UnmarshalJSON implements json.Unmarshaler.
func (i *integer) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	const largestExact = 1 << 53
	number, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	if err != nil || math.IsNaN(number) {
		return &json.UnmarshalTypeError{Type: reflect.TypeFor[integer]()}
	}
	*i = integer(max(-largestExact, min(number, largestExact)))
	return nil
}
