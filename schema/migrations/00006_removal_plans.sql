-- What one removal pass, or its preview, goes by: the rules, and the keys that
-- follow from them. A plan is dropped after use; the TTL is for a pass that died.
CREATE TABLE IF NOT EXISTS {{.Whole "removal_plans"}} (
    plan    String,
    list    LowCardinality(String),
    name    String,
    number  Int64,
    numbers Array(Int64),
    made_at DateTime DEFAULT now()
) ENGINE = {{.Engine "MergeTree"}}
PARTITION BY plan
ORDER BY list
TTL made_at + INTERVAL 30 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Messages that were under a hold when their period was lengthened, at that
-- moment. The timeline row that shows so may be erased before the message goes.
CREATE TABLE IF NOT EXISTS {{.Sharded "spared_notes" "intHash64(mid)"}} (
    mid       Int64 CODEC(Delta, ZSTD(1)),
    spared_at Int64 CODEC(ZSTD(1))
) ENGINE = {{.Engine "ReplacingMergeTree"}}
ORDER BY (mid, spared_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
