package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	deviceTopic  = "v1/devices/me/telemetry"
	gatewayTopic = "client/device/ambient"
	batchTopic   = "v1/gateway/telemetry"
	callFilter   = "v1/devices/me/rpc/request/+"

	// pointsPerReport counts temperature, humidity and seq.
	pointsPerReport = 3

	// A temperature wanders between 15 and 45 degrees, except in a report that is to raise the alarm.
	alarmAbove, clearBelow = 80, 78
	alarmingHundredths     = 95_00

	// Probes are the devices that raise the alarm, each at most once in probeEvery,
	// which keeps their commands clear of the default per-device pace.
	maxProbes  = 10
	probeEvery = 200 * time.Millisecond
)

// fleet is the simulated devices of one run.
type fleet struct {
	devices []*device
	gateway *device // nil unless one connection carries them all
	// since is before the first report's time, and after any of an earlier run.
	since time.Time
}

// device is one sensor. While the load runs, only its publisher touches it.
type device struct {
	name, id, token, topic string

	sent                  int64
	lastMicros            int64
	temperature, humidity int64 // in hundredths
	// steady holds both still, so that answers about them can be checked while reports go on.
	steady bool

	probe     bool
	alarming  bool
	nextAlarm time.Duration // since the start
}

func newFleet(options Options) *fleet {
	f := &fleet{devices: make([]*device, options.Devices)}
	topic := deviceTopic
	if options.Gateway {
		f.gateway, topic = &device{name: "millrace-bench-gateway"}, gatewayTopic
	}
	for i := range f.devices {
		f.devices[i] = &device{
			name: fmt.Sprintf("millrace-bench-%04d", i+1), topic: topic,
			temperature: 20_00 + rand.Int64N(10_00), humidity: 40_00 + rand.Int64N(20_00),
		}
	}
	if options.Rate > 0 && options.API != nil && !options.Outside {
		probes := min(maxProbes, len(f.devices))
		for i := range probes {
			f.devices[i*len(f.devices)/probes].probe = true
		}
	}
	return f
}

// span gives Unix milliseconds around every report sent: from inclusive, to exclusive.
func (f *fleet) span() (from, to int64) {
	for _, d := range f.devices {
		to = max(to, d.lastMicros/1000+1)
	}
	return f.since.UnixMilli(), to
}

// advance moves to the next report, which is due at the given time since the start.
// Times are microseconds, so that they stay unique without running ahead of the clock.
func (d *device) advance(nowMicros int64, due time.Duration) {
	d.sent++
	d.lastMicros = max(nowMicros, d.lastMicros+1)
	if !d.steady {
		d.temperature = wander(d.temperature, 15_00, 45_00)
		d.humidity = wander(d.humidity, 20_00, 80_00)
	}
	// The report before an alarming one is always normal. It clears the alarm, even one that an earlier run left.
	d.alarming = d.probe && !d.alarming && d.sent > 1 && due >= d.nextAlarm
	if d.alarming {
		d.nextAlarm = due + probeEvery
	}
}

func wander(value, least, most int64) int64 { return min(max(value+rand.Int64N(7)-3, least), most) }

// appendPayload writes the current report in the form that its topic takes.
func (d *device) appendPayload(payload []byte) []byte {
	if d.topic != gatewayTopic {
		return d.appendTelemetry(payload)
	}
	payload = append(append(payload, `{"deviceCode":"`...), d.name...)
	payload = strconv.AppendInt(append(payload, `","ts":`...), d.lastMicros, 10)
	return append(d.appendValues(append(payload, `,"data":`...)), '}')
}

func (d *device) appendTelemetry(payload []byte) []byte {
	payload = strconv.AppendInt(append(payload, `{"ts":`...), d.lastMicros, 10)
	return append(d.appendValues(append(payload, `,"values":`...)), '}')
}

func (d *device) appendValues(payload []byte) []byte {
	temperature := d.temperature
	if d.alarming {
		temperature = alarmingHundredths
	}
	payload = appendHundredths(append(payload, `{"temperature":`...), temperature)
	payload = appendHundredths(append(payload, `,"humidity":`...), d.humidity)
	payload = strconv.AppendInt(append(payload, `,"seq":`...), d.sent, 10)
	return append(payload, '}')
}

func appendHundredths(text []byte, value int64) []byte {
	return append(strconv.AppendInt(text, value/100, 10), '.', byte('0'+value/10%10), byte('0'+value%10))
}
