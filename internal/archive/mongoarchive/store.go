// Package mongoarchive keeps raw reports in MongoDB, a stretch of one lane to
// a document. docs/mongodb.md has the layout.
package mongoarchive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/millrace/millrace/internal/archive"
)

const (
	// exchangeTimeout bounds one exchange with the server, which carries a few MiB at most.
	exchangeTimeout  = 20 * time.Second
	selectionTimeout = 3 * time.Second
	closeTimeout     = time.Second
)

// The indexes of the buckets. byTrace serves people's queries only.
var (
	byLane          = ascending("lane", "last")
	byTimeAndDevice = ascending("to", "last", "from", "lane", "devices")
	byTrace         = ascending("last", "first")
)

func ascending(fields ...string) (keys bson.D) {
	for _, field := range fields {
		keys = append(keys, bson.E{Key: field, Value: 1})
	}
	return keys
}

// Store is an archive.Store on a database, which is for one installation only.
type Store struct {
	database        *mongo.Database
	buckets, pieces *mongo.Collection
	hosts           string
}

var _ archive.Store = (*Store)(nil)

// Open takes a MongoDB connection string, whose path names the database. It does not wait for the server.
func Open(url string) (*Store, error) {
	parsed, err := connstring.ParseAndValidate(url)
	if err != nil {
		return nil, invalidURL(err)
	}
	name := cmp.Or(parsed.Database, "millrace")
	if len(name) > 63 || strings.ContainsAny(name, "/\\. \"$@:\x00") {
		return nil, errors.New(`the MongoDB URL is not valid: a database's name has up to 63 bytes, and none of /\."$@: or a space`)
	}
	// What follows the URL overrides it: the journal is trimmed on the strength of these writes and reads.
	client, err := mongo.Connect(options.Client().SetAppName("millrace").SetServerSelectionTimeout(selectionTimeout).ApplyURI(url).
		SetWriteConcern(&writeconcern.WriteConcern{W: writeconcern.WCMajority, Journal: new(true)}).
		SetReadPreference(readpref.Primary()).SetReadConcern(readconcern.Local()))
	if err != nil {
		return nil, invalidURL(err)
	}
	database := client.Database(name)
	return &Store{
		database: database, buckets: database.Collection("archive"), pieces: database.Collection("archive_pieces"),
		hosts: strings.Join(parsed.RawHosts, ","),
	}, nil
}

// invalidURL leaves out the driver's words, which can quote a password.
func invalidURL(err error) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("read a file that the MongoDB URL names: %w", file)
	}
	return errors.New("the MongoDB URL is not valid: write mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, " +
		"with any of :/?#[]@% in the password percent-encoded; for mongodb+srv://, the name must resolve")
}

// Database gives the database's name.
func (s *Store) Database() string { return s.database.Name() }

// Check proves that the server takes a write, and gives its version.
func (s *Store) Check(ctx context.Context) (description string, err error) {
	var build struct{ Version string }
	err = s.exchange(ctx, func(ctx context.Context) error {
		if err := s.database.RunCommand(ctx, bson.M{"buildInfo": 1}).Decode(&build); err != nil {
			return err
		}
		_, err := s.touch(ctx, "no bucket")
		return err
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("MongoDB %s, database %s", build.Version, s.Database()), nil
}

// touch is a write that changes nothing. Like any write, it returns only when
// what the server holds is durable.
func (s *Store) touch(ctx context.Context, bucketID string) (found bool, err error) {
	result, err := s.buckets.UpdateByID(ctx, bucketID, bson.M{"$max": bson.M{"format": format}})
	return err == nil && result.MatchedCount > 0, err
}

func (s *Store) createIndexes(ctx context.Context) error {
	_, err := s.buckets.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: byLane}, {Keys: byTimeAndDevice}, {Keys: byTrace}})
	return err
}

// Close ends the connections.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return s.exchange(ctx, s.database.Client().Disconnect)
}
