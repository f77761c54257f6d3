// Package schema is the vocabulary that all stages share: the events, their mids
// and versions, and the ClickHouse migrations.
package schema

import "embed"

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-go-vtproto=$(go tool -n protoc-gen-go-vtproto) --go_out=paths=source_relative:. --go-vtproto_out=paths=source_relative,features=marshal+unmarshal+unmarshal_unsafe+size+clone:. *.proto"

// Migrations holds the ClickHouse migrations. Roles may run them at the same
// time, so every statement must be safe to repeat. Each is a template, which
// internal/archive/migrate/template.go explains.
//
//go:embed migrations/*.sql
var Migrations embed.FS
