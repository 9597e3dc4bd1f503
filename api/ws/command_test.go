package ws

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/model"
)

func TestBothStylesDecodeAlike(t *testing.T) {
	const members = `"cmdId":7,"entityId":"x","keys":"a,b","startTs":1767225600000.75,"limit":"5","query":{"a":1}`
	for _, group := range groups[1:] {
		older := decodeFrame([]byte(`{"` + group.member + `":[{` + members + `}]}`))
		newer := decodeFrame([]byte(`{"cmds":[{"type":"` + group.commandType + `",` + members + `}]}`))
		if !reflect.DeepEqual(older, newer) {
			t.Errorf("%s gives %+v, and its type %+v", group.member, older, newer)
		}
		c := older.commands[0]
		if c.CmdID != 7 || c.StartTs != 1767225600000 || c.Limit != 5 || c.Unsubscribe != strings.Contains(group.member, "Unsubscribe") {
			t.Errorf("%s gives %+v", group.member, c)
		}
	}
}

func TestBadCommandsAreAnsweredAndTheConnectionStays(t *testing.T) {
	f := newFixture(t)
	c := f.dial(f.token)
	for frame, complaint := range map[string]string{
		`rubbish`:          "the frame cannot be read",
		`[]`:               "the frame must be an object",
		`{"tsSubCmds":{}}`: "tsSubCmds must be an array",
		`{"cmds":[{}` + strings.Repeat(",{}", maxFrameCommands) + `]}`: "at most 1000 commands",
	} {
		c.send("%s", frame).want(`"subscriptionId":1,"errorCode":2`, complaint)
	}
	for members, complaint := range map[string]string{
		`"type":"GOSSIP"`:                                           `type \"GOSSIP\" is unknown`,
		`"type":"TIMESERIES",PUMP,"keys":["rpm"]`:                   "keys must be a string",
		`"type":"TIMESERIES",PUMP,"startTs":"noon"`:                 "startTs must be a number",
		`"type":"TIMESERIES","entityType":"DEVICE"`:                 "entityId",
		`"type":"TIMESERIES",PUMP,"entityType":"BOAT"`:              "entityType",
		`"type":"ATTRIBUTES",PUMP,"scope":"WIDE"`:                   "scope",
		`"type":"ATTRIBUTES",PUMP,"keys":"a\u0000"`:                 "keys",
		`"type":"TIMESERIES_HISTORY",PUMP`:                          "keys is required",
		`"type":"TIMESERIES_HISTORY",PUMP,"keys":"a","agg":"MODE"`:  "agg",
		`"type":"TIMESERIES_HISTORY",PUMP,"keys":"a","limit":1e300`: "limit",
		`"type":"ENTITY_DATA"`:                                      "query is required",
		`"type":"ENTITY_COUNT","query":[]`:                          "query must be an object",
		`"type":"ALARM_DATA","query":{}`:                            "pageSize",
		`"type":"ALARM_STATUS"`:                                     "originatorId is required",
	} {
		c.command(`%s,"cmdId":5`, members).want(`Id":5`, `"errorCode":2`, complaint)
	}
	c.command(`"type":"TIMESERIES","cmdId":5,PUMP`).want(`"errorCode":0`)
}

func FuzzDecodeFrame(f *testing.F) {
	f.Add(`{"authCmd":{"cmdId":0,"token":"t"},"cmds":[{"type":"TIMESERIES","cmdId":1,"entityType":"DEVICE","keys":"a","timeWindow":1e3}]}`)
	f.Add(`{"entityDataCmds":[{"cmdId":"2","query":{},"latestCmd":{"keys":[{"type":"ATTRIBUTE","key":"a"}]},"aggTsCmd":{"keys":[{"id":1,"previousEndTs":5}]}}]}`)
	f.Add(`{"cmds":[null,7,{"type":"ALARM_STATUS_UNSUBSCRIBE","originatorId":{"id":"x"}}],"tsSubCmds":null}`)
	f.Fuzz(func(t *testing.T, text string) {
		commands := decodeFrame([]byte(text)).commands
		if len(commands) > maxFrameCommands {
			t.Fatalf("%d commands", len(commands))
		}
		if !json.Valid([]byte(text)) && (len(commands) != 1 || commands[0].malformed == nil) {
			t.Fatalf("what is not JSON gave %+v", commands)
		}
		for _, c := range commands {
			if c.malformed != nil && (!errors.Is(c.malformed, model.ErrInvalid) || len(c.malformed.Error()) > 1000) {
				t.Fatalf("the complaint is not a short one for the caller: %v", c.malformed)
			}
		}
	})
}
