-- The history of users, groups, members, channels, subscribers, chatrooms and robots.
-- Entry in events.proto explains the columns. Read it with FINAL: the rows of one
-- (kind, id, member), in the order of their versions, are its states in turn.
--
-- The state itself is in the key, so a copy adds no row for a state that is stored.
-- It may add one that differs only by a later changed_at, since Wildfire's _dt also
-- follows columns that are not archived. A source that was edited by hand or restored
-- may give a changed_at that is below the one before.
CREATE TABLE IF NOT EXISTS {{.Whole "directory"}} (
    kind            Enum8('unknown' = 0, 'user' = 1, 'group' = 2, 'member' = 3, 'channel' = 4, 'subscriber' = 5, 'chatroom' = 6, 'robot' = 7),
    id              String,
    member          String,
    version         UInt64,
    changed_at      Int64,
    deleted_at      Int64,
    ended           Bool,
    name            String,
    login           String,
    owner           String,
    type            Int32,
    joined_at       Int64,
    super_group     Bool,
    history_message Bool,
    stored_at       DateTime DEFAULT now(),
    INDEX by_member member TYPE bloom_filter(0.01) GRANULARITY 1
) ENGINE = {{.Engine "ReplacingMergeTree" "version"}}
PRIMARY KEY (kind, id, member)
ORDER BY (kind, id, member, changed_at, deleted_at, ended, name, login, owner, type, joined_at, super_group, history_message)
SETTINGS index_granularity = 1024, auto_statistics_types = '', fsync_after_insert = 1, fsync_part_directory = 1;
