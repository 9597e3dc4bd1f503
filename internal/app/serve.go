package app

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/api/rest"
)

// requestGrace is how long requests under way may take once a shutdown has begun.
const requestGrace = 3 * time.Second

// Listener is a further one for HTTP, or else for MQTT.
type Listener struct {
	net.Listener
	MQTT bool
}

// Serve runs Millrace until ctx ends or a listener fails. It stops intake first
// and the pipeline afterwards; when it returns, the stores are no longer in use.
func (a *App) Serve(ctx context.Context, httpListener, mqttListener net.Listener, further ...Listener) error {
	forHTTP, forMQTT := []net.Listener{httpListener}, []net.Listener{mqttListener}
	for _, listener := range further {
		if listener.MQTT {
			forMQTT = append(forMQTT, listener.Listener)
		} else {
			forHTTP = append(forHTTP, listener.Listener)
		}
	}

	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var workers errgroup.Group
	workers.Go(func() error { return a.Outbox.Run(working) })
	for _, run := range []func(context.Context){
		a.Orchestrator.Run, a.Health.Run, a.Housekeep,
		func(ctx context.Context) { a.Control.Run(ctx, a.notifier) },
		func(ctx context.Context) { a.Traces.Log.Prune(ctx, a.settings.KeepTraces) },
	} {
		workers.Go(func() error { run(working); return nil })
	}

	listeners, ctx := errgroup.WithContext(ctx)
	listeners.Go(func() error { return serveHTTP(ctx, rest.New(a.Services), forHTTP) })
	listeners.Go(func() error { return a.serveMQTT(ctx, forMQTT) })
	listeners.Go(func() error { a.brokers.Run(ctx); return nil })
	a.ready.Store(true)
	<-ctx.Done()
	a.ready.Store(false)
	err := listeners.Wait()
	stopWorking()
	return errors.Join(err, workers.Wait())
}

// serveAll serves each listener until ctx ends or one fails. It then calls stop, which must end every serve.
func serveAll(ctx context.Context, listeners []net.Listener, serve func(net.Listener) error, stop func()) error {
	serving, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		serving.Go(func() error { return serve(listener) })
	}
	<-ctx.Done()
	stop()
	return serving.Wait()
}

func (a *App) serveMQTT(ctx context.Context, listeners []net.Listener) error {
	server := a.newMQTT()
	return serveAll(ctx, listeners, server.Serve, server.Close)
}

// serveHTTP returns once no handler runs, not even a WebSocket's, which http.Server has forgotten.
func serveHTTP(ctx context.Context, handler http.Handler, listeners []net.Listener) error {
	requests, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	handlers := &gate{handler: handler}
	defer handlers.close()
	defer cancelRequests()
	server := &http.Server{
		Handler:           handlers,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	serve := func(listener net.Listener) error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return serveAll(ctx, listeners, serve, func() {
		defer time.AfterFunc(requestGrace, cancelRequests).Stop()
		patience, giveUp := context.WithTimeout(context.WithoutCancel(ctx), 2*requestGrace)
		defer giveUp()
		if server.Shutdown(patience) != nil {
			_ = server.Close() // it could only fail on the listeners, which Shutdown has closed
		}
	})
}

// gate lets requests through to a handler until it is closed.
type gate struct {
	handler http.Handler
	// inside is shared by the requests under way. Unlike a WaitGroup, it can turn a latecomer away.
	inside sync.RWMutex
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.inside.TryRLock() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	defer g.inside.RUnlock()
	g.handler.ServeHTTP(w, r)
}

// close waits for the requests under way.
func (g *gate) close() { g.inside.Lock() }
