-- One row for each distinct content of a message, and one (digest 0) for its
-- latest delete. conv is 0, in a partition of its own, while the conversation is unknown.
-- A part keeps all its columns in one file, which makes a page cheaper and a scan
-- dearer, until it holds a gigabyte.
CREATE TABLE IF NOT EXISTS {{.Sharded "bodies" "intHash64(mid)"}} (
    conv           UInt64 CODEC(LZ4),
    mid            Int64 CODEC(Delta, LZ4),
    digest         UInt64 CODEC(NONE),
    version        UInt64 CODEC(Delta, LZ4),
    deleted_at     Int64 CODEC(LZ4),
    conv_type      Int32 CODEC(LZ4),
    conv_target    String CODEC(LZ4),
    conv_line      Int32 CODEC(LZ4),
    sender         String CODEC(LZ4),
    recipient      String CODEC(LZ4),
    content_type   Int32 CODEC(LZ4),
    expire_seconds Int32 CODEC(LZ4),
    data           String CODEC(ZSTD(1)),
    searchable_key String CODEC(ZSTD(1)),
    folded_key     String CODEC(ZSTD(1)),
    sent_at        DateTime64(3, 'UTC') ALIAS fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC'),
    INDEX by_mid mid TYPE minmax GRANULARITY 1
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
PARTITION BY if(conv = 0, 0, toYear(fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC')))
PRIMARY KEY (conv, mid)
ORDER BY (conv, mid, digest)
SETTINGS index_granularity = 256, min_compress_block_size = 16384, max_compress_block_size = 65536,
    min_bytes_for_wide_part = 1073741824, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1;

-- Who was given which message, in the conversation as they see it. A super
-- group's rows have an empty user_id. (conv, mid) finds the body.
CREATE TABLE IF NOT EXISTS {{.Sharded "timelines" "intHash64(mid)"}} (
    user_id     String CODEC(LZ4),
    conv_type   Int32 CODEC(LZ4),
    conv_target String CODEC(LZ4),
    conv_line   Int32 CODEC(LZ4),
    mid         Int64 CODEC(Delta, T64('bit'), LZ4),
    placeholder Bool CODEC(LZ4),
    version     UInt64 CODEC(Delta, T64('bit'), LZ4),
    deleted_at  Int64 CODEC(LZ4),
    conv        UInt64 CODEC(LZ4),
    directed    Bool CODEC(LZ4),
    row_ref     UInt64 CODEC(LZ4),
    INDEX by_mid mid TYPE minmax GRANULARITY 64,
    INDEX by_row_ref row_ref TYPE bloom_filter(0.005) GRANULARITY 64
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
PRIMARY KEY (user_id, conv_type, conv_target, conv_line, mid)
ORDER BY (user_id, conv_type, conv_target, conv_line, mid, placeholder)
SETTINGS index_granularity = 1024, min_compress_block_size = 16384,
    min_bytes_for_wide_part = 67108864, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1;

-- Timeline rows that wait for their body to name the conversation, and deletes
-- (mid 0) that wait for the row they name. event is a Delivery.
CREATE TABLE IF NOT EXISTS {{.Sharded "unplaced" "intHash64(mid)"}} (
    mid       Int64,
    user_id   String,
    version   UInt64,
    event     String,
    stored_at DateTime DEFAULT now(),
    settled   Bool DEFAULT false,
    rank      UInt8 MATERIALIZED settled
) ENGINE = {{.Engine "ReplacingMergeTree" "rank"}}
ORDER BY (version, mid, user_id, event)
TTL stored_at + INTERVAL 1 HOUR DELETE WHERE settled, stored_at + INTERVAL 30 DAY DELETE WHERE mid = 0
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The evidence that tells purges from deliberate deletes. event is a Sweep or a Floor.
CREATE TABLE IF NOT EXISTS {{.Whole "sweeps"}} (
    version   UInt64,
    at        Int64,
    event     String CODEC(ZSTD(1)),
    stored_at DateTime DEFAULT now()
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY version
TTL stored_at + INTERVAL 30 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS {{.Whole "floors"}} (
    at         Int64,
    table_name String,
    event      String CODEC(ZSTD(1)),
    stored_at  DateTime DEFAULT now()
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (at, table_name)
TTL stored_at + INTERVAL 30 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The verdicts: deletes with these versions hide nothing.
CREATE TABLE IF NOT EXISTS {{.Whole "purges"}} (
    first_version UInt64,
    last_version  UInt64
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (first_version, last_version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The operators' decisions, each a Decision as JSON.
CREATE TABLE IF NOT EXISTS {{.Whole "ledger"}} (
    id       String,
    decision String
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The sink's position, one row for each partition of its stream.
CREATE TABLE IF NOT EXISTS {{.Whole "archive_progress"}} (
    table_name   String,
    last_mid     UInt64,
    updated_at   DateTime64(6) DEFAULT now64(6),
    stream_id    String,
    partition    Int32,
    next_offset  Int64,
    leader_epoch Int32,
    version      UInt64,
    read_through Int64,
    copy_left    Float64,
    position     String
) ENGINE = {{.Engine "ReplacingMergeTree" "updated_at"}}
ORDER BY table_name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS {{.Whole "dead_letters"}} (
    id        String,
    key       String,
    value     String CODEC(ZSTD(1)),
    error     String,
    stored_at DateTime64(6) DEFAULT now64(6)
) ENGINE = {{.Engine "ReplacingMergeTree" "stored_at"}}
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Small named values, such as the checkpoint of an ingest with no stream.
CREATE TABLE IF NOT EXISTS {{.Whole "state"}} (
    key        String,
    value      String,
    updated_at DateTime64(6) DEFAULT now64(6)
) ENGINE = {{.Engine "ReplacingMergeTree" "updated_at"}}
ORDER BY key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Which mids of which conversations each write touched. Caches follow it, and
-- start afresh when ClickHouse does, so it need not survive a power cut.
CREATE TABLE IF NOT EXISTS {{.Whole "changes"}} (
    at    DateTime64(6) DEFAULT now64(6),
    convs Array(UInt64),
    lows  Array(Int64),
    highs Array(Int64)
) ENGINE = {{.Engine "MergeTree"}}
ORDER BY at
TTL toDateTime(at) + INTERVAL 1 HOUR
SETTINGS index_granularity = 16, fsync_after_insert = 0, fsync_part_directory = 0, min_rows_to_fsync_after_merge = 0,
    max_suspicious_broken_parts = 100000;
