-- This table takes the place of bodies; internal/archive/migrate/upgrade.go moves the rows.
--
-- One row for each distinct content of a message, one for each edit or recall that
-- the log showed, and one for its latest delete.
-- The content itself is in the key, so no two can pass for one and no hash is
-- stored. A merge compares it only between rows of one message. digest merely
-- orders rows of one version in the views, which leave out those where it is 0.
--
-- folded_key is all the text that a body is found by: see internal/archive/search.go.
--
-- conv is 0, in a partition of its own, while the conversation is unknown.
-- A part keeps all its columns in one file, which makes a page cheaper and a scan
-- dearer, until it holds a gigabyte.
CREATE TABLE IF NOT EXISTS {{.Sharded "new_bodies" "intHash64(mid)"}} (
    conv           UInt64 CODEC(LZ4),
    mid            Int64 CODEC(Delta, LZ4),
    version        UInt64 CODEC(Delta, LZ4),
    deleted_at     Int64 CODEC(LZ4),
    edited_at      Int64 CODEC(LZ4),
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
    stored_at      DateTime DEFAULT now() CODEC(Delta, LZ4),
    sent_at        DateTime64(3, 'UTC') ALIAS fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC'),
    filtered       Bool ALIAS startsWith(data, '\xFA\x7F\x08filtered'),
    digest         UInt64 ALIAS if(deleted_at = 0 AND NOT filtered, bitOr(xxHash64(data), 1), 0),
    INDEX by_mid mid TYPE minmax GRANULARITY 1,
    INDEX by_pair folded_key TYPE text(tokenizer = ngrams(2), posting_list_codec = 'bitpacking'),
    INDEX by_character folded_key TYPE ngrambf_v1(1, 4096, 5, 0) GRANULARITY 16,
    INDEX by_arrival stored_at TYPE minmax GRANULARITY 8
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
PARTITION BY if(conv = 0, 0, toYear(fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC')))
PRIMARY KEY (conv, mid)
ORDER BY (conv, mid, deleted_at = 0, data, edited_at)
SETTINGS index_granularity = 256, min_compress_block_size = 16384, max_compress_block_size = 65536,
    min_bytes_for_wide_part = 1073741824, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1;
