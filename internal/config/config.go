// Package config reads the settings: from a YAML file, then WFARCHIVE_*
// variables, then flags.
package config

import (
	"errors"
	"regexp"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
)

// Config holds every setting. docs/configuration.md explains them.
type Config struct {
	File string

	SourceURL     string
	DirectoryURL  string
	StreamURL     string
	ClickHouseURL string
	RedisURL      string
	DataDir       string
	DiskReserveGB float64
	SealKey       string

	Listen      string
	TLSCert     string
	TLSKey      string
	CORSOrigins []string
	AdminToken  string
	IMAdminURL  string
	IMSecret    string
	Chatrooms   bool
	UserRate    float64

	SourceKeeps     Period
	Backfill        bool
	BackfillSince   Date
	BackfillRate    uint
	BackfillWindow  Window
	BackfillWorkers uint

	PurgeURL      string
	PurgeWindow   Window
	PurgeReplicas []string

	AdminTokens   []string
	WatchWords    string
	WatchWebhook  string
	ColdURL       string
	ColdAfterDays uint

	MediaFrom []string
	MediaURL  string
	MediaRate float64
	PublicURL string

	BackupURL  string
	BackupDays uint

	LogLevel Level

	flags *pflag.FlagSet
}

// New returns the defaults. Each setting is declared once, as a flag; its file
// key and its variable are the same name in other spellings.
func New() *Config {
	c := &Config{LogLevel: Level{zerolog.InfoLevel}, flags: pflag.NewFlagSet("settings", pflag.ContinueOnError)}
	f := c.flags
	f.SortFlags = false
	f.StringVarP(&c.File, fileSetting, "c", "", "YAML `file` of settings")
	f.StringVar(&c.SourceURL, "source-url", "", "Wildfire's database: mysql://user:password@host:3306/wfchat or mongodb://host/wfchat")
	f.StringVar(&c.DirectoryURL, "directory-url", "", "the MySQL database with Wildfire's users and groups, if that is not the source")
	f.StringVar(&c.StreamURL, "stream-url", "", "kafka://host:9092/topic or file:///folder; with none, run writes straight to ClickHouse")
	f.StringVar(&c.ClickHouseURL, "clickhouse-url", "", "clickhouse://user:password@host:9000/database; with none, run starts the embedded engine")
	f.StringVar(&c.RedisURL, "redis-url", "", "redis://host:6379/0, a cache that query nodes share")
	f.StringVar(&c.DataDir, "data-dir", "", "`folder` of the embedded engine (default: the user's data directory)")
	f.StringVar(&c.SealKey, "seal-key", "", "the `secret` that seals the archive and signs exports (default: one that run keeps in the data folder)")
	f.Float64Var(&c.DiskReserveGB, "disk-reserve-gb", 0, "free `gigabytes` on ClickHouse's disk at which archiving stops (default: enough to rewrite the largest part)")
	f.StringVar(&c.Listen, "listen", "127.0.0.1:8088", "`host:port` of the API, health probes and metrics")
	f.StringVar(&c.TLSCert, "tls-cert", "", "PEM certificate `file`, to serve HTTPS")
	f.StringVar(&c.TLSKey, "tls-key", "", "PEM key `file`, to serve HTTPS")
	f.StringSliceVar(&c.CORSOrigins, "cors-origins", nil, "web `origins` that may call the API")
	f.StringVar(&c.AdminToken, "admin-token", "", "bearer `token` for /api/admin")
	f.StringSliceVar(&c.AdminTokens, "admin-tokens", nil, "named `tokens`, each name:operator:token or name:auditor:token")
	f.StringVar(&c.IMAdminURL, "im-admin-url", "", "the IM server's admin API, such as http://host:18080")
	f.StringVar(&c.IMSecret, "im-secret", "", "the IM server's http.admin.secret_key")
	f.BoolVar(&c.Chatrooms, "chatrooms", false, "let every user read every chatroom's history")
	f.Float64Var(&c.UserRate, "user-rate", 200, "`requests` a second that one user may send to one node; negative for no limit")
	f.Var(&c.SourceKeeps, "source-keeps", "how long the source keeps messages, as 180d: deletes of older rows are a purge; with purge_url, they are purged every day")
	f.StringVar(&c.PurgeURL, "purge-url", "", "the source, under an account that may delete; with none, wfarchive only reads it")
	f.Var(&c.PurgeWindow, "purge-window", "purge only in these local `hours`, such as 22:00-06:00")
	f.StringSliceVar(&c.PurgeReplicas, "purge-replicas", nil, "MySQL replicas, each `host:port`, whose lag paces a purge")
	f.BoolVar(&c.Backfill, "backfill", true, "copy existing history at the first start")
	f.Var(&c.BackfillSince, "backfill-since", "copy only messages sent since this `date`")
	f.UintVar(&c.BackfillRate, "backfill-rate", 0, "copy at most this many `rows` a second")
	f.Var(&c.BackfillWindow, "backfill-window", "copy only in these local `hours`, such as 22:00-06:00")
	f.UintVar(&c.BackfillWorkers, "backfill-workers", 2, "`chunks` that backfill and verify read at once")
	f.StringVar(&c.WatchWords, "watch-words", "", "`file` of words, one a line, that flag a message for review")
	f.StringVar(&c.WatchWebhook, "watch-webhook", "", "HTTP `address` that hears of each flagged message, without its text")
	f.StringVar(&c.ColdURL, "cold-url", "", "where old messages move: s3://key:secret@host/bucket/prefix, or with a ClickHouse server, policy://NAME")
	f.UintVar(&c.ColdAfterDays, "cold-after-days", 365, "age in `days` at which messages move to cold storage")
	f.StringSliceVar(&c.MediaFrom, "media-from", nil, "URL `prefixes` from which the messages' files are copied, such as http://im.example.com/fs/")
	f.StringVar(&c.MediaURL, "media-url", "", "where those files are kept: file:///folder or s3://key:secret@host/bucket/prefix (default: in the data folder)")
	f.Float64Var(&c.MediaRate, "media-rate", 50, "fetch at most this many `megabytes` of files a second; 0 for no limit")
	f.StringVar(&c.PublicURL, "public-url", "", "the archive's address as the apps reach it, to which their files then point")
	f.StringVar(&c.BackupURL, "backup-url", "", "where daily backups go: file:///folder or s3://key:secret@host/bucket/prefix")
	f.UintVar(&c.BackupDays, "backup-days", 14, "how many `days` the backups reach back")
	f.Var(&c.LogLevel, "log-level", "debug, info, warn or error")
	return c
}

// Flags returns the settings as command-line flags.
func (c *Config) Flags() *pflag.FlagSet { return c.flags }

// maxWorkers keeps the chunks in memory under a gigabyte.
const maxWorkers = 32

const maxBackupDays = 3650

// maxReserveGB catches a reserve that was given in bytes.
const maxReserveGB = 1e6

var siteURL = regexp.MustCompile(`^(?i:https?)://[^/?#@\s]+(/[^?#\s]*)?$`)

func (c *Config) validate() error {
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("tls_cert and tls_key go together: set both or neither")
	case (c.IMAdminURL == "") != (c.IMSecret == ""):
		return errors.New("im_admin_url and im_secret go together: set both or neither")
	case c.WatchWebhook != "" && c.WatchWords == "":
		return errors.New("watch_webhook needs watch_words: set that too")
	case c.BackfillWorkers < 1 || c.BackfillWorkers > maxWorkers:
		return errors.New("backfill_workers must be from 1 to 32")
	case !(c.DiskReserveGB >= 0 && c.DiskReserveGB <= maxReserveGB):
		return errors.New("disk_reserve_gb must be a number of gigabytes, from 0 to 1000000")
	case !(c.MediaRate >= 0):
		return errors.New("media_rate must be a number of megabytes a second, or 0 for no limit")
	case c.PublicURL != "" && !siteURL.MatchString(c.PublicURL):
		return errors.New("public_url must be an address such as https://archive.example.com, with no password or query")
	case c.BackupDays < 1 || c.BackupDays > maxBackupDays:
		return errors.New("backup_days must be from 1 to 3650")
	case c.BackfillSince.After(time.Now()):
		return errors.New("backfill_since is in the future: set backfill to false to copy nothing")
	}
	return nil
}
