// Package mongo reads Wildfire's messages from a MongoDB replica set: changes
// from one change stream, and history by ranges of mids.
package mongo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	defaultDatabase = "wfchat"
	// How long to look for a primary, unless the URL says otherwise.
	selectionTimeout = 5 * time.Second
	// A link counts as dead when a command that does no work takes this long.
	defaultTimeout = 15 * time.Second
	// The same for reading a range of one collection, and for scanning the oplog.
	readTimeout = 2 * time.Minute
	scanTimeout = 10 * time.Minute
	// Cursors and sessions expire by themselves, so goodbyes are kept short.
	closeTimeout = time.Second
)

// Source is a Wildfire database in MongoDB.
type Source struct {
	db    *mongo.Database
	hosts string
	// settings serve to reach one member by itself.
	settings *options.ClientOptions
	timeout  time.Duration
	// unindexedLimit is the most timeline rows that range reads will scan.
	unindexedLimit int64
	// indexesPassed is when the timelines were last found fit for range reads.
	indexesPassed atomic.Pointer[time.Time]
}

var _ ingest.Source = (*Source)(nil)

// Open connects to a mongodb:// or mongodb+srv:// URL.
func Open(ctx context.Context, url string) (*Source, error) {
	settings := options.Client().SetAppName("wfarchive").SetServerSelectionTimeout(selectionTimeout).ApplyURI(url).
		SetReadPreference(readpref.Primary()).SetReadConcern(readconcern.Majority())
	parsed, err := connstring.ParseAndValidate(url)
	if err != nil || settings.Validate() != nil {
		return nil, explainURL(url)
	}
	client, err := mongo.Connect(settings)
	if err != nil {
		return nil, explainURL(url)
	}
	s := &Source{
		db:             client.Database(cmp.Or(parsed.Database, defaultDatabase)),
		hosts:          strings.Join(parsed.Hosts, ","),
		settings:       settings,
		timeout:        defaultTimeout,
		unindexedLimit: defaultUnindexedLimit,
	}
	if _, err := s.status(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

var urlSecrets = regexp.MustCompile(`(?is)(://).*@|(password=|properties=)[^&]*`)

// explainURL says why a URL was refused. The driver's errors may quote their
// input, so it is asked about a copy without the secrets.
func explainURL(url string) error {
	const form = "write it as mongodb://user:password@host:27017/wfchat, with any of : / ? # [ ] @ % in the user or password percent-encoded"
	if !strings.HasPrefix(url, connstring.SchemeMongoDB+"://") && !strings.HasPrefix(url, connstring.SchemeMongoDBSRV+"://") {
		return fault.SourceSetup.Haltf(form, "the source URL is not a MongoDB URL")
	}
	err := options.Client().ApplyURI(urlSecrets.ReplaceAllString(url, "$1$2")).Validate()
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot reach MongoDB: %w", lookup)
	}
	if err == nil {
		return fault.SourceSetup.Haltf(form, "the credentials in the source URL are not valid")
	}
	return fault.SourceSetup.Haltf(form, "the source URL is not valid (%v)", err)
}

// Close disconnects.
func (s *Source) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return s.db.Client().Disconnect(ctx)
}

// status is the primary's answer to hello.
type status struct {
	Primary bool   `bson:"isWritablePrimary"`
	Set     string `bson:"setName"`
	Role    string `bson:"msg"`
	// Every commit before Clock has a cluster time of at most Applied, except
	// behind a router, which knows only of the commits it has heard of.
	Clock    time.Time      `bson:"localTime"`
	Applied  bson.Timestamp `bson:"operationTime"`
	Topology struct {
		Process bson.ObjectID `bson:"processId"`
	} `bson:"topologyVersion"`
	// Hosts and Passives are the members that hold data and are not hidden.
	Hosts, Passives []string
	Me              string
	LastWrite       struct {
		At time.Time `bson:"lastWriteDate"`
	} `bson:"lastWrite"`
}

func (st *status) sharded() bool { return st.Role == "isdbgrid" }

const standaloneRemedy = "make it a one-node replica set, which keeps its data: " +
	"(1) add `replication: {replSetName: rs0}` to mongod.conf, and `security.keyFile` if authorization is on; " +
	"(2) restart mongod; (3) run `rs.initiate()` once in mongosh"

func (s *Source) status(ctx context.Context) (*status, error) {
	st := new(status)
	if err := s.admin(ctx, "hello", st); err != nil {
		return nil, s.explain("ask MongoDB for its state", err)
	}
	switch {
	case !st.Primary:
		return nil, fmt.Errorf("MongoDB at %s is not the primary of a replica set: wait for the election, or name every member in the source URL", s.hosts)
	case st.Set == "" && !st.sharded():
		return nil, fault.SourceSetup.Haltf(standaloneRemedy, "MongoDB at %s is a standalone server, which has no change stream", s.hosts)
	}
	return st, nil
}

func (s *Source) admin(ctx context.Context, command string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.db.Client().Database("admin").RunCommand(ctx, bson.D{{Key: command, Value: 1}}).Decode(reply)
}

// Locate names the replica set by its id or, if the user may not read that, the primary's process.
func (s *Source) Locate(ctx context.Context) (*schema.Site, error) {
	st, err := s.status(ctx)
	if err != nil {
		return nil, err
	}
	id, err := s.setID(ctx)
	return &schema.Site{Database: s.db.Name(), Server: cmp.Or(id, st.Topology.Process.Hex())}, err
}

// Now reads the primary's clock.
func (s *Source) Now(ctx context.Context) (time.Time, error) {
	st, err := s.status(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return st.Clock, nil
}

// readAfter runs read with a context whose queries wait until a majority holds
// everything up to a cluster time, whichever member is primary by then.
func (s *Source) readAfter(ctx context.Context, applied bson.Timestamp, read func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.db.Client().UseSession(ctx, func(ctx context.Context) error {
		if err := mongo.SessionFromContext(ctx).AdvanceOperationTime(&applied); err != nil {
			return err
		}
		return read(ctx)
	})
}

// closeSoon releases a cursor or a change stream, even after ctx has ended.
func closeSoon(ctx context.Context, cursor interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_ = cursor.Close(ctx)
}

// The server's error codes.
const (
	codeUnauthorized         = 13
	codeAuthenticationFailed = 18
	codeCommandNotFound      = 59
	codeStreamFatal          = 280
	codeHistoryLost          = 286
	codeTooLarge             = 10334
)

func hasCode(err error, code int) bool {
	if refusal, ok := errors.AsType[mongo.ServerError](err); ok && refusal.HasErrorCode(code) {
		return true
	}
	// A refused login arrives in the form of the driver's lower layer.
	refusal, ok := errors.AsType[driver.Error](err)
	return ok && int(refusal.Code) == code
}

// explain turns the driver's error into one line, and into a Halt where waiting will not help.
func (s *Source) explain(action string, err error) error {
	if err == nil || fault.IsHalt(err) {
		return err
	}
	switch {
	case hasCode(err, codeAuthenticationFailed):
		return fault.SourceSetup.Haltf("check the user and password in the source URL, and add ?authSource=admin if the user was created there",
			"MongoDB at %s refused the login", s.hosts)
	case hasCode(err, codeUnauthorized):
		grant := fmt.Sprintf(`db.grantRolesToUser("USER", [{role: "read", db: %q}])`, s.db.Name())
		return fault.SourceSetup.Haltf("put a user in the source URL, and run in mongosh, in that user's database: "+grant,
			"MongoDB does not allow this user to %s", action)
	case hasCode(err, codeHistoryLost), hasCode(err, codeStreamFatal):
		return fault.SourceGap.Haltf(fault.RepairCommand, "MongoDB's oplog no longer holds the next change")
	}
	if selection, ok := errors.AsType[topology.ServerSelectionError](err); ok {
		for _, server := range selection.Desc.Servers {
			if server.LastError != nil {
				return fmt.Errorf("cannot reach a MongoDB primary at %s: %w", s.hosts, server.LastError)
			}
		}
		return fmt.Errorf("cannot reach a MongoDB primary at %s: check that the replica set is initiated, has a majority up, and has the name given in the source URL", s.hosts)
	}
	return fmt.Errorf("%s: %w", action, err)
}
