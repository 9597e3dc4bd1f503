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

// Upload posts a CSV file, and treats the answer as Get does.
func (c *Client) Upload(ctx context.Context, path string, file []byte, out any) error {
	return c.send(ctx, http.MethodPost, path, "text/csv", file, func(answer io.Reader) error { return decode(answer, out) })
}

// Download copies the file at path to out. It fails if the server breaks off.
func (c *Client) Download(ctx context.Context, path string, out io.Writer) error {
	return c.send(ctx, http.MethodGet, path, "", nil, func(answer io.Reader) error {
		_, err := io.Copy(out, answer)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the server broke off, so the file is incomplete: its log has the cause")
		}
		return err
	})
}

func (c *Client) call(ctx context.Context, method, path string, in, out any) error {
	read := func(answer io.Reader) error { return decode(answer, out) }
	if in == nil {
		return c.send(ctx, method, path, "", nil, read)
	}
	body, err := json.Marshal(in)
	if err != nil {
		return fmt.Errorf("encode request: %w", err)
	}
	return c.send(ctx, method, path, "application/json", body, read)
}

func (c *Client) send(ctx context.Context, method, path, contentType string, body []byte, read func(answer io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, bytes.NewReader(body))
	if err == nil {
		request.Header.Set("X-Authorization", "ApiKey "+c.apiKey)
		if contentType != "" {
			request.Header.Set("Content-Type", contentType)
		}
		err = exchange(request, read)
	}
	if err != nil {
		route, _, _ := strings.Cut(path, "?") // a query can hold a device's token
		return fmt.Errorf("%s %s%s: %w", method, c.baseURL, route, err)
	}
	return nil
}

func exchange(request *http.Request, read func(answer io.Reader) error) error {
	// The transport is used directly so that a redirect cannot carry the key to another host.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return readRefusal(response)
	}
	return read(response.Body)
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
