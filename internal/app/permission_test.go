package app_test

import (
	"cmp"
	_ "embed"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/api/rest"
)

//go:embed testdata/permissions.txt
var permissionTable string

// The roles are those that the table explains.
const (
	owner     = "T"
	anonymous = "-"
	users     = "STCNPX"
)

// permission is a row of the table.
type permission struct {
	who, request string
	success      int
}

func (row permission) reads() bool {
	return strings.HasPrefix(row.request, http.MethodGet) || strings.Contains(row.request, "Query/")
}

func permissions() (rows []permission) {
	for line := range strings.Lines(permissionTable) {
		head, request, found := strings.Cut(strings.TrimSpace(line), " ")
		if !found || head == "#" {
			continue
		}
		who, status, _ := strings.Cut(head, "=")
		kinds := []string{""}
		if strings.Contains(request, "KIND") {
			kinds = []string{"device", "asset", "entityView"}
		} else if strings.Contains(request, "PROFILE") {
			kinds = []string{"deviceProfile", "assetProfile"}
		}
		for _, kind := range kinds {
			request := strings.NewReplacer("KIND", kind, "PROFILE", kind).Replace(strings.TrimSpace(request))
			rows = append(rows, permission{who, request, must(strconv.Atoi(cmp.Or(status, "200")))})
		}
	}
	return rows
}

func TestEveryRouteAdmitsOnlyItsRoles(t *testing.T) {
	p := newPlant(t)
	router := rest.New(p.app.Services).(*gin.Engine)
	rows, world := permissions(), newWorld(p, router)
	world.furnish()

	// What differs between two readings, as the audit log does, cannot show a change.
	first, before := world.readings(rows), world.readings(rows)
	for _, row := range rows {
		world.turnsOthersAway(row)
	}
	for request, after := range world.readings(rows) {
		if first[request] == before[request] && after != before[request] {
			t.Errorf("a request of someone else changed %s\nfrom %.2000s\nto %.2000s", request, before[request], after)
		}
	}

	covered := map[string]bool{}
	for _, row := range rows {
		covered[world.admits(row)] = true
	}
	for _, route := range router.Routes() {
		if !covered[route.Method+" "+route.Path] {
			t.Errorf("%s %s has no row in testdata/permissions.txt", route.Method, route.Path)
		}
	}
}

// readings gives the owner's answers to the requests that read. Those without the marker, such as new links, are blank.
func (w *world) readings(rows []permission) map[string]string {
	answers := map[string]string{}
	for _, row := range rows {
		if row.reads() && strings.Contains(row.who, owner) {
			if answers[row.request] = w.send(owner, row.request).body; !strings.Contains(answers[row.request], marker) {
				answers[row.request] = ""
			}
		}
	}
	return answers
}

func (w *world) turnsOthersAway(row permission) {
	if row.who == anonymous {
		if request := strings.ReplaceAll(row.request, "$token", "$new"); request != row.request {
			w.refuses(owner, request, http.StatusUnauthorized)
		}
		return
	}
	w.refuses(anonymous, row.request, http.StatusUnauthorized)
	for role := range strings.SplitSeq(users, "") {
		switch {
		case strings.Contains(row.who, role):
		case strings.Contains(row.who, strings.ToLower(role)):
			// Unlike the marker, this catches a count, and a request that finds nothing even for the owner.
			if body := w.refuses(role, row.request, http.StatusOK, http.StatusNotFound); row.reads() && body == w.send(owner, row.request).body {
				w.T.Errorf("%s %s: got the same as the owner, %.300s", role, row.request, body)
			}
		default:
			w.refuses(role, row.request, http.StatusForbidden)
		}
	}
}

// refuses wants one of the statuses, and the marker only as a repeat of what was asked for.
func (w *world) refuses(role, request string, statuses ...int) (body string) {
	answer := w.send(role, request)
	repeats := strings.Contains(answer.asked, marker)
	if !slices.Contains(statuses, answer.status) || strings.Contains(answer.body, marker) && !repeats {
		w.T.Errorf("%s %s: want %v and nothing of the owner's, got %d %.300s", role, request, statuses, answer.status, answer.body)
	}
	return answer.body
}

// admits gives the route that the row reached. Each request that may change something gets a world of its own.
func (w *world) admits(row permission) (route string) {
	for role := range strings.SplitSeq(users+anonymous, "") {
		if !strings.Contains(row.who, role) {
			continue
		}
		place := w
		if !row.reads() {
			place = w.another()
		}
		answer := place.send(role, row.request)
		if route = answer.route; answer.status != row.success {
			w.T.Errorf("%s %s: want %d, got %d %.300s", role, row.request, row.success, answer.status, answer.body)
		}
	}
	return route
}
