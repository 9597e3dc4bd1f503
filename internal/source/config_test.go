package source

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/mqttwire"
	"github.com/millrace/millrace/internal/servertest"
)

func validateYAML(text string) error {
	var file struct{ Brokers []BrokerConfig }
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		return err
	}
	return Validate(file.Brokers)
}

func TestDocumentedConfigurationsAreValid(t *testing.T) {
	t.Setenv("SITE_PASSWORD", "x")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../../docs/brokers.md")), -1)
	if len(examples) == 0 {
		t.Fatal("found no example")
	}
	for _, example := range examples {
		if err := validateYAML(string(example[1])); err != nil {
			t.Errorf("%v in\n%s", err, example[1])
		}
	}
}

func TestErrorsNameTheBrokerAndTheField(t *testing.T) {
	const url, topics = "url: 'mqtt://host', ", "subscriptions: [{topic: 'up/+'}], "
	for fields, want := range map[string]string{
		topics: "url must be",
		topics + "url: 'mqtt://me:PASSWORD@host'":                                            "url must not hold",
		topics + "url: 'mqtt://host:PASSWORD'":                                               "url must be",
		topics + "url: 'mqtt://host?password=PASSWORD'":                                      "url must be",
		topics + "url: 'mqtts://host', caFile: config.go":                                    "caFile config.go holds no",
		topics + "url: 'mqtts://host', certFile: missing":                                    "certFile and keyFile",
		topics + url + "caFile: ca.pem":                                                      "caFile, certFile and keyFile need",
		topics + url + "version: 3":                                                          "version is",
		topics + url + "password: PASSWORD":                                                  "a password needs a username",
		topics + url + "username: me, passwordEnv: PASSWORD":                                 "passwordEnv must be",
		topics + url + "username: me, passwordFile: PASSWORD":                                "passwordFile: ",
		topics + url + "password: PASSWORD, passwordFile: x":                                 "give only one",
		topics + url + "commands: {topic: down}":                                             "commands.topic needs ${deviceName}",
		topics + url + "commands: {topic: 'down/+/${deviceName}'}":                           "commands.topic cannot hold",
		topics + url + "commands: {topic: 'up/${deviceName}'}":                               "commands.topic covers",
		topics + url + "commands: {replyTopic: 'r/${deviceName}'}":                           "commands.topic is blank",
		topics + url + "commands: {topic: 'd/${deviceName}', replyTopic: 'd/${deviceName}'}": "commands.replyTopic overlaps",
		topics + url + "}, {name: site, " + topics + url:                                     "name is used twice",
		url: "subscriptions is empty",
		url + "subscriptions: [{topic: 'a/#/b'}]":                                             `subscriptions: topic "a/#/b" is malformed`,
		url + "subscriptions: [{topic: 'a-${deviceName}'}]":                                   `subscriptions: topic "a-${deviceName}" has the level`,
		url + "subscriptions: [{topic: '$share/a'}]":                                          `subscriptions: topic "$share/a" must be`,
		url + "subscriptions: [{topic: a, profile: '<b>'}]":                                   "subscriptions: profile",
		url + "subscriptions: [{topic: a}, {topic: '$share/g/a/#'}]":                          "subscriptions: the topics",
		url + "subscriptions: [{topic: a}, {topic: b, tenant: B}], commands: {topic: 'down'}": "commands need one tenant",
	} {
		err := validateYAML("brokers: [{name: site, " + strings.ReplaceAll(fields, "PASSWORD", servertest.Password) + "}]")
		if !errors.Is(err, model.ErrInvalid) || !strings.HasPrefix(err.Error(), `broker "site": `+want) || strings.Contains(err.Error(), servertest.Password) {
			t.Errorf("%s gives %v; want %q", fields, err, want)
		}
	}
}

func FuzzPacketsFromABroker(f *testing.F) {
	f.Add(true, []byte{0x20, 3, 1, 0, 0, 0x90, 4, 0, 17, 0, 1, 0x40, 4, 0, 1, 0x87, 0, 0xe0, 1, 0x8e})
	f.Add(false, []byte{0x20, 2, 0, 0, 0x90, 3, 0, 17, 0x80, 0xd0, 0})
	f.Fuzz(func(t *testing.T, v5 bool, stream []byte) {
		c := &client{in: mqttwire.NewInput(bytes.NewReader(stream).Read), v5: v5}
		for suback, err := awaitSuback(c); err == nil; suback, err = awaitSuback(c) {
			if problems := refusals([]string{"a"}, suback); len(problems) == 0 && isFailure(suback.ReasonCodes[0]) {
				t.Errorf("%x passes for a grant", suback.ReasonCodes)
			}
		}
	})
}
