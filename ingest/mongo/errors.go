package mongo

import (
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"wfarchive/internal/fault"
)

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
		return fault.SourceSetup.Haltf("put a user in the source URL, and run in mongosh, in that user's database: "+s.grantCommand(),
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

func (s *Source) grantCommand() string {
	return fmt.Sprintf(`db.grantRolesToUser("USER", [{role: "read", db: %q}])`, s.db.Name())
}
