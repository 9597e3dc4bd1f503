package client_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/client"
)

func newClient(t *testing.T) *client.Client {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Authorization") != "ApiKey secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.Copy(w, r.Body)
	})
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1") })
	mux.HandleFunc("/device", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"status":404,"message":"no such device"}`, http.StatusNotFound)
	})
	mux.HandleFunc("/proxy", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "upstream is down", http.StatusBadGateway)
	})
	mux.Handle("/moved", http.RedirectHandler("/echo", http.StatusFound))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return client.New(server.URL+"/", "secret\n")
}

func TestAnswers(t *testing.T) {
	api := newClient(t)
	var echoed map[string]int
	if err := api.Post(t.Context(), "/echo", map[string]int{"rpm": 1450}, &echoed); err != nil || echoed["rpm"] != 1450 {
		t.Errorf("Post() = %v, %v; want rpm 1450", echoed, err)
	}
	if err := api.Post(t.Context(), "/echo", nil, nil); err != nil {
		t.Errorf("Post(nil, nil) = %v", err)
	}
	var raw []byte
	if err := api.Get(t.Context(), "/metrics", &raw); err != nil || string(raw) != "up 1" {
		t.Errorf("Get() = %q, %v; want the text as sent", raw, err)
	}
}

func TestRefusals(t *testing.T) {
	api := newClient(t)
	for path, want := range map[string]string{
		"/device?accessToken=hidden": "/device: no such device (HTTP 404)",
		"/proxy":                     "upstream is down (HTTP 502)",
		"/moved":                     "(HTTP 302)",
	} {
		err := api.Get(t.Context(), path, nil)
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("Get(%s) = %v; want it to end in %q", path, err, want)
		}
		if client.IsNotFound(err) != strings.Contains(want, "404") {
			t.Errorf("IsNotFound(%v) = %t", err, client.IsNotFound(err))
		}
	}
}
