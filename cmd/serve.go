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
	"github.com/millrace/millrace/internal/listen"
	"github.com/millrace/millrace/internal/rpc"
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
	certificate, err := settings.loadCertificate()
	if err != nil {
		return err
	}
	opened, err := openStores(ctx, settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	listeners, err := settings.open(certificate)
	if err != nil {
		return err
	}
	defer closeListeners(listeners)
	httpListener, mqttListener := listeners[0], listeners[1]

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
	printBanner(out, settings, listeners, certificate)

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return server.Serve(ctx, httpListener, mqttListener, listeners[2:]...) })
	if settings.demo {
		running.Go(func() error {
			runDemo(ctx, demo.Config{HTTP: httpURL, MQTT: mqttAddress}, settings.in(demoKeyFile))
			return nil
		})
	}
	return running.Wait()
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

func printBanner(out io.Writer, settings config, listeners []app.Listener, certificate *listen.Certificate) {
	line := func(label, text string) { fmt.Fprintf(out, "  %-9s%s\n", label, text) }
	fmt.Fprintln(out, "\nMillrace is running.")
	for i, e := range settings.endpoints() {
		line(e.label, e.scheme+listeners[i].Addr().String())
	}
	if certificate != nil {
		description, err := certificate.Check()
		if err != nil {
			description = err.Error() // devices that check no dates can still report
		}
		line("TLS", description)
	}
	if len(settings.proxies) > 0 {
		line("Proxies", settings.describeProxies())
	}
	if settings.CallOrder != rpc.Burst {
		line("RPC", settings.CallOrder)
	}
	line("Data", settings.data)
	line("API key", settings.in(adminKeyFile))
	if settings.demo {
		line("Demo", "a simulated plant reports to the tenant of "+demoEmail+"; its API key is "+settings.in(demoKeyFile))
	}
	if httpAt, mqttAt := listeners[0].Addr().(*net.TCPAddr), listeners[1].Addr().(*net.TCPAddr); httpAt.IP.IsLoopback() || mqttAt.IP.IsLoopback() {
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
