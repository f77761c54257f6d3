// Package peer times other readers of a source: bare ones that show its limit,
// and the products that do wfarchive's job. Every rate is in rows a second.
package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/internal/dev/stack"
)

// patience ends a run that is stuck.
const patience = 10 * time.Minute

// Position is a place in MySQL's binary log.
type Position = mysql.Position

// BinlogHead returns the end of the log.
func BinlogHead(ctx context.Context, server *stack.Server) (head Position, err error) {
	db, err := stack.OpenMySQL(server.URL())
	if err != nil {
		return head, err
	}
	defer db.Close()
	var unused any
	err = db.QueryRowContext(ctx, "SHOW BINARY LOG STATUS").Scan(&head.Name, &head.Pos, &unused, &unused, &unused)
	return head, err
}

func replicaID() uint32 { return 2 + rand.Uint32N(1<<30) }

// insertCounter stops the clock at the last of the inserts that it expects.
type insertCounter struct {
	left int64
	done func()
}

func (c *insertCounter) HandleEvent(event *replication.BinlogEvent) error {
	if event.Header.EventType == replication.WRITE_ROWS_EVENTv2 {
		if c.left--; c.left == 0 {
			c.done()
		}
	}
	return nil
}

// RawRead takes single-row transactions off the wire, with no decoding and no checksums.
func RawRead(ctx context.Context, server *stack.Server, from Position, rows int64) (float64, error) {
	reading, stop := context.WithTimeout(ctx, patience)
	defer stop()
	ended := make(chan time.Time, 1)
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: replicaID(), Flavor: mysql.MySQLFlavor, Host: server.Addr(), User: "root", Password: stack.Password,
		RawModeEnabled: true, DiscardGTIDSet: true, ReadAheadBufferSize: 1 << 20, DisableRetrySync: true,
		Logger: slog.New(slog.DiscardHandler),
		SynchronousEventHandler: &insertCounter{left: rows, done: func() {
			ended <- time.Now()
			stop()
		}},
	})
	defer syncer.Close()
	began := time.Now()
	streamer, err := syncer.StartSync(from)
	if err == nil {
		_, err = streamer.GetEvent(reading) // Events go to the handler, so this only waits for the end.
	}
	select {
	case end := <-ended:
		return float64(rows) / end.Sub(began).Seconds(), nil
	default:
		return 0, fmt.Errorf("read %d rows of the binary log: %w", rows, err)
	}
}

// BareChangeStream watches the database with the driver's defaults, and only counts the inserts.
func BareChangeStream(ctx context.Context, server *stack.Server, since time.Time, rows int64) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := mongo.Connect(options.Client().ApplyURI(server.URL()))
	if err != nil {
		return 0, err
	}
	defer client.Disconnect(ctx) //nolint:errcheck // The rate is in hand by then.
	if err := client.Ping(ctx, nil); err != nil {
		return 0, err
	}
	began, start := time.Now(), options.ChangeStream().SetStartAtOperationTime(&bson.Timestamp{T: uint32(since.Unix())})
	changes, err := client.Database(stack.SourceDatabase).Watch(ctx, mongo.Pipeline{}, start)
	if err != nil {
		return 0, err
	}
	for left := rows; changes.Next(ctx); {
		if changes.Current.Lookup("operationType").StringValue() == "insert" {
			left--
		}
		if left == 0 {
			return float64(rows) / time.Since(began).Seconds(), changes.Close(ctx)
		}
	}
	return 0, errors.Join(errors.New("the change stream ended early"), changes.Err())
}

// steadyRate watches a peer's output grow to a number of rows, or for a time at
// most. The clock starts when a twentieth of them have arrived, which leaves
// out the peer's start-up.
func steadyRate(ctx context.Context, rows int64, longest, every time.Duration, arrived func() (int64, error)) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var began time.Time
	var skipped int64
	for {
		count, err := arrived()
		switch {
		case err != nil:
			return 0, err
		case began.IsZero() && count >= rows:
			return 0, errors.New("all rows arrived at once, so there is nothing to time: raise the scale")
		case began.IsZero() && count >= rows/20:
			began, skipped = time.Now(), count
		case count >= rows, !began.IsZero() && time.Since(began) > longest:
			return float64(count-skipped) / time.Since(began).Seconds(), nil
		}
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return 0, fmt.Errorf("%d of %d rows arrived: %w", count, rows, context.Cause(ctx))
		}
	}
}
