package tail

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"
)

// InAnyMemberOrder sorts the members of the objects inside a JSON value's arrays, and the fields of the items in its
// schema. Where the objects of an array differ in shape, Debezium's order changes from run to run.
func InAnyMemberOrder(value Bytes) Bytes {
	const deepest = 64
	if len(value) == 0 || value[0] != '{' || !gjson.ValidBytes(value) {
		return value
	}
	var sorted func(value gjson.Result, depth int, inArray, describesItems bool) []byte
	sorted = func(value gjson.Result, depth int, inArray, describesItems bool) []byte {
		if value.Type != gjson.JSON || depth == deepest {
			return []byte(value.Raw)
		}
		var parts [][]byte
		value.ForEach(func(name, child gjson.Result) bool {
			part := sorted(child, depth+1, value.IsArray(), name.Str == "items" || describesItems && name.Str == "fields")
			if value.IsObject() {
				part = slices.Concat([]byte(name.Raw+":"), part)
			}
			parts = append(parts, part)
			return true
		})
		if inArray && value.IsObject() || describesItems && value.IsArray() && value.Get("0.field").Exists() {
			slices.SortFunc(parts, bytes.Compare)
		}
		return slices.Concat([]byte(value.Raw[:1]), bytes.Join(parts, []byte(",")), []byte(value.Raw[len(value.Raw)-1:]))
	}
	return sorted(gjson.ParseBytes(value), 0, false, false)
}
