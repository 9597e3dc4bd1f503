package mqtt

import (
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/device"
	"github.com/millrace/millrace/internal/ota"
)

// ThingsBoard's topics and filters. In these, a + stands for a number.
const (
	topicAttributes         = "v1/devices/me/attributes"
	topicAttributesResponse = "v1/devices/me/attributes/response/+"
	topicRPCRequest         = "v1/devices/me/rpc/request/+"
	topicRPCResponse        = "v1/devices/me/rpc/response/+"
	topicClaim              = "v1/devices/me/claim"

	topicGatewayRPC                = "v1/gateway/rpc"
	topicGatewayAttributes         = "v1/gateway/attributes"
	topicGatewayAttributesResponse = "v1/gateway/attributes/response"
	topicGatewayClaim              = "v1/gateway/claim"

	topicFirmwareChunk = "v2/fw/response/+/chunk/+"
	topicSoftwareChunk = "v2/sw/response/+/chunk/+"
	topicFirmwareError = "v2/fw/error"
	topicSoftwareError = "v2/sw/error"

	topicProvisionRequest  = "/provision/request"
	topicProvisionResponse = "/provision/response"
)

// secretTopics are those whose bodies are left out of a trace.
var secretTopics = []string{topicClaim, topicGatewayClaim, topicProvisionRequest}

// A route is a topic on which a device sends something other than a report.
type route struct {
	topic string
	// answer is the topic of the answer, if there is one. It takes the numbers of the request's topic.
	answer string
	serve  func(c *connection, r request, body []byte) error
}

var routes = []route{
	{"v1/devices/me/attributes/request/+", topicAttributesResponse, (*connection).requestAttributes},
	{"v2/a/req/+", "v2/a/res/+", (*connection).requestAttributes},
	{"v2/a/req/j/+", "v2/a/res/j/+", (*connection).requestAttributes},

	{topicRPCRequest, topicRPCResponse, (*connection).ask},
	{"v2/r/req/+", "v2/r/res/+", (*connection).ask},
	{"v2/r/req/j/+", "v2/r/res/j/+", (*connection).ask},

	{topicRPCResponse, "", (*connection).replyToCall},
	{"v2/r/res/+", "", (*connection).replyToCall},
	{"v2/r/res/j/+", "", (*connection).replyToCall},

	{topicClaim, "", tell((*device.Session).Claim)},
	{topicProvisionRequest, "", refuseProvisioning},

	{"v2/fw/request/+/chunk/+", topicFirmwareChunk, chunkOf(ota.Firmware, topicFirmwareError)},
	{"v2/sw/request/+/chunk/+", topicSoftwareChunk, chunkOf(ota.Software, topicSoftwareError)},

	{"v1/gateway/connect", "", tell((*device.Session).GatewayConnect)},
	{"v1/gateway/disconnect", "", tell((*device.Session).GatewayDisconnect)},
	{topicGatewayRPC, "", tell((*device.Session).GatewayReply)},
	{topicGatewayClaim, "", tell((*device.Session).GatewayClaim)},
	{"v1/gateway/attributes/request", topicGatewayAttributesResponse, (*connection).requestAttributesBehind},
}

// request is what a topic says. Without a route the message is the journal's,
// which knows the report topics, a profile's own included, and traces any other.
type request struct {
	*route
	// numbers are the request's id and, for a chunk, its index.
	numbers [2]int32
}

func requestOf(topic string) request {
	for i := range routes {
		if numbers, ok := numbersOf(routes[i].topic, topic); ok {
			return request{&routes[i], numbers}
		}
	}
	return request{}
}

// numbersOf matches a topic against a pattern, and gives what stands for each +.
func numbersOf(pattern, topic string) (numbers [2]int32, ok bool) {
	for i := 0; ; i++ {
		literal, patternLeft, hasNumber := strings.Cut(pattern, "+")
		if topic, ok = strings.CutPrefix(topic, literal); !ok || !hasNumber {
			return numbers, ok && topic == ""
		}
		level, _, _ := strings.Cut(topic, "/")
		number, err := strconv.ParseInt(level, 10, 32)
		if err != nil {
			return numbers, false
		}
		numbers[i], pattern, topic = int32(number), patternLeft, topic[len(level):]
	}
}

// withNumbers is the reverse of numbersOf.
func withNumbers(pattern string, numbers ...int32) string {
	for _, number := range numbers {
		pattern = strings.Replace(pattern, "+", strconv.Itoa(int(number)), 1)
	}
	return pattern
}
