package backup

import (
	"context"
	"errors"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/serverurl"
)

// ClickHouse's error codes.
const (
	badArguments   = 36
	accessDenied   = 497
	backupExists   = 598
	backupNotFound = 599
)

// Location is where ClickHouse, not this process, keeps a backup.
type Location struct {
	// Disk is one from the server's configuration. With neither that nor a Bucket, Folder is in the server's file system.
	Disk, Folder string
	Bucket       *serverurl.Bucket
	// Base, if set, is the folder of a full backup in the same place. This one then holds only what that lacks.
	Base string
}

func (l Location) String() string {
	switch {
	case l.Bucket != nil:
		return l.Bucket.Endpoint + l.Folder
	case l.Disk != "":
		return "disk://" + l.Disk + "/" + l.Folder
	}
	return l.Folder
}

// clause words a name inside the location, and then the settings of its statement.
func (l Location) clause(name string, settings []string) (text string, args []any) {
	switch {
	case l.Bucket != nil:
		text, args = "S3(?, ?, ?)", []any{l.String() + "/" + name, l.Bucket.Key, l.Bucket.Secret}
		// By default ClickHouse would go on trying for hours.
		settings = append(settings, "backup_restore_s3_retry_attempts = 10")
	case l.Disk != "":
		text, args = "Disk(?, ?)", []any{l.Disk, l.Folder + "/" + name}
	default:
		text, args = "File(?)", []any{l.Folder + "/" + name}
	}
	// A restore names the base too, so that the backups can be moved. Keys given for the base would be stored in the backup.
	switch {
	case l.Base == "":
	case l.Bucket != nil:
		settings = append(settings, "base_backup = S3(?)", "use_same_s3_credentials_for_base_backup = 1")
		args = append(args, l.Bucket.Endpoint+l.Base+"/"+name)
	case l.Disk != "":
		settings = append(settings, "base_backup = Disk(?, ?)")
		args = append(args, l.Disk, l.Base+"/"+name)
	default:
		settings = append(settings, "base_backup = File(?)")
		args = append(args, l.Base+"/"+name)
	}
	if len(settings) > 0 {
		text += " SETTINGS " + strings.Join(settings, ", ")
	}
	return text, args
}

// run completes a BACKUP or RESTORE that ends with $at, which stands for a name inside the location.
func (l Location) run(ctx context.Context, conn *clickhouse.Client, statement, name string, settings ...string) error {
	at, args := l.clause(name, settings)
	err := conn.Exec(ctx, strings.TrimSuffix(statement, "$at")+at, args...)
	exception, refused := errors.AsType[*clickhouse.Exception](err)
	if !refused {
		return err
	}
	if l.Bucket != nil {
		exception.Message = l.Bucket.Redact(exception.Message)
	}
	switch exception.Code {
	case backupExists:
		return fault.Haltf("name a new place", "%s holds a backup already, or part of one", l)
	case backupNotFound:
		return fault.Haltf("check that the backup ended well, and that ClickHouse can read all of it there", "%s is no whole backup, since it lacks %s", l, name)
	case badArguments:
		return fault.Haltf("name a place that backups.allowed_path or backups.allowed_disk allows in the server's configuration", "%s", exception.Message)
	case accessDenied:
		return fault.ClickHouseSetup.Haltf("give the account the grants that docs/backup.md lists", "%s", exception.Message)
	}
	return exception
}
