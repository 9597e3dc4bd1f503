package postgres_test

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/db/dbtest"
	"github.com/millrace/millrace/internal/db/postgres"
	"github.com/millrace/millrace/internal/servertest"
)

// proxied is a database behind a proxy, and a direct view of it.
type proxied struct {
	*testing.T
	*servertest.Proxy
	db       *postgres.DB
	direct   db.DB
	url      string
	shutDown context.CancelFunc
	// confirmed counts AfterCommit calls.
	confirmed atomic.Int64
}

func newProxied(t *testing.T, server *servertest.Server) *proxied {
	p := &proxied{T: t, url: string(dbtest.OnPostgres(t, server.URL(server.Address))), Proxy: servertest.NewProxy(t, server.Address)}
	p.direct = dbtest.Place(p.url).Open(t)
	p.open(p.Address)
	t.Cleanup(func() { check(t, p.db.Close()) })
	return p
}

func (p *proxied) open(hosts string) {
	via, err := url.Parse(p.url)
	check(p.T, err)
	via.Host = hosts
	ctx, shutDown := context.WithCancel(p.Context())
	p.shutDown = shutDown
	p.db, err = postgres.Open(ctx, via.String(), postgres.Options{Exclusive: true})
	check(p.T, err)
}

// insert adds a row, and calls beforeCommit when only the COMMIT is left to send.
func (p *proxied) insert(ctx context.Context, beforeCommit func()) <-chan error {
	result := make(chan error, 1)
	go func() {
		result <- p.db.WriteBehind(ctx, func(tx *db.Tx) error {
			tx.AfterCommit(func() { p.confirmed.Add(1) })
			defer beforeCommit()
			return tx.Exec("INSERT INTO wf_cursor SELECT count(*), 'n', 0 FROM wf_cursor").Error
		})
	}()
	return result
}

func (p *proxied) write() error { return <-p.insert(context.Background(), func() {}) }

func (p *proxied) rows(database db.DB) (count int64, err error) {
	return count, database.Read(p.Context()).Table("wf_cursor").Count(&count).Error
}

func (p *proxied) expectRows(want int64) {
	p.Helper()
	if rows, err := p.rows(p.db); err != nil || rows != want || p.confirmed.Load() != want {
		p.Errorf("%d rows, %d AfterCommit calls, error %v; want %d of each", rows, p.confirmed.Load(), err, want)
	}
}

func (p *proxied) expectKind(err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Errorf("error %v, want %v", err, want)
	}
}

// loseAnswer has a row committed, and cuts the connection before the answer arrives. The proxy stays mute.
func (p *proxied) loseAnswer(ctx context.Context) <-chan error {
	result := p.insert(ctx, p.Mute)
	for rows, deadline := int64(0), time.Now().Add(time.Minute); rows == 0; time.Sleep(5 * time.Millisecond) {
		if rows, _ = p.rows(p.direct); time.Now().After(deadline) {
			p.Fatal("the commit did not arrive")
		}
	}
	p.Cut()
	return result
}

func TestOutages(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servertest.Postgres)
	for name, test := range map[string]func(*proxied){
		"LostAnswerIsFoundOut": func(p *proxied) {
			result := p.loseAnswer(context.Background())
			p.expectKind(p.write(), db.ErrUnavailable)
			if len(result) > 0 {
				p.Fatalf("the caller was told %v while nobody could know", <-result)
			}
			p.Resume()
			check(p.T, errors.Join(p.write(), <-result))
			p.expectRows(2)
		},
		"CommitThatIsHeldUpDoesNotArriveLate": func(p *proxied) {
			// The old connection lives on in the server, with its locks, while the new one takes another way.
			check(p.T, p.db.Close())
			p.open(p.Address + "," + server.Address)
			p.expectKind(<-p.insert(context.Background(), p.Hang), db.ErrUnavailable)
			p.Resume()
			check(p.T, p.write())
			p.expectRows(1)
		},
		"CallerMayLeaveADoubt": func(p *proxied) {
			ctx, leave := context.WithCancel(p.Context())
			result := p.loseAnswer(ctx)
			leave()
			p.expectKind(<-result, db.ErrInDoubt)
			p.Resume()
			check(p.T, p.write())
			p.expectRows(2)
		},
		"ShutdownDoesNotWaitOutADoubt": func(p *proxied) {
			result := p.loseAnswer(context.Background())
			p.shutDown()
			p.expectKind(<-result, db.ErrInDoubt)
		},
		"HangingServer": func(p *proxied) {
			p.expectRows(0)
			p.Hang()
			ctx, cancel := context.WithTimeout(p.Context(), 50*time.Millisecond)
			defer cancel()
			_, err := p.db.Check(ctx)
			expectError(p.T, err, "PostgreSQL at "+p.Address+": no answer in time")
			written := p.insert(context.Background(), func() {})
			_, err = p.rows(p.db)
			p.expectKind(err, db.ErrUnavailable)
			p.expectKind(<-written, db.ErrUnavailable)
			p.Resume()
			check(p.T, p.write())
			p.expectRows(1)
		},
		"LockTakenDuringAnOutage": func(p *proxied) {
			p.Cut()
			other, err := serve(p.T, p.url)
			check(p.T, err)
			expectError(p.T, p.write(), "another Millrace")
			check(p.T, errors.Join(other.Close(), p.write()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newProxied(t, server))
		})
	}
}

func TestCrashOfTheServer(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servertest.Postgres)
	p := newProxied(t, server)
	check(t, p.write())
	p.expectRows(1)

	killed := make(chan struct{})
	result := p.insert(context.Background(), func() { server.Kill(); close(killed) })
	<-killed
	_, readErr := p.rows(p.db)
	_, checkErr := p.db.Check(t.Context())
	for _, err := range []error{readErr, checkErr, p.write()} {
		p.expectKind(err, db.ErrUnavailable)
	}
	server.Start()
	p.expectKind(<-result, db.ErrUnavailable)
	check(t, p.write())
	p.expectRows(2)

	// Unnoticed, while nothing is written.
	server.Kill()
	server.Start()
	_, err := p.db.Check(t.Context())
	check(t, err)
	p.expectRows(2)
	_, err = serve(t, p.url)
	expectError(t, err, "another Millrace")
}
