package mongoarchive

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/millrace/millrace/internal/archive"
	"github.com/millrace/millrace/internal/archive/archivetest"
	"github.com/millrace/millrace/internal/report"
	"github.com/millrace/millrace/internal/servertest"
)

const secret = servertest.Password

// interrupted offers reports, and causes a fault before the last few.
func interrupted(reports []report.Raw, fault func()) iter.Seq2[report.Raw, error] {
	return func(yield func(report.Raw, error) bool) {
		for i, raw := range reports {
			if i == len(reports)-10 {
				fault()
			}
			if !yield(raw, nil) {
				return
			}
		}
	}
}

func TestInterruptedRunsLeaveEachReportOnce(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servertest.Mongo)
	proxy := servertest.NewProxy(t, server.Address)
	store := open(t, server.URL(proxy.Address))
	reports := archivetest.Reports(1, 40_000, time.Millisecond)
	put(t, store, reports[:100])
	for i, fault := range []struct{ begin, end func() }{
		{proxy.Mute, proxy.Resume}, {proxy.Hang, proxy.Resume}, {func() {}, func() {}}, {server.Kill, server.Start},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		err := store.Append(ctx, 1, interrupted(reports[i*50:(i+1)*9000], func() {
			if fault.begin(); i == 2 {
				cancel()
			}
			time.AfterFunc(300*time.Millisecond, cancel)
		}))
		if cancel(); err == nil || !strings.Contains(err.Error(), "MongoDB at "+proxy.Address) {
			t.Errorf("fault %d: Append() = %v; want an error that names the server", i, err)
		}
		fault.end()
	}
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if _, err := store.Check(t.Context()); err == nil {
			break
		}
	}
	// What was stored before the server was killed is not offered again.
	put(t, store, reports[30_000:])
	expect(t, store, archive.Filter{}, reports)

	proxy.Hang()
	defer proxy.Resume()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	began := time.Now()
	if _, err := store.Check(ctx); err == nil || time.Since(began) >= selectionTimeout {
		t.Errorf("Check() = %v after %v; want an error at its deadline", err, time.Since(began))
	}
}

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{"mongodb://127.0.0.1:1": "millrace", "mongodb://u:p@127.0.0.1:1/plant?tls=true": "plant"} {
		if got := open(t, url).Database(); got != want {
			t.Errorf("the database of %s is %s; want %s", url, got, want)
		}
	}
	for _, url := range []string{
		"u:$@127.0.0.1:1", "mongodb://u:$", "mongodb://u:$%zz@127.0.0.1:1", "mongodb://u:$/x@127.0.0.1:1", "mongodb://u:x@$@127.0.0.1:1",
		"mongodb://u:$@127.0.0.1:1/a.b", "mongodb://127.0.0.1:1/?tls=$", "mongodb://u:$@127.0.0.1:1/?tlsCAFile=missing.pem",
	} {
		if _, err := Open(strings.Replace(url, "$", secret, 1)); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("Open(%s) = %v; want an error without the password", url, err)
		}
	}
}

func TestTLSAndPasswords(t *testing.T) {
	t.Parallel()
	server := servertest.StartSecure(t, servertest.Mongo)
	trusted := "/?tls=true&tlsCAFile=" + server.CAFile
	url := func(login, options string) string { return "mongodb://" + login + server.Address + options }
	createUser := func(as, name string, role any) {
		admin := open(t, url(as, trusted)).database.Client().Database("admin")
		check(t, admin.RunCommand(t.Context(), bson.D{
			{Key: "createUser", Value: name}, {Key: "pwd", Value: secret}, {Key: "roles", Value: bson.A{role}},
		}).Err())
	}
	createUser("", "root", "root")
	createUser("root:"+secret+"@", "millrace", bson.M{"role": "readWrite", "db": "millrace"})
	createUser("root:"+secret+"@", "viewer", bson.M{"role": "read", "db": "millrace"})
	login := "millrace:" + secret + "@"

	reports := archivetest.Reports(0, 5, time.Second)
	for want, url := range map[string]string{
		"the login failed":          url("millrace:wrong"+secret+"@", trusted),
		"the role readWrite":        url("viewer:"+secret+"@", trusted),
		"tlsCAFile=":                url(login, "/?tls=true&serverSelectionTimeoutMS=1000"),
		"whether it wants tls=true": url(login, "/?serverSelectionTimeoutMS=1000"),
	} {
		store := open(t, url)
		_, checkErr := store.Check(t.Context())
		for _, err := range []error{checkErr, store.Append(t.Context(), 0, archivetest.Stream(reports))} {
			if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, secret) || len(text) > 300 {
				t.Errorf("got the error %q; want a short one with %q and no password", text, want)
			}
		}
	}

	store := open(t, url(login, trusted))
	if description, err := store.Check(t.Context()); err != nil || !strings.HasSuffix(description, ", database millrace") {
		t.Errorf("Check() = %q, %v", description, err)
	}
	if names, err := store.database.ListCollectionNames(t.Context(), bson.M{}); len(names) > 0 || err != nil {
		t.Errorf("Check() left the collections %q, %v", names, err)
	}
	put(t, store, reports)
	expect(t, store, archive.Filter{}, reports)
}
