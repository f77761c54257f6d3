-- Receipts (kind 1), blocks of leaves (2) and seals (3). internal/archive/receipt explains the
-- columns; a seal has its number in first_place. They share a table, so that one query or
-- backup sees a leaf in its receipt or in its block, and never in neither.
-- Parts stay small, since deleting sealed receipts rewrites those that hold any.
CREATE TABLE IF NOT EXISTS {{.Whole "seals"}} (
    kind        UInt8,
    signer      UInt64,
    table_name  String,
    first_place Int64,
    last_place  Int64,
    id          UInt64,
    act         UInt8,
    leaves      UInt32,
    number      UInt64,
    confirms    Array(UInt64),
    data        String CODEC(ZSTD(1)),
    stored_at   DateTime64(3) DEFAULT now64(3)
) ENGINE = {{.Engine "ReplacingMergeTree"}}
PARTITION BY kind
ORDER BY (signer, table_name, first_place, id)
SETTINGS index_granularity = 256, index_granularity_bytes = 1048576, max_bytes_to_merge_at_max_space_in_pool = 268435456,
    auto_statistics_types = '', fsync_after_insert = 1, fsync_part_directory = 1;

-- The seal key's word for a pending row, or 0.
ALTER TABLE {{.Both "unplaced"}} ADD COLUMN IF NOT EXISTS tag UInt64;
