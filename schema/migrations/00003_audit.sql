-- Who read or changed what, written before the act.
CREATE TABLE IF NOT EXISTS {{.Whole "audit_log"}} (
    id     String DEFAULT lower(hex(randomString(8))),
    at     DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    actor  String CODEC(ZSTD(1)),
    origin String CODEC(ZSTD(1)),
    action String CODEC(ZSTD(1)),
    detail String CODEC(ZSTD(1))
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (at, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- The auditors' search across conversations: every pair of characters, and for
-- a word of one character, a filter of the characters in each 4,096 messages.
ALTER TABLE {{.Local "bodies"}} ADD INDEX IF NOT EXISTS by_pair folded_key TYPE text(tokenizer = ngrams(2), posting_list_codec = 'bitpacking');
ALTER TABLE {{.Local "bodies"}} ADD INDEX IF NOT EXISTS by_character folded_key TYPE ngrambf_v1(1, 4096, 5, 0) GRANULARITY 16;

-- The watcher follows arrival, since neither mids nor versions arrive in order.
ALTER TABLE {{.Both "bodies"}} ADD COLUMN IF NOT EXISTS stored_at DateTime DEFAULT now() CODEC(Delta, LZ4);
ALTER TABLE {{.Local "bodies"}} ADD INDEX IF NOT EXISTS by_arrival stored_at TYPE minmax GRANULARITY 8;

-- Messages that hold a watch word. The text stays in bodies alone.
CREATE TABLE IF NOT EXISTS {{.Sharded "watch_flags" "intHash64(mid)"}} (
    mid  Int64 CODEC(Delta, ZSTD(1)),
    conv UInt64 CODEC(ZSTD(1)),
    word String CODEC(ZSTD(1))
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (mid, conv, word)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
