package rest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/ingress"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/ota"
	"github.com/millrace/millrace/internal/payload"
)

const (
	defaultPoll = time.Minute
	maxPoll     = 10 * time.Minute
)

// deviceHandler gives the JSON body of a 200, or nil if there is none or it has written its own.
type deviceHandler func(c *gin.Context, visit *device.Visit) ([]byte, error)

// ingestRoutes are ThingsBoard's HTTP API for devices.
func (s *server) ingestRoutes() {
	const base = "/api/v1/{token}"
	s.handleDevice(post(base+"/telemetry", public, "Report as the device with this access token"), s.ingest(payload.TopicHTTP))
	s.handleDevice(post(base+"/attributes", public, "Publish the device's client attributes"), s.ingest(payload.TopicHTTPAttributes))
	s.handleDevice(get(base+"/attributes", public, "Read the device's attributes: ?clientKeys=a,b&sharedKeys=c"), readOwnAttributes)
	s.handleDevice(get(base+"/attributes/updates", public, "Wait for a change of shared attributes: ?timeout=ms"), longPoll((*device.Visit).NextChange))
	s.handleDevice(get(base+"/rpc", public, "Wait for a call to the device: ?timeout=ms"), longPoll((*device.Visit).NextCall))
	s.handleDevice(post(base+"/rpc/{requestId}", public, "Reply to a call"), s.withBody(replyToCall))
	s.handleDevice(post(base+"/rpc", public, "Call the server"), s.withBody(func(c *gin.Context, visit *device.Visit, body []byte) ([]byte, error) {
		return visit.AskAndWait(c.Request.Context(), body)
	}))
	s.handleDevice(post(base+"/claim", public, "Let a customer claim the device"), s.withBody(func(c *gin.Context, visit *device.Visit, body []byte) ([]byte, error) {
		return nil, visit.Claim(c.Request.Context(), body)
	}))
	s.handleDevice(get(base+"/firmware", public, "Download the device's firmware: ?title=&version=&size=&chunk="), downloadOwn(ota.Firmware))
	s.handleDevice(get(base+"/software", public, "Download the device's software: ?title=&version=&size=&chunk="), downloadOwn(ota.Software))
	s.handlePlain(post("/api/v1/provision", public, "Ask for a device's credentials with its profile's provisioning key"), func(c *gin.Context) {
		body, err := readDeviceBody(c, maxPublicBodyBytes)
		if err == nil {
			body, err = s.Devices.Provision(c.Request.Context(), addressOf(c), body)
		}
		answerDevice(c, body, err)
	})
}

func (s *server) handleDevice(r route, handler deviceHandler) {
	s.handlePlain(r, func(c *gin.Context) {
		var body []byte
		visit, err := s.Devices.Visit(c.Request.Context(), c.Param("token"), addressOf(c))
		if err == nil {
			body, err = handler(c, visit)
		}
		answerDevice(c, body, err)
	})
}

func addressOf(c *gin.Context) netip.Addr {
	address, _ := netip.ParseAddr(c.ClientIP()) // those without one count as the same
	return address
}

func answerDevice(c *gin.Context, body []byte, err error) {
	switch limited, isLimited := errors.AsType[*ingress.LimitError](err); {
	case err == nil && body != nil:
		c.Header("Cache-Control", "no-store")
		c.Data(http.StatusOK, jsonType, body)
	case err == nil:
	case isLimited:
		c.Header("Retry-After", strconv.FormatInt(int64(limited.RetryAfter/time.Second)+1, 10))
		fail(c, newError(http.StatusTooManyRequests, codeTooManyRequests, limited.Error()))
	case errors.Is(err, device.ErrNothingCame):
		c.Status(http.StatusRequestTimeout)
	case errors.Is(err, device.ErrBadCredentials), errors.Is(err, ingress.ErrUnknownSender):
		fail(c, newError(http.StatusUnauthorized, codeAuthentication, "No device has this access token"))
	case errors.Is(err, device.ErrTooManyConnections):
		c.Header("Retry-After", "1")
		fail(c, newError(http.StatusTooManyRequests, codeTooManyRequests, "The device has too many connections and polls: end some first"))
	default:
		fail(c, err)
	}
}

func (s *server) withBody(handler func(c *gin.Context, visit *device.Visit, body []byte) ([]byte, error)) deviceHandler {
	return func(c *gin.Context, visit *device.Visit) ([]byte, error) {
		body, err := readDeviceBody(c, s.Limits.ReportBytes)
		if err != nil {
			return nil, err
		}
		return handler(c, visit, body)
	}
}

func readDeviceBody(c *gin.Context, limit int) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, int64(limit)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge {
		return nil, model.Invalidf("the body was cut short: %v", err)
	}
	return body, err
}

func readOwnAttributes(c *gin.Context, visit *device.Visit) ([]byte, error) {
	return visit.ReadAttributes(c.Request.Context(), strings.Join(c.QueryArray("clientKeys"), ","), strings.Join(c.QueryArray("sharedKeys"), ","))
}

func longPoll(wait func(*device.Visit, context.Context) ([]byte, error)) deviceHandler {
	return func(c *gin.Context, visit *device.Visit) ([]byte, error) {
		millis, err := countInQuery(c, "timeout")
		if err != nil {
			return nil, err
		}
		timeout := time.Duration(min(millis, maxPoll.Milliseconds())) * time.Millisecond
		ctx, cancel := context.WithTimeout(c.Request.Context(), cmp.Or(timeout, defaultPoll))
		defer cancel()
		return wait(visit, ctx)
	}
}

// countInQuery gives 0 for a parameter that is missing.
func countInQuery(c *gin.Context, name string) (int64, error) {
	count, err := strconv.ParseUint(cmp.Or(c.Query(name), "0"), 10, 63)
	if err != nil {
		return 0, model.Invalidf("%s must be a whole number from 0", name)
	}
	return int64(count), nil
}

func replyToCall(c *gin.Context, visit *device.Visit, body []byte) ([]byte, error) {
	id, err := strconv.ParseInt(c.Param("requestId"), 10, 32)
	if err != nil {
		return nil, model.Invalidf("requestId must be the id of the call, a whole number")
	}
	return nil, visit.Reply(c.Request.Context(), int32(id), body)
}

func downloadOwn(kind ota.Kind) deviceHandler {
	return func(c *gin.Context, visit *device.Visit) ([]byte, error) {
		size, sizeErr := countInQuery(c, "size")
		chunk, chunkErr := countInQuery(c, "chunk")
		if err := cmp.Or(sizeErr, chunkErr); err != nil {
			return nil, err
		}
		request := device.FileRequest{Kind: kind, Title: c.Query("title"), Version: c.Query("version"), Size: size, Chunk: chunk}
		found, content, err := visit.Download(c.Request.Context(), request)
		if err != nil {
			return nil, err
		}
		c.Header("Content-Type", found.ContentType)
		c.Header("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": found.FileName}))
		c.Header("X-Filename", found.FileName)
		http.ServeContent(c.Writer, c.Request, "", time.Time{}, content)
		return nil, nil
	}
}
