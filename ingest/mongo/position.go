package mongo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

// clusterTime orders the oplog: seconds, then a counter of 32 bits.
type clusterTime uint64

func clusterTimeOf(t bson.Timestamp) clusterTime { return clusterTime(t.T)<<32 | clusterTime(t.I) }

func (t clusterTime) timestamp() *bson.Timestamp {
	return &bson.Timestamp{T: uint32(t >> 32), I: uint32(t)}
}

func (t clusterTime) second() time.Time { return time.Unix(int64(t>>32), 0).UTC() }

// tokenTime reads the cluster time with which every resume token starts, in
// hexadecimal after a type byte. It is 0 for anything else.
func tokenTime(token bson.Raw) clusterTime {
	data := string(textOf(lookup(token, "_data")))
	if len(data) < 18 || data[:2] != "82" {
		return 0
	}
	t, _ := strconv.ParseUint(data[2:18], 16, 64)
	return clusterTime(t)
}

// position is a point in one replica set's oplog. MongoDB accepts the token of
// an idle change stream from any replica set, so it also holds what tells them apart.
type position struct {
	Set string `json:"set,omitempty"`
	// SetID is empty if the user may not read the set's configuration.
	SetID string `json:"set_id,omitempty"`
	// Reading goes on after Token or, until there is one, after the time After.
	After clusterTime `json:"after,omitempty"`
	Token bson.Raw    `json:"token,omitempty"`
	// The time and rowRef of the last change. An oplog that reaches back to it
	// and lacks it is another one, or was restored from a backup.
	WitnessTime clusterTime `json:"witness_time,omitempty"`
	WitnessRef  uint64      `json:"witness_ref,omitempty"`
}

func parsePosition(text string) (position, error) {
	var p position
	if json.Unmarshal([]byte(text), &p) != nil || p.time() == 0 {
		return p, errors.New("the saved position is not a MongoDB position")
	}
	return p, nil
}

func (p position) String() string {
	text, _ := json.Marshal(p) // strings, bytes and integers cannot fail
	return string(text)
}

func (p position) time() clusterTime { return max(p.After, tokenTime(p.Token)) }

// end returns the end of the oplog, which a majority may not hold yet.
func (s *Source) end(ctx context.Context) (position, error) {
	st, err := s.status(ctx)
	if err != nil {
		return position{}, err
	}
	id, err := s.setID(ctx)
	return position{Set: st.Set, SetID: id, After: clusterTimeOf(st.Applied)}, err
}

func (s *Source) setID(ctx context.Context) (string, error) {
	var reply struct {
		Config struct {
			Settings struct {
				ID bson.ObjectID `bson:"replicaSetId"`
			}
		}
	}
	err := s.admin(ctx, "replSetGetConfig", &reply)
	if hasCode(err, codeUnauthorized) || hasCode(err, codeCommandNotFound) {
		return "", nil
	}
	return reply.Config.Settings.ID.Hex(), s.explain("read the replica set's id", err)
}

// Head returns the end of the oplog, once no election can undo it.
func (s *Source) Head(ctx context.Context) (string, error) {
	head, err := s.end(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err = s.readAfter(ctx, *head.After.timestamp(), func(ctx context.Context) error {
		_, err := s.lowest(ctx, collectionNamed(wildfire.BodyTable.Table(0)), bson.D{})
		return err
	})
	if err != nil {
		return "", s.explain("read what a majority of members holds", err)
	}
	return head.String(), nil
}

// Resume checks that the oplog goes on from a position. All members of a
// replica set share one oplog, so an election never counts as a move.
func (s *Source) Resume(ctx context.Context, saved string) (ingest.Resumption, error) {
	end, err := s.end(ctx)
	if err != nil {
		return ingest.Resumption{}, err
	}
	gap, err := s.findGap(ctx, saved, end)
	if err != nil {
		return ingest.Resumption{}, err
	}
	if gap == "" {
		proven, err := s.provesOplog(ctx, saved, end)
		return ingest.Resumption{Position: saved, Unproven: !proven}, err
	}
	if end.After, err = s.oplogStart(ctx, end.After); err != nil {
		return ingest.Resumption{}, err
	}
	return ingest.Resumption{Position: end.String(), Gap: gap}, nil
}

// provesOplog reports whether findGap had the set's id or the witness to go by.
func (s *Source) provesOplog(ctx context.Context, saved string, end position) (bool, error) {
	from, err := parsePosition(saved)
	switch {
	case from.SetID != "" && end.SetID != "":
		return true, nil
	case from.WitnessTime == 0:
		return false, err
	}
	return s.oplogHolds(ctx, position{After: from.WitnessTime})
}

// findGap says why the oplog that ends at end does not go on from saved, if it does not.
func (s *Source) findGap(ctx context.Context, saved string, end position) (string, error) {
	from, err := parsePosition(saved)
	if err != nil {
		return err.Error(), nil
	}
	since := from.time().second().Format(time.RFC3339)
	if from.Set != end.Set || from.SetID != "" && end.SetID != "" && from.SetID != end.SetID {
		return "another replica set now answers at the source URL, so the changes since " + since + " are unknown", nil
	}
	switch holds, err := s.oplogHolds(ctx, from); {
	case err != nil:
		return "", err
	case !holds:
		return "MongoDB's oplog no longer holds the position saved at " + since, nil
	}
	if missing, err := s.witnessMissing(ctx, from); err != nil || !missing {
		return "", s.explain("watch the database", err)
	}
	return "MongoDB's oplog lacks a change that was read from it by " + since + ", so the source was restored or replaced", nil
}

func (s *Source) witnessMissing(ctx context.Context, p position) (bool, error) {
	if p.WitnessTime == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	changeStream, err := s.watchKeys(ctx, position{After: p.WitnessTime}, smallPage)
	if hasCode(err, codeHistoryLost) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer closeSoon(ctx, changeStream)
	for {
		for changeStream.TryNext(ctx) {
			c, err := parseChange(changeStream.Current)
			if err != nil || c.time > p.WitnessTime {
				return true, err
			}
			if collectionNamed(string(c.collection)).rowRef(c.id) == p.WitnessRef {
				return false, nil
			}
		}
		// A new primary may take a moment to learn what a majority holds.
		if changeStream.Err() != nil || changeStream.ID() == 0 || tokenTime(changeStream.ResumeToken()) > p.WitnessTime {
			return true, changeStream.Err()
		}
	}
}

// oplogHolds asks whether a change stream can start, which needs no access to the
// oplog itself. The server refuses at once or else scans for a first change, so
// a slow answer is a yes. If that is ever wrong, Follow is refused in turn.
func (s *Source) oplogHolds(ctx context.Context, from position) (bool, error) {
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	changeStream, err := s.watchKeys(brief, from, 1)
	switch {
	case err == nil:
		closeSoon(ctx, changeStream)
		return true, nil
	case hasCode(err, codeHistoryLost), hasCode(err, codeStreamFatal):
		return false, nil
	case mongo.IsTimeout(err):
		_, err = s.status(ctx)
		return true, err
	}
	return false, s.explain("watch the database", err)
}

// wholeOplog is the start of an oplog that has dropped nothing yet.
const wholeOplog clusterTime = 1 << 32

// oplogStart finds the oplog's first entry by bisection.
func (s *Source) oplogStart(ctx context.Context, end clusterTime) (clusterTime, error) {
	holds, err := s.oplogHolds(ctx, position{After: wholeOplog})
	if holds || err != nil {
		return wholeOplog, err
	}
	for gone := wholeOplog; end-gone > 1; {
		middle := gone + (end-gone)/2
		if holds, err = s.oplogHolds(ctx, position{After: middle}); err != nil {
			return 0, err
		}
		if holds {
			end = middle
		} else {
			gone = middle
		}
	}
	return end, nil
}

// LogRetention returns the oplog's window, or 0 while it has dropped nothing.
func (s *Source) LogRetention(ctx context.Context) (time.Duration, error) {
	st, err := s.status(ctx)
	if err != nil {
		return 0, err
	}
	start, err := s.oplogStart(ctx, clusterTimeOf(st.Applied))
	if err != nil || start == wholeOplog {
		return 0, err
	}
	return max(st.Clock.Sub(start.second()), time.Second), nil
}

// checkedPosition parses a position, and halts unless the oplog goes on from it.
func (s *Source) checkedPosition(ctx context.Context, saved string) (position, error) {
	end, err := s.end(ctx)
	if err != nil {
		return position{}, err
	}
	switch gap, err := s.findGap(ctx, saved, end); {
	case err != nil:
		return position{}, fmt.Errorf("check the saved position: %w", err)
	case gap != "":
		return position{}, &fault.Halt{Code: fault.SourceGap, Cause: gap, Remedy: fault.RepairCommand}
	}
	return parsePosition(saved)
}
