package redislatest

import "context"

// Notify tells every listener, this Store's included, that the switches have changed.
func (s *Store) Notify(ctx context.Context) error {
	return s.server.exchange(ctx, func(ctx context.Context) error {
		return s.server.client.Publish(ctx, switchesChannel, "changed").Err()
	})
}

// Listen calls changed for each notification until ctx ends. It also calls it
// each time that it has subscribed, since some may have been missed before.
func (s *Store) Listen(ctx context.Context, changed func()) {
	subscription := s.server.client.Subscribe(ctx)
	events := subscription.ChannelWithSubscriptions()
	// Both calls can wait for a server that hangs. The library subscribes again after any failure.
	go func() {
		_ = subscription.Subscribe(ctx, switchesChannel)
		<-ctx.Done()
		_ = subscription.Close()
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case _, open := <-events:
			if !open {
				return
			}
			changed()
		}
	}
}
