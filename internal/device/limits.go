package device

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/ratelimit"
)

const (
	// advisedPayloadBytes is ThingsBoard's. Its clients give up on a PUBACK after a second, which larger batches on a slow link would take.
	advisedPayloadBytes = 64 << 10
	advisedInflight     = 100
)

// sessionLimits answers getSessionLimits, without which ThingsBoard's gateway sends no data.
type sessionLimits struct {
	MaxPayloadSize      int         `json:"maxPayloadSize"`
	MaxInflightMessages int         `json:"maxInflightMessages"`
	RateLimits          rateLimits  `json:"rateLimits"`
	GatewayRateLimits   *rateLimits `json:"gatewayRateLimits,omitempty"`
}

// rateLimits has null for no limit.
type rateLimits struct {
	Messages            *string `json:"messages"`
	TelemetryMessages   *string `json:"telemetryMessages"`
	TelemetryDataPoints *string `json:"telemetryDataPoints"`
}

func (s *Session) limits() sessionLimits {
	p := s.service.platform
	// The clients only estimate the size of a batch, and too low.
	limits := sessionLimits{MaxPayloadSize: min(advisedPayloadBytes, p.Limits.ReportBytes/2), MaxInflightMessages: advisedInflight}
	t := p.Entities.TenantLimits(s.device.TenantID)
	if !s.Device().Gateway {
		limits.RateLimits = advise(t.TransportDeviceMsg, t.TransportDeviceTelemetryMsg, t.TransportDeviceTelemetryDataPoints)
		return limits
	}
	limits.RateLimits = advise(t.TransportGatewayDeviceMsg, t.TransportGatewayDeviceTelemetryMsg, t.TransportGatewayDeviceTelemetryDataPoints)
	limits.GatewayRateLimits = new(advise(t.TransportGatewayMsg, t.TransportGatewayTelemetryMsg, t.TransportGatewayTelemetryDataPoints))
	return limits
}

func advise(messages, reports, points ratelimit.Rate) rateLimits {
	return rateLimits{usable(messages), usable(reports), usable(points)}
}

// usable writes one in n seconds as two in 2n: the clients take 80% of a capacity, rounded down.
func usable(rate ratelimit.Rate) *string {
	if rate.String() == "" {
		return nil
	}
	bands := strings.Split(rate.String(), ",")
	for i, band := range bands {
		if text, single := strings.CutPrefix(band, "1:"); single {
			seconds, _ := strconv.ParseInt(text, 10, 64) // String wrote it
			bands[i] = fmt.Sprintf("2:%d", 2*seconds)
		}
	}
	return new(strings.Join(bands, ","))
}
