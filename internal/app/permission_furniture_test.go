package app_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/payload"
)

const (
	// marker is in every name and value of the owner's.
	marker    = "owners-secret"
	rootEmail = "root@example.com"
	password  = "only-for-tests"
)

// piece is made by a role's request when it is first needed. It stands for a member of the answer, or for no text.
type piece struct{ by, request, member string }

var furniture = map[string]piece{
	"tenantProfile": {"S", `POST /api/tenantProfile {"name":"$new"}`, "id"},
	"tenant":        {"S", `POST /api/tenant {"title":"$marker $new"}`, "id"},
	"otherTenant":   {"S", `POST /api/tenant {"title":"$new"}`, "id"},
	"customer":      {"T", `POST /api/customer {"title":"$marker"}`, "id"},
	"otherCustomer": {"T", `POST /api/customer {"title":"$new"}`, "id"},

	"admin":     {"S", `POST /api/user {"email":"$marker$new@example.com","authority":"TENANT_ADMIN","tenantId":#tenant}`, "id"},
	"stranger":  {"S", `POST /api/user {"email":"$new@example.com","authority":"TENANT_ADMIN","tenantId":#otherTenant}`, "id"},
	"clerk":     {"T", `POST /api/user {"email":"$marker$new@example.com","authority":"CUSTOMER_USER","customerId":#customer}`, "id"},
	"colleague": {"T", `POST /api/user {"email":"$marker$new@example.com","authority":"CUSTOMER_USER","customerId":#customer}`, "id"},
	"neighbour": {"T", `POST /api/user {"email":"$new@example.com","authority":"CUSTOMER_USER","customerId":#otherCustomer}`, "id"},
	"holder":    {"T", `POST /api/user {"email":"$email","authority":"CUSTOMER_USER","customerId":#customer}`, "id"},
	"apiKey":    {"C", `POST /api/apiKey {"description":"$marker"}`, "id"},

	"loginT":         {"S", `GET /api/user/$admin/token`, "token"},
	"loginX":         {"S", `GET /api/user/$stranger/token`, "token"},
	"loginC":         {"T", `GET /api/user/$clerk/token`, "token"},
	"loginN":         {"T", `GET /api/user/$neighbour/token`, "token"},
	"loginP":         {anonymous, `POST /api/auth/login/public {"publicId":"$publicCustomer"}`, "token"},
	"refreshToken":   {"S", `GET /api/user/$admin/token`, "refreshToken"},
	"activationLink": {"T", `GET /api/user/$colleague/activationLinkInfo`, "value"},
	"resetLink":      {"T", `GET /api/user/$activated/passwordResetLinkInfo`, "value"},

	"deviceProfile":  {"T", `POST /api/deviceProfile {"name":"$marker unused"}`, "id"},
	"assetProfile":   {"T", `POST /api/assetProfile {"name":"$marker unused"}`, "id"},
	"device":         {"T", `POST /api/device {"name":"$marker","type":"$marker","customerId":#customer}`, "id"},
	"asset":          {"T", `POST /api/asset {"name":"$marker","type":"$marker","customerId":#customer}`, "id"},
	"viewed":         {"T", `POST /api/asset {"name":"$marker viewed"}`, "id"},
	"entityView":     {"T", `POST /api/entityView {"name":"$marker","type":"$marker","entityId":#viewed,"customerId":#customer}`, "id"},
	"profileInUse":   {"T", `GET /api/device/$device`, "deviceProfileId"},
	"deviceName":     {"T", `GET /api/device/$device`, "name"},
	"token":          {"T", `GET /api/device/$device/credentials`, "credentialsId"},
	"publicAsset":    {"T", `POST /api/asset {"name":"$new"}`, "id"},
	"publicCustomer": {"T", `POST /api/customer/public/asset/$publicAsset`, "customerId"},
	"dashboard":      {"T", `POST /api/dashboard {"title":"$marker","assignedCustomers":[{"customerId":#customer}]}`, "id"},
	"package":        {"T", `POST /api/otaPackage {"title":"$marker","version":"1","type":"FIRMWARE","deviceProfileId":#deviceProfile}`, "id"},
	"emptyPackage":   {"T", `POST /api/otaPackage {"title":"$marker","version":"2","type":"FIRMWARE","deviceProfileId":#deviceProfile}`, "id"},
	"uploaded":       {"T", `POST /api/otaPackage/$emptyPackage?checksumAlgorithm=MD5 $file`, "id"},
	"related":        {"T", `POST /api/v2/relation {"from":#asset,"to":#device,"type":"$marker"}`, "type"},
	"alarm":          {"T", `POST /api/alarm {"originator":#device,"type":"$marker","severity":"MAJOR","assigneeId":#clerk}`, "id"},
	"comment":        {"C", `POST /api/alarm/$alarm/comment {"comment":{"text":"$marker"}}`, "id"},
	"action":         {"T", `POST /api/action {"name":"$marker","alarmType":"a","on":"RAISED","rpc":{"method":"stop"}}`, "id"},
	"rpc":            {"T", `POST /api/rpc/twoway/$device $call`, "rpcId"},
	"unclaimed":      {"T", `POST /api/device {"name":"$marker-unclaimed"}`, "id"},
	"unclaimedName":  {"T", `GET /api/device/$unclaimed`, "name"},
	"offer":          {"T", `POST /api/plugins/telemetry/$unclaimed/SERVER_SCOPE {"claimingData":{"secretKey":"key","expirationTime":9000000000000}}`, ""},
	"attribute":      {"T", `POST /api/plugins/telemetry/$device/SERVER_SCOPE {"$marker":"$marker"}`, ""},
	"reading":        {"T", `POST /api/plugins/telemetry/DEVICE/$device/timeseries/ANY {"$marker":"$marker"}`, ""},
}

// phrases are parts that many requests share.
var phrases = map[string]string{
	"marker":   marker,
	"email":    "$new@example.com",
	"page":     "pageSize=100&page=0",
	"relation": "fromId=$asset&fromType=ASSET&toId=$device&toType=DEVICE&relationType=$related",
	"call":     `{"method":"$marker","params":{},"persistent":true,"timeout":3600000}`,
	"walk":     `{"rootId":"$asset","rootType":"ASSET","direction":"FROM"}`,
	"query":    `{"entityFilter":{"type":"entityType","entityType":"DEVICE"},"pageLink":{"pageSize":100},"entityFields":[{"type":"ENTITY_FIELD","key":"name"}]}`,
	"file":     "--part\r\nContent-Disposition: form-data; name=file; filename=a.bin\r\n\r\n$marker\r\n--part--",
}

// world is one owner, its furniture and the people around it.
type world struct {
	*plant
	router  *gin.Engine
	rootKey string
	made    map[string]any
}

func newWorld(p *plant, router *gin.Engine) *world {
	ctx := p.T.Context()
	root := must(p.app.Auth.CreateUser(ctx, auth.User{Email: rootEmail, Authority: auth.SysAdmin, Operator: true}, ""))
	return &world{p, router, must(p.app.Auth.IssueAPIKey(ctx, root, "test")), map[string]any{}}
}

func (w *world) another() *world { return &world{w.plant, w.router, w.rootKey, map[string]any{}} }

// furnish makes everything now, so that each list has something to hide.
func (w *world) furnish() {
	for name := range furniture {
		w.value(owner, name)
	}
	w.value(owner, "trace")
	w.Expect("POST /workflow/archive/run", "", http.StatusOK)
}

var placeholder = regexp.MustCompile(`[$#][a-zA-Z]+`)

func (w *world) fill(role, text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(word string) string {
		value := w.value(role, word[1:])
		if word[0] == '#' {
			return string(must(json.Marshal(value)))
		}
		if id, isID := value.(map[string]any); isID {
			value = id["id"]
		}
		return value.(string)
	})
}

func (w *world) value(role, name string) any {
	if name == "new" {
		return uuid.NewString()
	}
	if w.made[name] == nil {
		w.made[name] = w.build(role, name)
	}
	return w.made[name]
}

func (w *world) build(role, name string) any {
	switch name {
	case "activated":
		id := w.value(role, "holder")
		w.setPassword(w.fill(role, "$email"))
		return id
	case "password":
		if role == anonymous || role == "P" {
			w.value(role, "activated")
		} else {
			w.setPassword(w.member(piece{role, "GET /api/auth/user", "email"}).(string))
			delete(w.made, "login"+role) // which the new password has ended
		}
		return password
	case "activateToken":
		return strings.Split(w.fill(role, "$activationLink"), "=")[1]
	case "resetToken":
		return strings.Split(w.fill(role, "$resetLink"), "=")[1]
	case "trace":
		// The report is malformed, so it sets off nothing that would change the device later.
		receipt := must(w.app.Ingress.Sender(uuid.MustParse(w.fill(role, "$device"))).Submit(w.T.Context(), payload.TopicHTTP, marker))
		w.check(receipt.Commit.Err())
		w.AwaitTraced()
		return receipt.Trace.String()
	}
	if phrase, found := phrases[name]; found {
		return w.fill(role, phrase)
	}
	if _, found := furniture[name]; !found {
		w.T.Fatalf("there is no furniture named %s", name)
	}
	return w.member(furniture[name])
}

func (w *world) setPassword(email string) {
	w.check(w.app.Auth.SetPassword(w.T.Context(), email, password))
}

func (w *world) check(err error) {
	if err != nil {
		w.T.Fatal(err)
	}
}

func (w *world) member(p piece) any {
	answer := w.send(p.by, p.request)
	if answer.status != http.StatusOK {
		w.T.Fatalf("%s %s: %d %s", p.by, answer.asked, answer.status, answer.body)
	}
	if p.member == "" {
		return ""
	}
	var members map[string]any
	w.check(json.Unmarshal([]byte(answer.body), &members))
	return members[p.member]
}

type reply struct {
	status             int
	body, asked, route string
}

// send takes a method, a path and perhaps a body, with spaces between.
func (w *world) send(role, template string) reply {
	asked := w.fill(role, strings.ReplaceAll(template, `\n`, "\n"))
	parts := strings.SplitN(asked+" ", " ", 3)
	request := httptest.NewRequestWithContext(w.T.Context(), parts[0], parts[1], strings.NewReader(strings.TrimSpace(parts[2])))
	if strings.Contains(template, "$file") {
		request.Header.Set("Content-Type", "multipart/form-data; boundary=part")
	}
	if role == "S" {
		request.Header.Set("X-Authorization", "ApiKey "+w.rootKey)
	} else if role != anonymous {
		request.Header.Set("X-Authorization", w.fill(role, "Bearer $login"+role))
	}
	// Unlike ServeHTTP, this leaves the route that was taken to be read.
	recorder := httptest.NewRecorder()
	c := gin.CreateTestContextOnly(recorder, w.router)
	c.Request = request
	w.router.HandleContext(c)
	return reply{recorder.Code, recorder.Body.String(), asked, parts[0] + " " + c.FullPath()}
}
