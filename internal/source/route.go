package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/topic"
)

// The placeholders. Each stands for one whole level of a topic.
const (
	deviceName = "${deviceName}"
	requestID  = "${requestId}"
)

// pattern is a topic filter with placeholders. The zero pattern matches nothing.
type pattern struct {
	levels []string
	// filter has + for each placeholder.
	filter string
}

// parsePattern gives an error that reads on from the field's name.
func parsePattern(text string, placeholders ...string) (pattern, error) {
	if err := entity.CheckName(text); err != nil {
		return pattern{}, err
	}
	p := pattern{levels: strings.Split(text, "/"), filter: text}
	for i, level := range p.levels {
		if !strings.Contains(level, "${") {
			continue
		}
		if !slices.Contains(placeholders, level) || slices.Index(p.levels, level) != i {
			return pattern{}, fmt.Errorf("has the level %q: a placeholder is %s, once, as a whole level", level, strings.Join(placeholders, " or "))
		}
		p.filter = strings.Replace(p.filter, level, "+", 1)
	}
	return p, topic.CheckFilter(p.filter)
}

func (p *pattern) has(placeholder string) bool { return slices.Contains(p.levels, placeholder) }

func (p *pattern) matches(name string) bool { return p.filter != "" && topic.Matches(p.filter, name) }

// value gives what a matching topic has in the place of a placeholder.
func (p *pattern) value(name, placeholder string) (value string, found bool) {
	for _, level := range p.levels {
		if value, name, _ = strings.Cut(name, "/"); level == placeholder {
			return value, true
		}
	}
	return "", false
}

func (p *pattern) fill(device, request string) string {
	return strings.NewReplacer(deviceName, device, requestID, request).Replace(strings.Join(p.levels, "/"))
}

// sharePrefix is the standard's, or EMQX's for a shared subscription with no group.
var sharePrefix = regexp.MustCompile(`^\$share/[^/+#]+/|^\$queue/`)

// route is a subscription that has been checked.
type route struct {
	SubscriptionConfig
	pattern
	// share is the prefix of a shared subscription.
	share    string
	tenantID uuid.UUID
}

func newRoute(config SubscriptionConfig) (r route, err error) {
	r = route{SubscriptionConfig: config, share: sharePrefix.FindString(config.Topic)}
	if r.share == "" && strings.HasPrefix(config.Topic, "$share") {
		return r, fmt.Errorf("topic %q must be $share/GROUP/FILTER", config.Topic)
	}
	if r.pattern, err = parsePattern(config.Topic[len(r.share):], deviceName); err != nil {
		return r, fmt.Errorf("topic %q %w", config.Topic, err)
	}
	if err := entity.CheckName(config.Profile); err != nil && config.Profile != "" {
		return r, fmt.Errorf("profile %q %w", config.Profile, err)
	}
	return r, nil
}
