package demo

import (
	"slices"
	"testing"
)

// secondsOfAlarms runs the belt under the alarm rule and gives the seconds at which the alarm is raised.
func secondsOfAlarms(duration int, command func(b *belt, method string)) (raised []int, hottest float64) {
	b, active := newBelt(), false
	for second := range duration {
		temperature := b.read().(beltReading).Temperature
		hottest = max(hottest, temperature)
		switch {
		case !active && temperature > raiseAbove:
			active, raised = true, append(raised, second)
			command(b, methodStop)
		case active && temperature < clearBelow:
			active = false
			command(b, methodStart)
		}
	}
	return raised, hottest
}

func TestBeltOverheatsAboutTwiceAMinute(t *testing.T) {
	raised, hottest := secondsOfAlarms(300, func(b *belt, method string) { b.obey(method) })
	if len(raised) < 9 || raised[0] > 10 || hottest > 80 {
		t.Fatalf("alarms at %v s, and up to %v °C", raised, hottest)
	}
	for i := 1; i < len(raised); i++ {
		if cycle := raised[i] - raised[i-1]; cycle < 25 || cycle > 35 {
			t.Errorf("cycle %d took %d s", i, cycle)
		}
	}
}

func TestBeltKeepsCyclingWithoutCommands(t *testing.T) {
	if raised, hottest := secondsOfAlarms(300, func(*belt, string) {}); len(raised) < 4 || hottest > 105 {
		t.Errorf("alarms at %v s, and up to %v °C", raised, hottest)
	}
}

func TestFirstReportClearsAnOldAlarm(t *testing.T) {
	if first := newBelt().read().(beltReading); first.Temperature >= clearBelow || !first.Running {
		t.Errorf("the first reading is %+v", first)
	}
}

func TestFibreIsHottestAtTheDrive(t *testing.T) {
	readings := (&fibre{belt: &belt{temperature: 80}}).read().([]fibreReading)
	hottest := slices.MaxFunc(readings, func(a, b fibreReading) int { return int(a.Temperature - b.Temperature) })
	if len(readings) != 50 || hottest.Point != "32" || readings[0].Temperature > 23 {
		t.Errorf("the fibre reads %v", readings)
	}
}
