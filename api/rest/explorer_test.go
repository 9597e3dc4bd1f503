package rest

import (
	"regexp"
	"strings"
	"testing"
)

func TestTheExplorerLoadsOnlyWhatMillraceServes(t *testing.T) {
	f := newFixture(t)
	f.anonymous.send("GET /swagger-ui/", "").want(200, documentPath)
	page := f.anonymous.send("GET /swagger-ui", "").want(200, documentPath, "validatorUrl: null").Body.String()
	links := regexp.MustCompile(`(?:src|href)="([^"]*)"`).FindAllStringSubmatch(page, -1)
	if len(links) < 3 {
		t.Fatalf("the page has no script or style: %s", page)
	}
	for _, link := range links {
		if !strings.HasPrefix(link[1], explorerPath+"/") {
			t.Fatalf("the page loads %s", link[1])
		}
		f.anonymous.send("GET "+link[1], "").want(200)
	}
}

func TestOperationsAreGroupedByTopic(t *testing.T) {
	for path, want := range map[string]string{
		"/api/devices": "device", "/api/deviceProfileInfos": "deviceProfile", "/api/v2/alarms": "alarm",
		"/api/plugins/telemetry/{entityType}": "telemetry", "/metrics": "metrics", "/workflow/trace/{id}": "workflow",
	} {
		if got := topicOf(path); got != want {
			t.Errorf("%s is under %s; want %s", path, got, want)
		}
	}
}
