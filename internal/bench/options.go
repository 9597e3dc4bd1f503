package bench

import (
	"cmp"
	"math"
	"time"

	"github.com/millrace/millrace/internal/client"
	"github.com/millrace/millrace/internal/model"
)

// What a zero in Options stands for.
const (
	DefaultDevices         = 1000
	DefaultInFlight        = 16
	DefaultGatewayInFlight = 256
	DefaultDuration        = 10 * time.Second
)

// Options describe one run.
type Options struct {
	// MQTT is the broker's host:port.
	MQTT string
	// API reaches the Millrace behind MQTT. Without it, MQTT is any broker that takes anonymous clients.
	API *client.Client
	// Outside means that MQTT is such a broker after all, to which the Millrace at API subscribes.
	Outside bool
	// Influx is where a plain broker's reports end up. Without it, a run ends at the last PUBACK.
	Influx Influx
	// PIDs are the local processes whose CPU and memory are summed, in place of Millrace's own metrics.
	PIDs []int32

	Devices int
	// InFlight is how many reports a connection leaves unacknowledged.
	InFlight int
	// Gateway has one connection carry every device.
	Gateway bool
	// Reports or Duration ends the run.
	Reports  int64
	Duration time.Duration
	// Rate is reports a second over all devices; zero is as fast as the server takes them.
	Rate int
}

// Influx names a measurement in InfluxDB 1.x.
type Influx struct {
	URL, Database, Measurement string
}

func (o *Options) validate() error {
	switch {
	case o.Devices < 0 || o.InFlight < 0 || o.Reports < 0 || o.Duration < 0 || o.Rate < 0:
		return model.Invalidf("devices, in-flight, reports, duration and rate cannot be negative")
	case o.InFlight > math.MaxUint16:
		return model.Invalidf("in-flight is %d, and MQTT allows at most %d", o.InFlight, math.MaxUint16)
	case o.Reports > 0 && o.Duration > 0:
		return model.Invalidf("give reports or duration, not both")
	case o.Outside && o.API == nil:
		return model.Invalidf("give outside or plain, not both")
	case o.Influx.URL != "" && o.API != nil:
		return model.Invalidf("influx is for a plain broker; Millrace is asked through its own API")
	case o.Influx.URL != "" && (o.Influx.Database == "" || o.Influx.Measurement == ""):
		return model.Invalidf("influx needs a database and a measurement")
	}
	return nil
}

func (o *Options) applyDefaults() {
	o.Devices = cmp.Or(o.Devices, DefaultDevices)
	if o.Gateway {
		o.InFlight = cmp.Or(o.InFlight, DefaultGatewayInFlight)
	}
	o.InFlight = cmp.Or(o.InFlight, DefaultInFlight)
	if o.Reports == 0 {
		o.Duration = cmp.Or(o.Duration, DefaultDuration)
	}
	// A paced run sends all that was due, however late, so that a stall shows as latency.
	if o.Rate > 0 && o.Reports == 0 {
		o.Reports, o.Duration = int64(math.Ceil(o.Duration.Seconds()*float64(o.Rate))), 0
	}
}

func (o *Options) connections() int {
	if o.Gateway {
		return 1
	}
	return o.Devices
}
