package mqtt

import "strings"

// ThingsBoard's topics. Those that end in a slash are followed by a request id.
const (
	topicRPCRequest        = "v1/devices/me/rpc/request/"
	topicRPCResponse       = "v1/devices/me/rpc/response/"
	topicGatewayRPC        = "v1/gateway/rpc"
	topicGatewayConnect    = "v1/gateway/connect"
	topicGatewayDisconnect = "v1/gateway/disconnect"

	filterRPCRequests = topicRPCRequest + "+"
)

// knownFilters is all that a client may subscribe to, in exactly these words.
var knownFilters = [...]string{
	filterRPCRequests, topicRPCResponse + "+",
	"v1/devices/me/attributes", "v1/devices/me/attributes/response/+",
	topicGatewayRPC, "v1/gateway/attributes", "v1/gateway/attributes/response",
	"v2/a", "v2/a/j", "v2/a/p",
	"v2/a/res/+", "v2/a/res/j/+", "v2/a/res/p/+",
	"v2/r/req/+", "v2/r/req/j/+", "v2/r/req/p/+",
	"v2/r/res/+", "v2/r/res/j/+", "v2/r/res/p/+",
	"v2/fw/response/+/chunk/+", "v2/fw/error",
	"v2/sw/response/+/chunk/+", "v2/sw/error",
}

// needsOnlyAck tells the messages that are no reports: replies to calls, and a gateway's notices.
func needsOnlyAck(topic string) bool {
	switch topic {
	case topicGatewayRPC, topicGatewayConnect, topicGatewayDisconnect:
		return true
	}
	_, isReply := requestIDOf(topic, topicRPCResponse)
	return isReply
}

// requestIDOf gives the single level that follows prefix in topic.
func requestIDOf(topic, prefix string) (id string, ok bool) {
	id, ok = strings.CutPrefix(topic, prefix)
	return id, ok && !strings.Contains(id, "/")
}
