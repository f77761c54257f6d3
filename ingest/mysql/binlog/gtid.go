package binlog

import (
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
)

// GTIDs is the set of transactions that have been read.
type GTIDs struct {
	set gomysql.GTIDSet
	// Whether the latest transaction had a GTID.
	inUse bool
	// MySQL's consecutive numbers gather here, because adding each to the set allocates.
	origin      uuid.UUID
	first, last uint64
}

func flavor(mariaDB bool) string {
	if mariaDB {
		return gomysql.MariaDBFlavor
	}
	return gomysql.MySQLFlavor
}

// ParseGTIDs parses what Text returned.
func ParseGTIDs(mariaDB bool, text *string) (*GTIDs, error) {
	g := &GTIDs{inUse: text != nil}
	if text == nil {
		text = new("")
	}
	var err error
	if g.set, err = gomysql.ParseGTIDSet(flavor(mariaDB), *text); err != nil {
		return nil, fmt.Errorf("parse the GTID set: %w", err)
	}
	return g, nil
}

// Contains reports whether every transaction of another parsed set is in this one.
func (g *GTIDs) Contains(other *GTIDs) bool { return g.set.Contain(other.set) }

// Text is nil while the server writes no GTIDs.
func (g *GTIDs) Text() *string {
	if !g.inUse {
		return nil
	}
	g.closeRun()
	return new(g.set.String())
}

func (g *GTIDs) closeRun() {
	if g.first != 0 {
		_ = g.set.Update(fmt.Sprintf("%s:%d-%d", g.origin, g.first, g.last)) // well-formed by construction
		g.first = 0
	}
}

// Opening is what a transaction's first event says.
type Opening struct {
	// The commit time, or on servers that do not log it, the second in which the last statement began.
	Millis int64
	// MariaDB opens a transaction here, where MySQL logs BEGIN or XA START.
	Begins, XA bool
}

// Add takes in the event that opens a transaction.
func (g *GTIDs) Add(e *Event) (Opening, error) {
	const (
		mariaStandalone, mariaPreparedXA = 1, 64
		logicalClockSize, commitTimeSize = 17, 7
		commitTimeBits                   = 55
	)
	opened := Opening{Millis: int64(e.Seconds) * 1000}
	g.inUse = e.Kind != replication.ANONYMOUS_GTID_EVENT
	c := cursor{rest: e.Body}
	switch set := g.set.(type) {
	case *gomysql.MariadbGTIDSet:
		sequence, domain, flags := c.uint(8), uint32(c.uint(4)), c.uint(1)
		if c.short {
			return opened, ErrDamaged
		}
		setMariaGTID(set, gomysql.MariadbGTID{DomainID: domain, ServerID: e.serverID, SequenceNumber: sequence})
		opened.Begins, opened.XA = flags&mariaStandalone == 0, flags&mariaPreparedXA != 0
	case *gomysql.MysqlGTIDSet:
		if e.Kind == replication.GTID_TAGGED_LOG_EVENT {
			var tagged replication.GtidTaggedLogEvent
			if tagged.Decode(e.Body) != nil {
				return opened, ErrDamaged
			}
			set.AddGTIDWithTag(uuid.UUID(tagged.SID), tagged.Tag, tagged.GNO)
			return Opening{Millis: int64(tagged.ImmediateCommitTimestamp / 1000)}, nil
		}
		_, origin, sequence := c.take(1), c.take(16), c.uint(8)
		if c.short {
			return opened, ErrDamaged
		}
		if g.inUse {
			if g.first == 0 || sequence != g.last+1 || uuid.UUID(origin) != g.origin {
				g.closeRun()
				g.origin, g.first = uuid.UUID(origin), sequence
			}
			g.last = sequence
		}
		c.take(logicalClockSize)
		if micros := c.uint(commitTimeSize) & (1<<commitTimeBits - 1); micros != 0 {
			opened.Millis = int64(micros / 1000)
		}
	}
	return opened, nil
}

func setMariaGTID(set *gomysql.MariadbGTIDSet, gtid gomysql.MariadbGTID) {
	if set.Sets[gtid.DomainID] == nil {
		set.Sets[gtid.DomainID] = new(gomysql.MariadbGTID)
	}
	*set.Sets[gtid.DomainID] = gtid
}

// AddEarlierFiles takes in the event with which a file sums up those before it.
func (g *GTIDs) AddEarlierFiles(e *Event) error {
	if set, ok := g.set.(*gomysql.MariadbGTIDSet); ok && e.Kind == replication.MARIADB_GTID_LIST_EVENT {
		const countBits = 28
		c := cursor{rest: e.Body}
		// Each domain's latest GTID comes last.
		for range c.uint(4) & (1<<countBits - 1) {
			gtid := gomysql.MariadbGTID{DomainID: uint32(c.uint(4)), ServerID: uint32(c.uint(4)), SequenceNumber: c.uint(8)}
			if c.short {
				return ErrDamaged
			}
			setMariaGTID(set, gtid)
		}
	} else if e.Kind == replication.PREVIOUS_GTIDS_EVENT {
		earlier, err := gomysql.DecodeMysqlGTIDSet(e.Body)
		if err != nil {
			return ErrDamaged
		}
		return g.set.Update(earlier.String())
	}
	return nil
}
