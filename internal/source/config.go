package source

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/topic"
)

// BrokerConfig is one entry of the configuration file's brokers. docs/brokers.md explains it.
type BrokerConfig struct {
	Name string `yaml:"name"`
	URL  string `yaml:"url"`
	// Version is 5, the default, or 3.1.1.
	Version string `yaml:"version,omitempty"`
	// ClientID names the session at the broker. The default is millrace-NAME.
	ClientID string `yaml:"clientId,omitempty"`

	Username     string `yaml:"username,omitempty"`
	Password     string `yaml:"password,omitempty"`
	PasswordEnv  string `yaml:"passwordEnv,omitempty"`
	PasswordFile string `yaml:"passwordFile,omitempty"`
	CAFile       string `yaml:"caFile,omitempty"`
	CertFile     string `yaml:"certFile,omitempty"`
	KeyFile      string `yaml:"keyFile,omitempty"`

	Subscriptions []SubscriptionConfig `yaml:"subscriptions"`
	Commands      CommandsConfig       `yaml:"commands,omitempty"`
}

// SubscriptionConfig maps a topic filter to a tenant and a profile.
type SubscriptionConfig struct {
	// Topic is a filter. If one of its levels is ${deviceName}, that level is
	// the device code and payloads are plain telemetry.
	Topic string `yaml:"topic"`
	// Tenant is an id or a title. The default is the first tenant.
	Tenant string `yaml:"tenant,omitempty"`
	// Profile is where an unknown device is registered. Without one, the topic decides.
	Profile string `yaml:"profile,omitempty"`
}

// CommandsConfig has topics in which a level can be ${deviceName} or ${requestId}.
type CommandsConfig struct {
	Topic      string `yaml:"topic,omitempty"`
	ReplyTopic string `yaml:"replyTopic,omitempty"`
}

// Validate checks the configuration, and the files and variables that it names.
func Validate(configs []BrokerConfig) error {
	_, err := compileAll(configs)
	return err
}

// plan is a BrokerConfig that has been checked.
type plan struct {
	BrokerConfig
	address        string
	secure, v5     bool
	routes         []route
	command, reply pattern // either may be zero
}

func compileAll(configs []BrokerConfig) (plans []*plan, err error) {
	for i, config := range configs {
		if err := entity.CheckName(config.Name); err != nil {
			return nil, model.Invalidf("broker %d: name %v", i+1, err)
		}
		p := &plan{BrokerConfig: config}
		p.ClientID = cmp.Or(p.ClientID, "millrace-"+p.Name)
		if err := cmp.Or(p.compileLogin(), p.compileRoutes(), p.compileCommands(), p.differsFrom(plans)); err != nil {
			return nil, model.Invalidf("broker %q: %v", p.Name, err)
		}
		plans = append(plans, p)
	}
	return plans, nil
}

func (p *plan) differsFrom(earlier []*plan) error {
	for _, other := range earlier {
		if other.Name == p.Name {
			return errors.New("name is used twice")
		}
		if other.address == p.address && other.ClientID == p.ClientID {
			return fmt.Errorf("clientId is also that of %q, and they would keep disconnecting each other", other.Name)
		}
	}
	return nil
}

func (p *plan) compileLogin() error {
	// The URL is never quoted: it might hold a password.
	parsed, err := url.Parse(p.URL)
	switch {
	case strings.Contains(p.URL, "@"):
		return errors.New("url must not hold a user or password: use username and password")
	case err != nil || parsed.Hostname() == "" || strings.TrimSuffix(p.URL, "/") != parsed.Scheme+"://"+parsed.Host,
		parsed.Scheme != "mqtt" && parsed.Scheme != "mqtts":
		return errors.New("url must be mqtt://HOST:PORT or mqtts://HOST:PORT")
	case !slices.Contains([]string{"", "5", "5.0", "3.1.1"}, p.Version):
		return fmt.Errorf("version is %q: it must be 5 or 3.1.1", p.Version)
	}
	p.secure, p.v5 = parsed.Scheme == "mqtts", p.Version != "3.1.1"
	p.address = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), map[bool]string{false: "1883", true: "8883"}[p.secure]))
	_, passwordErr := p.password()
	_, tlsErr := p.tlsConfig()
	return cmp.Or(passwordErr, tlsErr)
}

// password is read for each connection, as are the certificates, so that they can be renewed.
func (p *plan) password() (string, error) {
	given := slices.DeleteFunc([]string{p.Password, p.PasswordEnv, p.PasswordFile}, func(s string) bool { return s == "" })
	switch {
	case len(given) > 1:
		return "", errors.New("give only one of password, passwordEnv and passwordFile")
	case len(given) == 1 && p.Username == "":
		return "", errors.New("a password needs a username")
	case p.PasswordEnv != "":
		if os.Getenv(p.PasswordEnv) == "" {
			return "", errors.New("passwordEnv must be the name of an environment variable that is set")
		}
		return os.Getenv(p.PasswordEnv), nil
	case p.PasswordFile != "":
		text, err := os.ReadFile(p.PasswordFile)
		if err != nil {
			return "", fmt.Errorf("passwordFile: %w", errors.Unwrap(err))
		}
		return strings.TrimRight(string(text), "\r\n"), nil
	default:
		return p.Password, nil
	}
}

// tlsConfig gives nil for a broker without TLS.
func (p *plan) tlsConfig() (*tls.Config, error) {
	if !p.secure {
		if p.CAFile+p.CertFile+p.KeyFile != "" {
			return nil, errors.New("caFile, certFile and keyFile need a url that starts with mqtts://")
		}
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(p.address)
	config := &tls.Config{ServerName: host}
	if p.CAFile != "" {
		certificates, err := os.ReadFile(p.CAFile)
		if err != nil {
			return nil, fmt.Errorf("caFile: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("caFile %s holds no PEM certificate", p.CAFile)
		}
	}
	if p.CertFile+p.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(p.CertFile, p.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certFile and keyFile: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (p *plan) compileRoutes() error {
	if len(p.Subscriptions) == 0 {
		return errors.New("subscriptions is empty: give at least one topic")
	}
	for _, config := range p.Subscriptions {
		r, err := newRoute(config)
		if err != nil {
			return fmt.Errorf("subscriptions: %w", err)
		}
		for _, other := range p.routes {
			if topic.Overlap(r.filter, other.filter) {
				return fmt.Errorf("subscriptions: the topics %q and %q overlap, so a message could come twice: narrow one", other.Topic, r.Topic)
			}
		}
		p.routes = append(p.routes, r)
	}
	return nil
}

func (p *plan) compileCommands() (err error) {
	if p.Commands == (CommandsConfig{}) {
		return nil
	}
	if slices.ContainsFunc(p.routes, func(r route) bool { return r.Tenant != p.routes[0].Tenant }) {
		return errors.New("commands need one tenant for all subscriptions, since device names are unique only in a tenant: " +
			"list the broker once for each tenant")
	}
	if p.command, err = p.compileTemplate(p.Commands.Topic); err != nil {
		return fmt.Errorf("commands.topic %w", err)
	}
	if p.Commands.ReplyTopic == "" {
		return nil
	}
	if p.reply, err = p.compileTemplate(p.Commands.ReplyTopic); err != nil {
		return fmt.Errorf("commands.replyTopic %w", err)
	}
	if topic.Overlap(p.command.filter, p.reply.filter) {
		return errors.New("commands.replyTopic overlaps commands.topic, so a command would pass for its reply")
	}
	return nil
}

func (p *plan) compileTemplate(text string) (pattern, error) {
	template, err := parsePattern(text, deviceName, requestID)
	switch {
	case err != nil:
		return pattern{}, err
	case strings.ContainsAny(text, "+#"):
		return pattern{}, errors.New("cannot hold + or #")
	case !template.has(deviceName):
		return pattern{}, errors.New("needs " + deviceName + " as one of its levels")
	}
	for _, r := range p.routes {
		if topic.Matches(template.filter, r.filter) && !strings.HasSuffix(r.filter, "#") {
			return pattern{}, fmt.Errorf("covers the subscription %q, whose messages would all be passed over", r.Topic)
		}
	}
	return template, nil
}

// filters lists what to subscribe to.
func (p *plan) filters() (filters []string) {
	for _, r := range p.routes {
		filters = append(filters, r.share+r.filter)
	}
	if p.reply.filter != "" {
		filters = append(filters, p.reply.filter)
	}
	return filters
}
