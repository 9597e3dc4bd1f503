package ingress

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/payload"
	"github.com/millrace/millrace/internal/ratelimit"
)

// recheckLimits is how soon a waiting sender learns that its tenant's limits have changed.
const recheckLimits = time.Second

var errLimitsChanged = errors.New("the tenant's limits have changed")

// LimitError tells an impatient sender that a rate limit has no room for its message.
type LimitError struct {
	RetryAfter time.Duration
	// Limit is the name of the limit in the tenant's profile.
	Limit string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("over the rate limit %s: send again in %v", e.Limit, max(e.RetryAfter.Round(time.Millisecond), time.Millisecond))
}

// bill is a message as the rate limits see it. The zero bill is one that is no report.
type bill struct {
	form  payload.Form
	parts []payload.Part
	// relayed marks what a gateway sends for the devices behind it.
	relayed bool
}

// due is what a message costs under one limit.
type due struct {
	limit
	limiter *ratelimit.Limiter
	amount  int
}

// charge pays for a message under each limit that is set.
func (s *Sender) charge(ctx context.Context, device *model.Device, b bill) error {
	for {
		var room [4]due
		limits := s.entrance.TenantLimits(device.TenantID)
		dues := s.entrance.dues(room[:0], device, limits, b)
		if len(dues) == 0 {
			return nil
		}
		if s.impatient {
			return s.entrance.payOrRefuse(device, dues)
		}
		if err := s.entrance.payInTime(ctx, device, limits, dues); !errors.Is(err, errLimitsChanged) {
			return err
		}
	}
}

// dues puts the sender's own first, so that it holds nothing of the tenant's while it waits for those.
func (in *Ingress) dues(dues []due, device *model.Device, limits *entity.TenantLimits, b bill) []due {
	own := ofDevice
	if b.relayed {
		own = behindGateway
	} else if device.Gateway {
		own = ofGateway
	}
	first, last := reports, points
	if b.form == payload.FormUnknown {
		first, last = messages, messages
	}
	amounts := [measures]int{messages: 1, reports: 1, points: -1}
	for _, of := range [...]scope{own, ofTenant} {
		rates := ratesOf(limits, of)
		for counted := first; counted <= last; counted++ {
			if !rates[counted].IsSet() {
				continue
			}
			if amounts[counted] < 0 {
				amounts[counted] = countPoints(b, in.limits)
			}
			payer := account{limit{of, counted}, device.ID}
			if of == ofTenant {
				payer.owner = device.TenantID
			}
			dues = append(dues, due{payer.limit, in.throttle.limiter(payer, limits), amounts[counted]})
		}
	}
	return dues
}

func (in *Ingress) payOrRefuse(device *model.Device, dues []due) error {
	short, wait := in.throttle.payNow(dues)
	if wait == 0 {
		return nil
	}
	in.throttle.tell(device, short, "refused")
	return &LimitError{RetryAfter: wait, Limit: short.String()}
}

// payInTime pays a large due in instalments, so that the others who share its limiter get their turns between.
func (in *Ingress) payInTime(ctx context.Context, device *model.Device, limits *entity.TenantLimits, dues []due) error {
	slowed := false
	for _, d := range dues {
		for rest, capacity := d.amount, d.limiter.Capacity(); rest > 0; rest -= capacity {
			instalment := min(rest, capacity)
			wait := d.limiter.Borrow(instalment)
			if wait > 0 && !slowed {
				slowed = true
				in.throttle.tell(device, d.limit, "slowed")
			}
			if err := in.waitOut(ctx, wait, device, limits); err != nil {
				d.limiter.Return(instalment) // or a device that keeps reconnecting would pile up a debt
				return err
			}
		}
	}
	return nil
}

func (in *Ingress) waitOut(ctx context.Context, wait time.Duration, device *model.Device, limits *entity.TenantLimits) error {
	for ; wait > 0; wait -= recheckLimits {
		select {
		case <-time.After(min(wait, recheckLimits)):
		case <-ctx.Done():
			return ctx.Err()
		}
		if in.TenantLimits(device.TenantID) != limits {
			return errLimitsChanged
		}
	}
	return nil
}

// pointCounter is the scratch space of countPoints.
type pointCounter struct {
	parser   payload.Parser
	readings []model.Reading
}

var pointCounters = sync.Pool{New: func() any { return new(pointCounter) }}

// countPoints asks n1's parser, so that a point is exactly what would be stored.
func countPoints(b bill, limits model.Limits) (count int) {
	c := pointCounters.Get().(*pointCounter)
	defer pointCounters.Put(c)
	options := payload.Options{Limits: limits, Arrived: time.Now().UnixNano()}
	for _, part := range b.parts {
		result, _ := c.parser.Parse(c.readings[:0], b.form, part.Payload, &options) // what cannot be parsed has no points
		c.readings, count = result.Readings, count+len(result.Readings)
		clear(c.readings)
	}
	return count
}
