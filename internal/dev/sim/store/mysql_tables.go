package store

// The tables as Wildfire's migrations leave them. Column order is what the binlog shows.
// The verbs are the table's name, its shard number and, for bodies, the kind of mid index.
var mysqlDDL = map[Kind]string{
	Bodies: `CREATE TABLE IF NOT EXISTS %[1]s (
		id INT NOT NULL AUTO_INCREMENT,
		_mid BIGINT NOT NULL,
		_from VARCHAR(64) COLLATE utf8mb4_bin NOT NULL,
		_type TINYINT NOT NULL DEFAULT 0,
		_target VARCHAR(129) NOT NULL,
		_line INT NOT NULL DEFAULT 0,
		_data BLOB NOT NULL,
		_searchable_key TEXT,
		_dt DATETIME NOT NULL,
		_content_type INT NOT NULL DEFAULT 0,
		_to VARCHAR(64) COLLATE utf8mb4_bin,
		PRIMARY KEY (id),
		%[3]s message_uid_index (_mid DESC),
		INDEX messages%[2]d_conv_index (_type, _target, _line)
	) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci`,

	UserRows: `CREATE TABLE IF NOT EXISTS %[1]s (
		id INT NOT NULL AUTO_INCREMENT,
		_mid BIGINT NOT NULL,
		_uid VARCHAR(64) COLLATE utf8mb4_bin NOT NULL,
		_seq BIGINT NOT NULL,
		_dt DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
		_line INT NOT NULL DEFAULT 0,
		_type TINYINT NOT NULL DEFAULT 0,
		_target VARCHAR(129) COLLATE utf8mb4_bin NOT NULL,
		_directing TINYINT(1) NOT NULL DEFAULT 0,
		_cont_type INT NOT NULL DEFAULT 0,
		PRIMARY KEY (id),
		INDEX message_seq_uid_index (_uid DESC, _seq DESC),
		INDEX message_mid_line_uid_index (_uid DESC, _line DESC, _mid DESC),
		INDEX user_messages%[2]d_mid_index (_mid),
		INDEX user_messages_conv_index (_uid, _type, _target, _line, _mid DESC)
	) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci`,

	GroupRows: `CREATE TABLE IF NOT EXISTS %[1]s (
		_mid BIGINT NOT NULL,
		_sender VARCHAR(64) NOT NULL,
		_gid VARCHAR(64) NOT NULL,
		_line INT NOT NULL,
		_client_id VARCHAR(64),
		_seq BIGINT NOT NULL,
		_persist_flag INT NOT NULL,
		_mentioned_type INT NOT NULL,
		_mentioned_targets BLOB,
		_to BLOB,
		_cont_type INT NOT NULL DEFAULT 0,
		_duration INT NOT NULL DEFAULT 0,
		_dt BIGINT NOT NULL DEFAULT 0,
		PRIMARY KEY (_mid),
		INDEX group_message%[2]d_seq_uid_index (_gid DESC, _line, _seq DESC)
	) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_bin`,
}

// mysqlColumns are in the order of appendValues.
var mysqlColumns = map[Kind]string{
	Bodies:    "_mid,_from,_type,_target,_line,_data,_searchable_key,_dt,_content_type,_to",
	UserRows:  "_mid,_uid,_seq,_dt,_line,_type,_target,_directing,_cont_type",
	GroupRows: "_mid,_sender,_gid,_line,_seq,_persist_flag,_mentioned_type,_to,_cont_type,_duration,_dt",
}
