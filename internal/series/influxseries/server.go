package influxseries

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/influxdata/influxdb-client-go/v2/api"
	influxhttp "github.com/influxdata/influxdb-client-go/v2/api/http"
	"github.com/influxdata/influxdb-client-go/v2/api/write"
)

// maxComplaintBytes is as much as is read of a failed query's answer.
const maxComplaintBytes = 4 << 10

// partRows is the usual length of a part of an answer.
const partRows = 1000

// server makes single requests.
type server struct {
	options          Options
	address          *url.URL
	database, policy string
	client           *http.Client
	service          influxhttp.Service
	writer           api.WriteAPIBlocking
}

func newServer(options Options) (*server, error) {
	// The parser's own error would quote the URL, with any password in it.
	address, err := url.Parse(strings.TrimSuffix(options.URL, "/") + "/")
	database, policy, _ := strings.Cut(options.Bucket, "/")
	switch {
	case strings.ContainsAny(options.URL, "@?#"):
		return nil, errors.New("the InfluxDB URL must hold no login or query: give a 1.x login as the token user:password")
	case err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https"):
		return nil, errors.New("the InfluxDB URL must look like http://host:8086 or https://host:8086")
	case strings.ContainsFunc(options.Token, unicode.IsControl):
		return nil, errors.New("the InfluxDB token holds a line break or another control character")
	case database == "":
		return nil, errors.New("the InfluxDB bucket is not named")
	}
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: options.TLS, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute, DisableCompression: true},
		// A redirected write would become a GET, and seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	service := influxhttp.NewService(address.String(), authorization(options.Token), influxhttp.DefaultOptions().SetHTTPClient(client))
	return &server{
		options: options, address: address, database: database, policy: policy, client: client, service: service,
		writer: api.NewWriteAPIBlocking(options.Org, options.Bucket, service, write.DefaultOptions()),
	}, nil
}

func authorization(token string) string {
	switch {
	case token == "":
		return ""
	case strings.Contains(token, ":"): // as a Token, 1.x takes no password with a space
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(token))
	}
	return "Token " + token
}

func (s *server) write(ctx context.Context, lines string) error {
	err := s.writer.WriteRecord(ctx, lines)
	if failure, ok := errors.AsType[*influxhttp.Error](err); ok && failure.StatusCode != 0 {
		return s.answered(failure.StatusCode, cmp.Or(failure.Header.Get("X-Influxdb-Error"), failure.Message))
	}
	return withoutURL(err)
}

// table is a part of a query's answer. Each row has the time, and then what was selected.
type table struct {
	Tags    map[string]string
	Columns []string
	Values  [][]any
}

// query runs InfluxQL and hands each part of the answer to take as it arrives.
func (s *server) query(ctx context.Context, statements string, take func(table) error) (version string, err error) {
	return s.queryInParts(ctx, statements, partRows, take)
}

func (s *server) queryInParts(ctx context.Context, statements string, rows int, take func(table) error) (version string, err error) {
	form := url.Values{"q": {statements}, "db": {s.database}, "rp": {s.policy}, "epoch": {"ns"}, "chunked": {"true"}, "chunk_size": {strconv.Itoa(rows)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.address.JoinPath("query").String(), strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := s.service.DoHTTPRequestWithResponse(request, nil)
	if err != nil {
		return "", withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var complaint struct{ Error, Message string }
		_ = json.NewDecoder(io.LimitReader(response.Body, maxComplaintBytes)).Decode(&complaint) // else the status must do
		return "", s.answered(response.StatusCode, cmp.Or(complaint.Error, complaint.Message))
	}
	return response.Header.Get("X-Influxdb-Version"), s.readAnswer(response.Body, take)
}

func (s *server) readAnswer(body io.Reader, take func(table) error) error {
	decoder := json.NewDecoder(body)
	decoder.UseNumber()
	for complete := false; ; {
		var chunk struct {
			Error   string
			Results []struct {
				Error   string
				Partial bool
				Series  []table
			}
		}
		if err := decoder.Decode(&chunk); errors.Is(err, io.EOF) && complete {
			return nil
		} else if err != nil {
			if _, isText := errors.AsType[*json.SyntaxError](err); isText { // as 2.x complains once it has begun to answer
				text, _ := io.ReadAll(io.LimitReader(io.MultiReader(decoder.Buffered(), body), maxComplaintBytes))
				err = s.answered(http.StatusOK, string(text))
			}
			return fmt.Errorf("read the answer to a query: %w", err)
		}
		if chunk.Error != "" {
			return s.answered(http.StatusOK, chunk.Error)
		}
		for _, result := range chunk.Results {
			if result.Error != "" {
				return s.answered(http.StatusOK, result.Error)
			}
			complete = !result.Partial
			for _, part := range result.Series {
				if err := take(part); err != nil {
					return err
				}
			}
		}
	}
}

func ignoreTable(table) error { return nil }

func (s *server) createDatabase(ctx context.Context) error {
	statement := "CREATE DATABASE " + quoteName(s.database)
	if s.policy != "" {
		statement += " WITH NAME " + quoteName(s.policy)
	}
	_, err := s.query(ctx, statement, ignoreTable)
	if _, refused := errors.AsType[*answerError](err); refused {
		return fmt.Errorf("%q is missing or hidden from this account, which cannot create it: as an admin, run %s (1.x) "+
			"or influx bucket create --name %[1]q (2.x), and let the account read and write it", s.options.Bucket, statement)
	}
	return err
}

// answerError is the server's own no.
type answerError struct {
	status int
	// shown is the message without secrets.
	message, shown string
}

func (s *server) answered(status int, message string) error {
	// A proxy's error page may repeat the request.
	_, password, _ := strings.Cut(s.options.Token, ":")
	shown := message
	for _, secret := range []string{s.service.Authorization(), cmp.Or(password, s.options.Token)} {
		if secret != "" {
			shown = strings.ReplaceAll(shown, secret, "***")
		}
	}
	return &answerError{status, message, strings.Join(strings.Fields(shown), " ")}
}

func (e *answerError) Error() string {
	text, _, _ := strings.Cut(e.shown, " to execute statement")
	text = fmt.Sprintf("%.200s", cmp.Or(text, http.StatusText(e.status)))
	switch e.status {
	case http.StatusOK:
		return text
	case http.StatusUnauthorized:
		return text + ": check the token, which on 1.x is user:password"
	case http.StatusForbidden:
		return text + ": let the account read and write the bucket (on 1.x: CREATE DATABASE name; GRANT ALL ON name TO user)"
	case http.StatusNotFound:
		return text + ": check the URL, the organization and the bucket"
	}
	return fmt.Sprintf("%s (HTTP %d)", text, e.status)
}

func (e *answerError) lacksDatabase() bool {
	return strings.HasPrefix(e.message, "database not found") || (e.status == http.StatusNotFound && strings.HasPrefix(e.message, "bucket "))
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
