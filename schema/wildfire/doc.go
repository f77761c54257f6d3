// Package wildfire has the facts of Wildfire's own storage: its tables, conversations and payloads.
package wildfire

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-go-vtproto=$(go tool -n protoc-gen-go-vtproto) --go_out=paths=source_relative:. --go-vtproto_out=paths=source_relative,features=marshal+unmarshal+unmarshal_unsafe+size+clone:. *.proto"
