package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/app"
	"github.com/millrace/millrace/internal/demo"
	"github.com/millrace/millrace/internal/setup"
)

const (
	adminEmail = "admin@millrace.local"
	demoEmail  = "demo@millrace.local"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "Run the server", Flags: serveFlags(),
		Description: "The first start creates " + adminEmail + " and " + setup.SysAdminEmail + ". Their passwords are\n" +
			"MILLRACE_ADMIN_PASSWORD and MILLRACE_SYSADMIN_PASSWORD, or else are generated and printed once.",
		Action: func(ctx context.Context, command *cli.Command) error {
			if command.Args().Present() {
				return errors.New("serve takes only flags; see millrace serve --help")
			}
			settings, err := readConfig(command)
			if err != nil {
				return err
			}
			return errors.Join(serve(ctx, settings, command.Root().Writer), settings.Ports.Close())
		},
	}
}

func serve(ctx context.Context, settings config, out io.Writer) (err error) {
	opened, err := openStores(ctx, settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	httpListener, err := listen("http", settings.http)
	if err != nil {
		return err
	}
	defer httpListener.Close()
	mqttListener, err := listen("mqtt", settings.mqtt)
	if err != nil {
		return err
	}
	defer mqttListener.Close()

	server, err := app.Open(ctx, opened.Stores, settings.Settings)
	if err != nil {
		return err
	}
	if opened.redis != nil {
		opened.redis.UseDirectory(server.Entities.Directory.Device)
	}
	if err := ensureUsers(ctx, setup.Setup{DB: opened.DB, Auth: server.Auth, Entities: server.Entities}, settings, out); err != nil {
		return err
	}
	httpURL, mqttAddress := "http://"+reachable(httpListener.Addr()), reachable(mqttListener.Addr())
	printBanner(out, settings, httpListener.Addr(), mqttListener.Addr())

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return server.Serve(ctx, httpListener, mqttListener) })
	if settings.demo {
		running.Go(func() error {
			runDemo(ctx, demo.Config{HTTP: httpURL, MQTT: mqttAddress}, settings.in(demoKeyFile))
			return nil
		})
	}
	return running.Wait()
}

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s HOST:PORT", err, flag)
	}
	return listener, nil
}

// reachable gives the address at which this machine reaches a listener.
func reachable(listening net.Addr) string {
	address := *listening.(*net.TCPAddr)
	if address.IP == nil || address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// ensureUsers prints each password that it generates, even when a later step fails: it cannot be had again.
func ensureUsers(ctx context.Context, users setup.Setup, settings config, out io.Writer) error {
	show := func(email, generated string) {
		if generated != "" {
			fmt.Fprintf(out, "Created %s with the password %s (shown only now)\n", email, generated)
		}
	}
	_, generated, err := users.EnsureTenant(ctx, "Plant", adminEmail, os.Getenv("MILLRACE_ADMIN_PASSWORD"), true, settings.in(adminKeyFile))
	if show(adminEmail, generated); err != nil {
		return err
	}
	generated, err = users.EnsureSysAdmin(ctx, os.Getenv("MILLRACE_SYSADMIN_PASSWORD"))
	if show(setup.SysAdminEmail, generated); err != nil || !settings.demo {
		return err
	}
	_, generated, err = users.EnsureTenant(ctx, "Demo plant", demoEmail, "", false, settings.in(demoKeyFile))
	show(demoEmail, generated)
	return err
}

func printBanner(out io.Writer, settings config, http, mqtt net.Addr) {
	fmt.Fprintf(out, "\nMillrace is running.\n  HTTP     http://%s\n  MQTT     %s\n  Data     %s\n  API key  %s\n",
		http, mqtt, settings.data, settings.in(adminKeyFile))
	if settings.demo {
		fmt.Fprintf(out, "  Demo     a simulated plant reports to the tenant of %s; its API key is %s\n", demoEmail, settings.in(demoKeyFile))
	}
	if httpAt, mqttAt := http.(*net.TCPAddr), mqtt.(*net.TCPAddr); httpAt.IP.IsLoopback() || mqttAt.IP.IsLoopback() {
		fmt.Fprintf(out, "Only this machine can reach 127.0.0.1. To open both to the network, without TLS: --http :%d --mqtt :%d\n", httpAt.Port, mqttAt.Port)
	}
	fmt.Fprintln(out)
}

// runDemo only logs a failure: real devices do not depend on the demo.
func runDemo(ctx context.Context, plant demo.Config, keyFile string) {
	key, err := os.ReadFile(keyFile)
	if plant.APIKey = string(key); err == nil {
		err = demo.Run(ctx, plant)
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("the demo plant has stopped", "error", err)
	}
}
