-- What has become of each file that a message names. url_key is a hash of the URL, and sha256
-- names the file in media_url once it is kept. due is the Unix second of the next try, or 0.
-- A file that is only found has version 0, so finding it again undoes nothing.
CREATE TABLE IF NOT EXISTS {{.Sharded "message_files" "intHash64(mid)"}} (
    mid        Int64 CODEC(Delta, ZSTD(1)),
    url_key    UInt64 CODEC(NONE),
    url        String CODEC(ZSTD(1)),
    name       String CODEC(ZSTD(1)),
    is_list    Bool CODEC(ZSTD(1)),
    in_list    Bool CODEC(ZSTD(1)),
    state      String CODEC(ZSTD(1)),
    sha256     FixedString(32) CODEC(LZ4),
    bytes      Int64 CODEC(T64, ZSTD(1)),
    media_type String CODEC(ZSTD(1)),
    reason     String CODEC(ZSTD(1)),
    tries      UInt32 CODEC(ZSTD(1)),
    due        Int64 CODEC(ZSTD(1)),
    version    Int64 CODEC(Delta, ZSTD(1)),
    stored_at  DateTime DEFAULT now() CODEC(Delta, ZSTD(1))
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
ORDER BY (mid, url_key)
SETTINGS index_granularity = 1024, auto_statistics_types = '', fsync_after_insert = 1, fsync_part_directory = 1;
