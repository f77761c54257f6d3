package fault

// Code names a kind of trouble. Alerts and scripts depend on it, so it never
// changes. Each has a row in docs/monitoring.md.
type Code string

// Troubles that the monitor finds.
const (
	ServerDown         Code = "server_down"
	StageRetrying      Code = "stage_retrying"
	StageStopped       Code = "stage_stopped"
	NoSink             Code = "no_sink"
	Lagging            Code = "lagging"
	LogHeadroom        Code = "log_headroom"
	DiskLow            Code = "disk_low"
	DiskFull           Code = "disk_full"
	DamagedParts       Code = "damaged_parts"
	DeadLetters        Code = "dead_letters"
	VerifyDifferences  Code = "verify_differences"
	SuspectedPurge     Code = "suspected_purge"
	DecisionsNotCopied Code = "decisions_not_copied"
	ImportMissing      Code = "import_missing"
	FilesWaiting       Code = "files_waiting"
	FilesRefused       Code = "files_refused"
	SealsDiffer        Code = "seals_differ"
	SealKey            Code = "seal_key"
	BackupOverdue      Code = "backup_overdue"
	BackupLacksFiles   Code = "backup_lacks_files"
	JobFailing         Code = "job_failing"
	CheckFailed        Code = "check_failed"
)

// Halts.
const (
	SourceSetup       Code = "source_setup"
	SourceGap         Code = "source_gap"
	OtherSite         Code = "other_site"
	UnreadableWrite   Code = "unreadable_write"
	StreamSetup       Code = "stream_setup"
	StreamGap         Code = "stream_gap"
	RecordTooLarge    Code = "record_too_large"
	RelayFileMissing  Code = "relay_file_missing"
	RelayConflict     Code = "relay_conflict"
	ClickHouseSetup   Code = "clickhouse_setup"
	BackupPlace       Code = "backup_place"
	RestoreUnfinished Code = "restore_unfinished"
	FilesStore        Code = "files_store"
	DamagedState      Code = "damaged_state"
	UpgradeNeeded     Code = "upgrade_needed"
	// Halted is the code of a halt that names no other.
	Halted Code = "halted"
)
