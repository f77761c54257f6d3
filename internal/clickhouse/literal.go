package clickhouse

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Text writes any bytes as a string literal. In hexadecimal, nothing that a
// user types can mean anything to the SQL parser or to the driver.
func Text(text string) string {
	if text == "" {
		return "''"
	}
	return "x'" + hex.EncodeToString([]byte(text)) + "'"
}

// List writes values in parentheses, for IN.
func List[T any](values []T, literal func(T) string) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = literal(value)
	}
	return "(" + strings.Join(literals, ",") + ")"
}

// Number writes an integer.
func Number[N int | int32 | int64 | uint64](n N) string {
	if n < 0 {
		return strconv.FormatInt(int64(n), 10)
	}
	return strconv.FormatUint(uint64(n), 10)
}

// Array writes integers in brackets.
func Array(numbers []int64) string { return strings.ReplaceAll(fmt.Sprint(numbers), " ", ",") }

// Within is the condition that a column lies from one number up to, but not including, another.
func Within(column string, from, to int64) string {
	return column + " >= " + Number(from) + " AND " + column + " < " + Number(to)
}

// Name quotes the name of a database, a table or an account.
func Name(name string) string {
	return "`" + strings.NewReplacer(`\`, `\\`, "`", "\\`").Replace(name) + "`"
}
