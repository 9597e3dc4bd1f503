package app

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/api/rest"
)

// requestGrace is how long requests under way may take once a shutdown has begun.
const requestGrace = 3 * time.Second

// Serve runs Millrace until ctx ends or a listener fails. It stops intake first
// and the pipeline afterwards; when it returns, the stores are no longer in use.
func (a *App) Serve(ctx context.Context, httpListener, mqttListener net.Listener) error {
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var workers errgroup.Group
	workers.Go(func() error { return a.Outbox.Run(working) })
	for _, run := range []func(context.Context){
		a.Orchestrator.Run, a.Health.Run, a.Platform.Run,
		func(ctx context.Context) { a.Control.Run(ctx, a.notifier) },
		func(ctx context.Context) { a.Traces.Log.Prune(ctx, a.settings.KeepTraces) },
	} {
		workers.Go(func() error { run(working); return nil })
	}

	listeners, ctx := errgroup.WithContext(ctx)
	listeners.Go(func() error { return a.serveHTTP(ctx, httpListener) })
	listeners.Go(func() error { return a.serveMQTT(ctx, mqttListener) })
	listeners.Go(func() error { a.brokers.Run(ctx); return nil })
	a.ready.Store(true)
	<-ctx.Done()
	a.ready.Store(false)
	err := listeners.Wait()
	stopWorking()
	return errors.Join(err, workers.Wait())
}

func (a *App) serveMQTT(ctx context.Context, listener net.Listener) error {
	server := a.newMQTT()
	defer server.Close()
	context.AfterFunc(ctx, server.Close)
	return server.Serve(listener)
}

func (a *App) serveHTTP(ctx context.Context, listener net.Listener) error {
	requests, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRequests()
	server := &http.Server{
		Handler:           rest.New(a.Services),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	defer time.AfterFunc(requestGrace, cancelRequests).Stop()
	patience, giveUp := context.WithTimeout(context.WithoutCancel(ctx), 2*requestGrace)
	defer giveUp()
	if server.Shutdown(patience) != nil {
		return errors.Join(err, server.Close())
	}
	return err
}
