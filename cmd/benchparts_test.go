package cmd

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

const tinyQueries = "queries --devices=230 --points=9000 --long-series=1500 --rate=300 --calls=4"

func (p *process) benchArguments(part string) []string {
	return append(strings.Fields(part), "--mqtt", p.MQTT)
}

func TestBenchParts(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil)
	for _, c := range [][]string{
		{tinyQueries, "| Entity query by latest value, p95 |", "| Averages of 1500 points, first call |", "≤ 200 ms"},
		{"connections --devices=40 --idle=50ms", "each of 40 idle connections", "≤ 10 s", "| 0 attempts |"},
		{"rpc --devices=10 --rate=200 --calls=10", "| Two-way RPC round trip, p99 |", "≥ 190 reports/s"},
		{"batches --devices=25 --reports=2000 --batch=10", "10 devices a message", "≥ 1 ×"},
	} {
		expectOutput(t, p.client("bench", p.benchArguments(c[0])...), true, c[1:]...)
	}
	expectOutput(t, p.client("bench", p.benchArguments(tinyQueries)...), false, "this tenant has devices")
	expectOutput(t, p.client("bench", "querys"), false, `no part "querys"`)
}

func TestWrongAnswerFailsTheBench(t *testing.T) {
	t.Parallel()
	for kind, lie := range map[string]struct{ target, truth, untruth string }{
		"Latest values":           {"keys=temperature,humidity", `"value":"`, `"value":"1`},
		"Page of devices by name": {"sortProperty=name", `"name":"`, `"name":"x`},
		"Entity query by name":    {"/entitiesQuery/find", `"totalElements":`, `"totalElements":1`},
		"Averages of 1500 points": {"agg=AVG", `"value":"`, `"value":"1`},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			p := startProcess(t, nil)
			proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.HTTP})
			proxy.ModifyResponse = func(answer *http.Response) error {
				if target := answer.Request.URL.String(); !strings.Contains(target, lie.target) || strings.Contains(target, "agg=COUNT") {
					return nil
				}
				defer answer.Body.Close()
				body, err := io.ReadAll(answer.Body)
				answer.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(lie.truth), []byte(lie.untruth), 1)))
				answer.Header.Del("Content-Length")
				return err
			}
			liar := httptest.NewServer(proxy)
			defer liar.Close()
			arguments := append([]string{"bench", "--server", liar.URL, "--data", p.data}, p.benchArguments(tinyQueries)...)
			expectOutput(t, millrace(t, nil, arguments...), false, kind+": wrong answer")
		})
	}
}
