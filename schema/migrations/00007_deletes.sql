-- Evident purges, and what the list of purges shows of them. A purge that goes
-- on adds rows with the same first_version. last_at is 0 until the sink has
-- looked up a verdict that was stored without these columns.
ALTER TABLE {{.Both "purges"}} ADD COLUMN IF NOT EXISTS first_at Int64, ADD COLUMN IF NOT EXISTS last_at Int64,
    ADD COLUMN IF NOT EXISTS oldest_mid Int64, ADD COLUMN IF NOT EXISTS newest_mid Int64, ADD COLUMN IF NOT EXISTS row_count UInt64;

-- Deliberate transactions that took an old row or several messages, among which purges
-- are suspected. subject tells owners and bodies apart, and is too short to name one.
-- It is 0 for a transaction that has several, which no feature of Wildfire makes.
CREATE TABLE IF NOT EXISTS {{.Whole "old_deletes"}} (
    several_messages Bool,
    at               Int64 CODEC(Delta, ZSTD(1)),
    first_version    UInt64 CODEC(Delta, ZSTD(1)),
    last_version     UInt64 CODEC(Delta, ZSTD(1)),
    oldest_mid       Int64 CODEC(Delta, ZSTD(1)),
    newest_mid       Int64 CODEC(Delta, ZSTD(1)),
    row_count        UInt64 CODEC(ZSTD(1)),
    subject          UInt16 CODEC(ZSTD(1))
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (several_messages, at, first_version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Timelines that have lost rows, and are yet to be looked at for a clear.
CREATE TABLE IF NOT EXISTS {{.Whole "clear_candidates"}} (
    id            UInt64 DEFAULT rand64(),
    user_id       String,
    super_group   String,
    first_at      Int64,
    last_at       Int64,
    first_version UInt64,
    last_version  UInt64,
    from_mongo    Bool
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Deletes that left their owner nothing of a conversation, or with conv 0, of their timeline.
CREATE TABLE IF NOT EXISTS {{.Whole "clears"}} (
    user_id    String,
    conv       UInt64,
    deleted_at Int64,
    version    UInt64,
    newest_mid Int64,
    partial    Bool
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
ORDER BY (user_id, conv, deleted_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Timeline rows that left the source with no delete of their own: those of a table
-- (of all, if empty) with a lower version, up to a mid. Expiry has one row a day, with emptied 0.
CREATE TABLE IF NOT EXISTS {{.Whole "departures"}} (
    table_name String,
    emptied    UInt64,
    day        Int64,
    version    UInt64,
    newest_mid Int64
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
ORDER BY (table_name, emptied, day)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- sweeps is read once more, by the sink, and then empties by its TTL.
DROP TABLE IF EXISTS {{.Both "floors"}};
