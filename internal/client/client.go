// Package client calls the REST API of a running Millrace server.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxErrorBytes bounds what is read of a refusal, which may be a proxy's whole web page.
const maxErrorBytes = 4 << 10

// Client is safe for concurrent use. A call ends when its context does.
type Client struct {
	baseURL string
	apiKey  string
}

// New returns a client of the server at baseURL, such as "http://127.0.0.1:8080".
func New(baseURL, apiKey string) *Client {
	return &Client{baseURL: strings.TrimRight(baseURL, "/"), apiKey: strings.TrimSpace(apiKey)}
}

// Get decodes the JSON at path, which may carry a query, into out. A nil out discards the answer,
// and a *[]byte receives it undecoded.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.call(ctx, http.MethodGet, path, nil, out)
}

// Post sends in as JSON, or no body if it is nil, and treats the answer as Get does.
func (c *Client) Post(ctx context.Context, path string, in, out any) error {
	return c.call(ctx, http.MethodPost, path, in, out)
}

// IsNotFound reports whether err is the server's 404.
func IsNotFound(err error) bool {
	var refused *refusal
	return errors.As(err, &refused) && refused.status == http.StatusNotFound
}

func (c *Client) call(ctx context.Context, method, path string, in, out any) error {
	if err := c.exchange(ctx, method, path, in, out); err != nil {
		route, _, _ := strings.Cut(path, "?") // a query can hold a device's token
		return fmt.Errorf("%s %s%s: %w", method, c.baseURL, route, err)
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, method, path string, in, out any) error {
	request, err := c.newRequest(ctx, method, path, in)
	if err != nil {
		return err
	}
	// The transport is used directly so that a redirect cannot carry the key to another host.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return readRefusal(response)
	}
	return decode(response.Body, out)
}

func (c *Client) newRequest(ctx context.Context, method, path string, in any) (*http.Request, error) {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return nil, fmt.Errorf("encode request: %w", err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Authorization", "ApiKey "+c.apiKey)
	if in != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

func decode(answer io.Reader, out any) error {
	body, err := io.ReadAll(answer)
	if err != nil {
		return fmt.Errorf("read answer: %w", err)
	}
	if raw, ok := out.(*[]byte); ok {
		*raw = body
		return nil
	}
	if out == nil || len(body) == 0 {
		return nil
	}
	if err := json.Unmarshal(body, out); err != nil {
		return fmt.Errorf("decode answer: %w", err)
	}
	return nil
}

// refusal is an answer whose status is not a success.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return fmt.Sprintf("%s (HTTP %d)", r.message, r.status) }

func readRefusal(response *http.Response) *refusal {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // the status alone still tells
	var answer struct {
		Message string `json:"message"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Message == "" {
		answer.Message = strings.TrimSpace(string(body))
	}
	if answer.Message == "" {
		answer.Message = http.StatusText(response.StatusCode)
	}
	return &refusal{status: response.StatusCode, message: answer.Message}
}
