package cmd

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/millrace/millrace/internal/app/apptest"
	"github.com/millrace/millrace/internal/listen/listentest"
	"github.com/millrace/millrace/internal/payload"
)

// bannerURL gives the address that the banner shows with a scheme.
func (p *process) bannerURL(scheme string) string {
	apptest.Eventually(p.t, "the banner is whole", func() bool { return strings.Contains(p.printed(), "API key") })
	return regexp.MustCompile(`\b` + scheme + `://\S+`).FindString(p.printed())
}

func TestEveryListenerTakesReports(t *testing.T) {
	t.Parallel()
	pair := listentest.NewPair(t, "server", time.Hour)
	settings := []string{"--mqtts=127.0.0.1:0", "--config", writeConfig(t, fmt.Sprintf(
		"mqtt-ws: 127.0.0.1:0\nmqtt-wss: 127.0.0.1:0\ntls-cert: %s\ntls-key: %s\nproxy-protocol-from: 127.0.0.1\nrpc-order: SEQUENTIAL_ON_ACK_FROM_DEVICE", pair.CertFile, pair.KeyFile))}
	p := startProcess(t, []string{"MILLRACE_HTTPS=127.0.0.1:0"}, settings...)
	pump := p.AddDevice("pump", "default")

	for i, scheme := range []string{"mqtts", "ws", "wss"} {
		options := paho.NewClientOptions().AddBroker(strings.Replace(p.bannerURL(scheme), "mqtts", "ssl", 1))
		client := paho.NewClient(options.SetTLSConfig(pair.Trusted()).SetUsername(pump.Token).SetAutoReconnect(false))
		defer client.Disconnect(0) // so it is still connected when the server stops
		pump.Await(client.Connect())
		pump.Await(client.Publish(payload.TopicTelemetry, 1, false, fmt.Sprintf(`{"rpm":%d,"note":%q}`, i, strings.Repeat("x", 100_000))))
	}

	https := http.Client{Transport: &http.Transport{TLSClientConfig: pair.Trusted()}}
	answer, err := https.Post(p.bannerURL("https")+"/api/v1/"+pump.Token+"/telemetry", "application/json", strings.NewReader(`{"rpm":3}`))
	if err != nil || answer.Body.Close() != nil || answer.StatusCode != http.StatusOK {
		t.Fatalf("over HTTPS: %v, %v", answer, err)
	}
	p.AwaitStored()
	pump.HasHistory("rpm", "0 1 2 3")

	t.Run("mosquitto_pub", func(t *testing.T) {
		if _, err := exec.LookPath("mosquitto_pub"); err != nil {
			t.Skip(err)
		}
		host, port, _ := net.SplitHostPort(strings.TrimPrefix(p.bannerURL("mqtts"), "mqtts://"))
		expectOutput(t, exec.CommandContext(t.Context(), "mosquitto_pub", "-h", host, "-p", port, "--cafile", pair.CertFile,
			"-u", pump.Token, "-q", "1", "-t", payload.TopicTelemetry, "-m", `{"flow":7}`), true)
		pump.AwaitLatest("flow", "7")
	})

	shown := []string{pair.CertFile + ", for 127.0.0.1, until", "taken from 127.0.0.1/32", "SEQUENTIAL_ON_ACK_FROM_DEVICE"}
	for _, part := range shown {
		if !strings.Contains(p.printed(), part) {
			t.Errorf("the banner lacks %q", part)
		}
	}
	expectOutput(t, millrace(t, nil, append([]string{"doctor", "--data", p.data}, settings...)...), true, append(shown, "mqtts", "mqtt-wss")...)
	p.stop()
}

func TestDeviceLogsInByCertificate(t *testing.T) {
	t.Parallel()
	pair, own := listentest.NewPair(t, "server", time.Hour), listentest.NewPair(t, "pump", time.Hour)
	p := startProcess(t, nil, "--mqtts=127.0.0.1:0", "--mqtt-wss=127.0.0.1:0", "--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile)
	pump := p.AddDevice("pump", "default")
	p.Expect("POST /api/device/credentials", fmt.Sprintf(`{"deviceId":{"entityType":"DEVICE","id":%q},"credentialsType":"X509_CERTIFICATE","credentialsValue":%q}`,
		pump.ID, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Leaf.Raw})), http.StatusOK)
	showing := func(scheme string, shown listentest.Pair) paho.Client {
		config := pair.Trusted()
		config.Certificates = []tls.Certificate{shown.Certificate}
		client := paho.NewClient(paho.NewClientOptions().AddBroker(p.bannerURL(scheme)).SetTLSConfig(config).SetProtocolVersion(4).SetAutoReconnect(false))
		t.Cleanup(func() { client.Disconnect(0) })
		return client
	}
	for _, scheme := range []string{"mqtts", "wss"} {
		client := showing(scheme, own)
		pump.Await(client.Connect())
		pump.Await(client.Publish(payload.TopicTelemetry, 1, false, fmt.Sprintf(`{"via":%q}`, scheme)))
		pump.AwaitLatest("via", `"`+scheme+`"`)

		unknown := showing(scheme, listentest.NewPair(t, "pump", time.Hour)).Connect()
		if !unknown.WaitTimeout(apptest.Patience) || unknown.(*paho.ConnectToken).ReturnCode() == 0 {
			t.Errorf("%s: an unknown certificate was not refused: %v", scheme, unknown.Error())
		}
	}
}

func TestProxiedDeviceIsServed(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil, "--proxy-protocol-from=127.0.0.1")
	pump := p.AddDevice("pump", "default")
	throughProxy := func(*url.URL, paho.ClientOptions) (net.Conn, error) {
		conn, err := net.Dial("tcp", p.MQTT)
		if err == nil {
			_, err = io.WriteString(conn, "PROXY TCP4 192.0.2.7 192.0.2.1 4711 1883\r\n")
		}
		return conn, err
	}
	client := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + p.MQTT).SetUsername(pump.Token).SetCustomOpenConnectionFn(throughProxy))
	defer client.Disconnect(0)
	pump.Await(client.Connect())
	pump.Await(client.Publish(payload.TopicTelemetry, 1, false, `{"rpm":900}`))
	pump.AwaitLatest("rpm", "900")
}

func TestBadListenerSettingsNameTheFix(t *testing.T) {
	t.Parallel()
	expired, other := listentest.NewPair(t, "expired", -time.Hour), listentest.NewPair(t, "other", time.Hour)
	for _, c := range [][]string{
		{"--mqtts needs a certificate", "serve", "--mqtts=127.0.0.1:0"},
		{"give both", "serve", "--tls-cert", other.CertFile},
		{other.KeyFile + " are not a pair", "serve", "--tls-cert", expired.CertFile, "--tls-key", other.KeyFile},
		{"another address with --mqtt-ws", "serve", "--mqtt-ws=8083"},
		{"neither an IP address", "serve", "--proxy-protocol-from=yes"},
		{"one of BURST", "serve", "--rpc-order=random"},
		{"renew it", "doctor", "--tls-cert", expired.CertFile, "--tls-key", expired.KeyFile},
	} {
		expectOutput(t, millrace(t, nil, append(c[1:], "--data", t.TempDir(), "--http=127.0.0.1:0", "--mqtt=127.0.0.1:0")...), false, c[0])
	}
}
