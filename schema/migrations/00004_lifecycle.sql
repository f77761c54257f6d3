-- A timeline row does not know its sender, and some events do not know their
-- conversation. These notes let them follow a removed message.
CREATE TABLE IF NOT EXISTS {{.Sharded "removal_notes" "intHash64(mid)"}} (
    mid       Int64 CODEC(Delta, ZSTD(1)),
    conv_name String CODEC(ZSTD(1)),
    erased_at Int64 CODEC(ZSTD(1))
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (mid, conv_name, erased_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
