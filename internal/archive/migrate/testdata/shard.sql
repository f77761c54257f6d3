CREATE TABLE IF NOT EXISTS bodies_local (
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
) ENGINE = ReplacingMergeTree(version)
PARTITION BY if(conv = 0, 0, toYear(fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC')))
PRIMARY KEY (conv, mid)
ORDER BY (conv, mid, digest)
SETTINGS index_granularity = 256, min_compress_block_size = 16384, max_compress_block_size = 65536,
    min_bytes_for_wide_part = 1073741824, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS bodies AS bodies_local ENGINE = Distributed('main', currentDatabase(), 'bodies_local', intHash64(mid));
CREATE TABLE IF NOT EXISTS timelines_local (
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
) ENGINE = ReplacingMergeTree(version)
PRIMARY KEY (user_id, conv_type, conv_target, conv_line, mid)
ORDER BY (user_id, conv_type, conv_target, conv_line, mid, placeholder)
SETTINGS index_granularity = 1024, min_compress_block_size = 16384,
    min_bytes_for_wide_part = 67108864, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS timelines AS timelines_local ENGINE = Distributed('main', currentDatabase(), 'timelines_local', intHash64(mid));
CREATE TABLE IF NOT EXISTS unplaced_local (
    mid       Int64,
    user_id   String,
    version   UInt64,
    event     String,
    stored_at DateTime DEFAULT now(),
    settled   Bool DEFAULT false,
    rank      UInt8 MATERIALIZED settled
) ENGINE = ReplacingMergeTree(rank)
ORDER BY (version, mid, user_id, event)
TTL stored_at + INTERVAL 1 HOUR DELETE WHERE settled, stored_at + INTERVAL 30 DAY DELETE WHERE mid = 0
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS unplaced AS unplaced_local ENGINE = Distributed('main', currentDatabase(), 'unplaced_local', intHash64(mid));
CREATE TABLE IF NOT EXISTS sweeps_local (
    version   UInt64,
    at        Int64,
    event     String CODEC(ZSTD(1)),
    stored_at DateTime DEFAULT now()
) ENGINE = ReplacingMergeTree
ORDER BY version
TTL stored_at + INTERVAL 30 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS sweeps AS sweeps_local ENGINE = Distributed('main', currentDatabase(), 'sweeps_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS floors_local (
    at         Int64,
    table_name String,
    event      String CODEC(ZSTD(1)),
    stored_at  DateTime DEFAULT now()
) ENGINE = ReplacingMergeTree
ORDER BY (at, table_name)
TTL stored_at + INTERVAL 30 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS floors AS floors_local ENGINE = Distributed('main', currentDatabase(), 'floors_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS purges_local (
    first_version UInt64,
    last_version  UInt64
) ENGINE = ReplacingMergeTree
ORDER BY (first_version, last_version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS purges AS purges_local ENGINE = Distributed('main', currentDatabase(), 'purges_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS ledger_local (
    id       String,
    decision String
) ENGINE = ReplacingMergeTree
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS ledger AS ledger_local ENGINE = Distributed('main', currentDatabase(), 'ledger_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS archive_progress_local (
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
) ENGINE = ReplacingMergeTree(updated_at)
ORDER BY table_name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS archive_progress AS archive_progress_local ENGINE = Distributed('main', currentDatabase(), 'archive_progress_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS dead_letters_local (
    id        String,
    key       String,
    value     String CODEC(ZSTD(1)),
    error     String,
    stored_at DateTime64(6) DEFAULT now64(6)
) ENGINE = ReplacingMergeTree(stored_at)
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS dead_letters AS dead_letters_local ENGINE = Distributed('main', currentDatabase(), 'dead_letters_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS state_local (
    key        String,
    value      String,
    updated_at DateTime64(6) DEFAULT now64(6)
) ENGINE = ReplacingMergeTree(updated_at)
ORDER BY key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS state AS state_local ENGINE = Distributed('main', currentDatabase(), 'state_local', toUInt8(0));
CREATE TABLE IF NOT EXISTS changes_local (
    at    DateTime64(6) DEFAULT now64(6),
    convs Array(UInt64),
    lows  Array(Int64),
    highs Array(Int64)
) ENGINE = MergeTree
ORDER BY at
TTL toDateTime(at) + INTERVAL 1 HOUR
SETTINGS index_granularity = 16, fsync_after_insert = 0, fsync_part_directory = 0, min_rows_to_fsync_after_merge = 0,
    max_suspicious_broken_parts = 100000;
CREATE TABLE IF NOT EXISTS changes AS changes_local ENGINE = Distributed('main', currentDatabase(), 'changes_local', toUInt8(0));
CREATE OR REPLACE VIEW message_archive AS
SELECT toUInt64(id) AS mid, latest.1 AS sender_id, toUInt8(kind) AS conv_type,
    if(latest.2 = '', shown, latest.2) AS conv_target, toUInt32(line) AS conv_line,
    toUInt32(latest.3) AS content_type, base64Encode(payload) AS content_data, searchable_key, user_id, message_dt,
    toUInt8(abs(javaHashUTF16LE(convertCharset(user_id, 'utf-8', 'utf-16le')) % 128)) AS user_hash,
    toUInt64(toUnixTimestamp64Milli(message_dt)) AS _version
FROM (
    SELECT t.user_id AS user_id, t.conv_type AS kind, t.conv_target AS shown, t.conv_line AS line, t.mid AS id, t.dt AS message_dt,
        argMax((b.sender, b.conv_target, b.content_type), b.rank) AS latest,
        argMax(b.data, b.rank) AS payload, argMax(b.searchable_key, b.rank) AS searchable_key
    FROM (
        SELECT mid, toDateTime64(intDiv(mid, 2097152) / 1000 + 1514736000.0005, 3) AS dt,
            sender, conv_target, content_type, data, searchable_key, (content_type IN (80, 81), version, digest) AS rank
        FROM bodies WHERE digest != 0
    ) AS b
    INNER JOIN (
        SELECT mid, toDateTime64(intDiv(mid, 2097152) / 1000 + 1514736000.0005, 3) AS dt,
            user_id, conv_type, conv_target, conv_line
        FROM timelines WHERE user_id != ''
    ) AS t ON b.mid = t.mid AND b.dt = t.dt
    GROUP BY user_id, kind, shown, line, id, message_dt
);
CREATE OR REPLACE VIEW group_message_archive AS
SELECT toUInt64(id) AS mid, latest.1 AS sender_id, gid, toUInt32(line) AS conv_line,
    toUInt32(latest.2) AS content_type, base64Encode(payload) AS content_data, searchable_key, message_dt,
    toUInt8(abs(javaHashUTF16LE(convertCharset(gid, 'utf-8', 'utf-16le')) % 128)) AS group_hash,
    toUInt64(toUnixTimestamp64Milli(message_dt)) AS _version
FROM (
    SELECT t.conv_target AS gid, t.conv_line AS line, t.mid AS id, t.dt AS message_dt,
        argMax((b.sender, b.content_type), b.rank) AS latest,
        argMax(b.data, b.rank) AS payload, argMax(b.searchable_key, b.rank) AS searchable_key
    FROM (
        SELECT mid, toDateTime64(intDiv(mid, 2097152) / 1000 + 1514736000.0005, 3) AS dt,
            sender, content_type, data, searchable_key, (content_type IN (80, 81), version, digest) AS rank
        FROM bodies WHERE digest != 0
    ) AS b
    INNER JOIN (
        SELECT mid, toDateTime64(intDiv(mid, 2097152) / 1000 + 1514736000.0005, 3) AS dt, conv_target, conv_line
        FROM timelines WHERE user_id = '' AND conv_type = 1
    ) AS t ON b.mid = t.mid AND b.dt = t.dt
    GROUP BY gid, line, id, message_dt
);
CREATE TABLE IF NOT EXISTS audit_log_local (
    id     String DEFAULT lower(hex(randomString(8))),
    at     DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    actor  String CODEC(ZSTD(1)),
    origin String CODEC(ZSTD(1)),
    action String CODEC(ZSTD(1)),
    detail String CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree
ORDER BY (at, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS audit_log AS audit_log_local ENGINE = Distributed('main', currentDatabase(), 'audit_log_local', toUInt8(0));
ALTER TABLE bodies_local ADD INDEX IF NOT EXISTS by_pair folded_key TYPE text(tokenizer = ngrams(2), posting_list_codec = 'bitpacking');
ALTER TABLE bodies_local ADD INDEX IF NOT EXISTS by_character folded_key TYPE ngrambf_v1(1, 4096, 5, 0) GRANULARITY 16;
ALTER TABLE bodies_local ADD COLUMN IF NOT EXISTS stored_at DateTime DEFAULT now() CODEC(Delta, LZ4);
ALTER TABLE bodies ADD COLUMN IF NOT EXISTS stored_at DateTime DEFAULT now() CODEC(Delta, LZ4);
ALTER TABLE bodies_local ADD INDEX IF NOT EXISTS by_arrival stored_at TYPE minmax GRANULARITY 8;
CREATE TABLE IF NOT EXISTS watch_flags_local (
    mid  Int64 CODEC(Delta, ZSTD(1)),
    conv UInt64 CODEC(ZSTD(1)),
    word String CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree
ORDER BY (mid, conv, word)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS watch_flags AS watch_flags_local ENGINE = Distributed('main', currentDatabase(), 'watch_flags_local', intHash64(mid));
CREATE TABLE IF NOT EXISTS removal_notes_local (
    mid       Int64 CODEC(Delta, ZSTD(1)),
    conv_name String CODEC(ZSTD(1)),
    erased_at Int64 CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree
ORDER BY (mid, conv_name, erased_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
CREATE TABLE IF NOT EXISTS removal_notes AS removal_notes_local ENGINE = Distributed('main', currentDatabase(), 'removal_notes_local', intHash64(mid));
