-- The original archiver's two tables, for operators' SQL. Like the original,
-- they leave out nothing that was deleted, purged or has expired.
--
-- message_dt is a key of the join, and the versions are reduced after it, so
-- that a filter on time or on the user reaches the tables' indexes. They
-- see through a division but not a bit shift; the half millisecond absorbs its rounding.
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
