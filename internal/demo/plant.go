package demo

import (
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
)

// Temperatures are in °C. Each read is one second of the simulation.
const (
	hallTemperature = 22.0

	// The server's alarm rule works between these two.
	raiseAbove = 75.0
	clearBelow = 45.0

	// The belt's own thermostat acts only when a command fails to come, as when a stage is switched off.
	cutOutAbove  = 100.0
	restartBelow = 30.0

	heatingPerSecond = 4.0
	coolingPerSecond = 1.7
	beltSpeed        = 2.5 // m/s

	fibrePoints = 50
	// drivePoint is where the fibre passes the belt's drive.
	drivePoint = 32
)

// The calls that the belt takes.
const (
	methodStop  = "stop"
	methodStart = "start"
)

// belt is a conveyor whose drive overheats whenever it runs.
type belt struct {
	mu          sync.Mutex
	running     bool
	temperature float64
}

type beltReading struct {
	Running     bool    `json:"running"`
	Speed       float64 `json:"speed"`
	Temperature float64 `json:"temperature"`
}

// newBelt starts cool enough for its first report to clear an alarm left by an earlier run.
func newBelt() *belt { return &belt{running: true, temperature: clearBelow - 1 - heatingPerSecond} }

func (b *belt) read() any {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = (b.running && b.temperature <= cutOutAbove) || b.temperature < restartBelow
	reading := beltReading{Running: b.running}
	if b.running {
		b.temperature += heatingPerSecond
		reading.Speed = measure(beltSpeed, 0.1)
	} else {
		b.temperature -= coolingPerSecond
	}
	reading.Temperature = measure(b.temperature, 0.3)
	return reading
}

// obey reports whether the belt knows the method.
func (b *belt) obey(method string) bool {
	if method != methodStop && method != methodStart {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = method == methodStart
	return true
}

func (b *belt) heat() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.temperature - hallTemperature
}

// fibre is a temperature-sensing cable along the belt.
type fibre struct{ belt *belt }

type fibreReading struct {
	Point       string  `json:"point"`
	Temperature float64 `json:"temperature"`
}

func (f *fibre) read() any {
	heat := f.belt.heat()
	readings := make([]fibreReading, fibrePoints)
	for i := range readings {
		distance := float64(i + 1 - drivePoint)
		share := 0.6 * math.Exp(-distance*distance/12)
		readings[i] = fibreReading{strconv.Itoa(i + 1), measure(hallTemperature+share*heat, 0.2)}
	}
	return readings
}

// ambient is the hall's air, which drifts over ten minutes.
type ambient struct{ seconds int }

type ambientReading struct {
	Temperature float64 `json:"temperature"`
	Humidity    float64 `json:"humidity"`
}

func (a *ambient) read() any {
	a.seconds++
	drift := math.Sin(2 * math.Pi * float64(a.seconds) / 600)
	return ambientReading{measure(hallTemperature+1.5*drift, 0.1), measure(48-5*drift, 0.4)}
}

// measure adds a sensor's noise, and keeps one decimal.
func measure(value, noise float64) float64 {
	return math.Round(10*(value+noise*(2*rand.Float64()-1))) / 10
}
