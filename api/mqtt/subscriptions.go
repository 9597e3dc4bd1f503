package mqtt

import (
	"slices"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/millrace/millrace/internal/topic"
)

// maxSubscriptions is more than all known filters. Only single answers, or a profile's own filter with wildcards, can lead to it.
const maxSubscriptions = 32

// A feed is what a subscription starts.
type feed byte

const (
	// noFeed is for answers, which come with or without a subscription. It only sets their QoS.
	noFeed feed = iota
	callFeed
	// relayedCallFeed is the calls to the devices behind a gateway.
	relayedCallFeed
	attributeFeed
	// ownAttributeFeed is for a filter that the profile allows. As in ThingsBoard, the updates come on topicAttributes.
	ownAttributeFeed
)

type subscription struct {
	filter string
	feed   feed
	qos    byte
}

// knownFilters is what any device may subscribe to, in exactly these words.
var knownFilters = subscriptions{
	{filter: topicRPCRequest, feed: callFeed}, {filter: "v2/r/req/+", feed: callFeed}, {filter: "v2/r/req/j/+", feed: callFeed},
	{filter: topicAttributes, feed: attributeFeed}, {filter: "v2/a", feed: attributeFeed}, {filter: "v2/a/j", feed: attributeFeed},
	{filter: topicRPCResponse}, {filter: "v2/r/res/+"}, {filter: "v2/r/res/j/+"},
	{filter: topicAttributesResponse}, {filter: "v2/a/res/+"}, {filter: "v2/a/res/j/+"},
	{filter: topicGatewayRPC, feed: relayedCallFeed}, {filter: topicGatewayAttributes}, {filter: topicGatewayAttributesResponse},
	{filter: topicFirmwareChunk}, {filter: topicFirmwareError}, {filter: topicSoftwareChunk}, {filter: topicSoftwareError},
}

// subscriptions are in the order in which they were made. Other goroutines read a connection's, so a change makes a copy.
type subscriptions []subscription

func (s subscriptions) index(filter string) int {
	return slices.IndexFunc(s, func(one subscription) bool { return one.filter == filter })
}

func (s subscriptions) without(filter string) subscriptions {
	return slices.DeleteFunc(slices.Clone(s), func(one subscription) bool { return one.filter == filter })
}

// qos gives that of a filter, and 1 if it is not held.
func (s subscriptions) qos(filter string) byte {
	if i := s.index(filter); i >= 0 {
		return s[i].qos
	}
	return 1
}

func (s subscriptions) latest(feeds ...feed) (subscription, bool) {
	for _, one := range slices.Backward(s) {
		if slices.Contains(feeds, one.feed) {
			return one, true
		}
	}
	return subscription{}, false
}

func (s subscriptions) toCalls() (subscription, bool) { return s.latest(callFeed) }

// toRelayedCalls is required of a gateway, or a script that only publishes would swallow the calls of the devices that it names.
func (s subscriptions) toRelayedCalls() (subscription, bool) { return s.latest(relayedCallFeed) }

func (s subscriptions) toAttributes() (subscription, bool) {
	return s.latest(attributeFeed, ownAttributeFeed)
}

// allowed gives the subscription that a filter stands for on this connection.
func (c *connection) allowed(filter string) (subscription, bool) {
	if c.device == nil {
		return subscription{filter: topicProvisionResponse}, filter == topicProvisionResponse
	}
	asked, known := subscriptionTo(filter)
	if known {
		return asked, true
	}
	profile := c.server.config.Directory.Profile(c.device.Device().ProfileID)
	return asked, profile != nil && profile.MQTT.AttributesSubscribeTopic != "" && topic.Matches(profile.MQTT.AttributesSubscribeTopic, filter)
}

// subscriptionTo takes a filter that is not known for a profile's own.
func subscriptionTo(filter string) (_ subscription, known bool) {
	if i := knownFilters.index(filter); i >= 0 {
		return knownFilters[i], true
	}
	// A client such as mosquitto_rr names the one answer that it waits for.
	for _, one := range knownFilters {
		if _, isAnswer := numbersOf(one.filter, filter); isAnswer && one.feed == noFeed {
			return subscription{filter: strings.Clone(filter)}, true
		}
	}
	return subscription{filter: strings.Clone(filter), feed: ownAttributeFeed}, false
}

// subscribe starts the feeds before the SUBACK, and lets nothing of them overtake it.
func (c *connection) subscribe(packet *packets.Packet) error {
	if code := packet.SubscribeValidate(); code != packets.CodeSuccess {
		return code
	}
	if c.device != nil {
		if err := c.sender.Charge(c.ctx); err != nil {
			return c.cannotTake(err)
		}
	}
	held, codes := *c.subscriptions.Load(), make([]byte, len(packet.Filters))
	for i, asked := range packet.Filters {
		held, codes[i] = c.grant(held, asked)
		if !c.v5 && isFailure(codes[i]) {
			codes[i] = packets.ErrUnspecifiedError.Code
		}
	}
	c.out.pause()
	defer c.out.resume()
	c.hold(held)
	return c.respond(packets.Suback, packet.PacketID, codes)
}

func (c *connection) grant(held subscriptions, asked packets.Subscription) (_ subscriptions, reasonCode byte) {
	granted, ok := c.allowed(asked.Filter)
	if !ok {
		return held, packets.ErrTopicFilterInvalid.Code
	}
	others := held.without(asked.Filter)
	if len(others) >= maxSubscriptions {
		return held, packets.ErrQuotaExceeded.Code
	}
	granted.qos = min(asked.Qos, 1)
	return append(others, granted), granted.qos
}

func (c *connection) unsubscribe(packet *packets.Packet) error {
	if code := packet.UnsubscribeValidate(); code != packets.CodeSuccess {
		return code
	}
	held, codes := *c.subscriptions.Load(), make([]byte, len(packet.Filters))
	for i, asked := range packet.Filters {
		if held.index(asked.Filter) < 0 {
			codes[i] = packets.CodeNoSubscriptionExisted.Code
		}
		held = held.without(asked.Filter)
	}
	c.hold(held)
	return c.respond(packets.Unsuback, packet.PacketID, codes)
}

// hold replaces the connection's subscriptions.
func (c *connection) hold(held subscriptions) {
	c.follow(*c.subscriptions.Swap(&held), held)
	c.server.sessions.update(c)
}

// follow starts and stops the feeds in which two sets of subscriptions differ.
func (c *connection) follow(before, after subscriptions) {
	_, had := before.toCalls()
	if _, has := after.toCalls(); has != had {
		c.device.ListenForCalls(has)
	}
	_, had = before.toAttributes()
	if _, has := after.toAttributes(); has != had {
		c.device.WatchAttributes(has)
	}
}
