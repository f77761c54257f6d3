package store

import "context"

const filteredDDL = `CREATE TABLE IF NOT EXISTS t_sensitive_messages (
	id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
	_mid BIGINT NOT NULL,
	_from VARCHAR(64) COLLATE utf8mb4_bin NOT NULL,
	_type TINYINT NOT NULL DEFAULT 0,
	_target VARCHAR(64) COLLATE utf8mb4_bin NOT NULL,
	_line INT NOT NULL DEFAULT 0,
	_data BLOB NOT NULL,
	_searchable_key TEXT,
	_dt DATETIME NOT NULL,
	_content_type INT NOT NULL DEFAULT 0,
	INDEX message_uid_index (_mid DESC)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci`

// PutFiltered stores a message as the word filter caught it. A retry may store it twice.
func (d *Directory) PutFiltered(ctx context.Context, b *Body) error {
	_, err := d.store.exec(ctx, "INSERT INTO t_sensitive_messages (_mid,_from,_type,_target,_line,_data,_searchable_key,_dt,_content_type) VALUES (?,?,?,?,?,?,?,?,?)",
		b.Mid, b.From, b.Type, b.Target, b.Line, b.Data, b.SearchableKey, b.Time, b.ContentType)
	return err
}
