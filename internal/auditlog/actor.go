package auditlog

import (
	"cmp"
	"os"
	"strconv"
)

// SystemActor is whom the log holds to account for a command. A container's user often has no name.
func SystemActor() string { return cmp.Or(SystemUser(), "uid "+strconv.Itoa(os.Getuid())) }
