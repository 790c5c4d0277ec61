package format

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Types for the fields of a schema, whose amounts may carry a unit.
type (
	// Size is in bytes, as in 4GiB.
	Size float64
	// Rate is in bytes a second, as in 500Mbit.
	Rate float64
	// Share is a ratio, as in 0.8 or 80%.
	Share float64
)

// Decoder is a type that reads itself from a document, and reports errors through [Value.Fail].
type Decoder interface{ DecodeValue(Value) }

// Decode reads the value into what target points to. What the file leaves out keeps
// its value, so set defaults first; a mapping adds to a copy of a map that is set.
//
// A struct takes the keys that its json tags name, and those of the structs that it
// embeds; any other key is an error. The key of a [cluster.Seconds] drops its _s.
// A float is a plain number that is finite and not negative. [cluster.Seconds],
// [time.Duration], [Size], [Rate], [Share], [cluster.Resources] and [cluster.Params]
// take units. A field of type [Value] keeps its place, to be read or blamed later.
func (v Value) Decode(target any) { v.decode(reflect.ValueOf(target).Elem()) }

func (v Value) decode(target reflect.Value) {
	if v.decodeSpecial(target.Addr().Interface()) {
		return
	}
	switch target.Kind() {
	case reflect.String:
		target.SetString(v.Text())
	case reflect.Bool:
		target.SetBool(v.Bool())
	case reflect.Float64:
		target.SetFloat(v.Number())
	case reflect.Pointer:
		fresh := reflect.New(target.Type().Elem())
		if !target.IsNil() {
			fresh.Elem().Set(target.Elem())
		}
		v.decode(fresh.Elem())
		target.Set(fresh)
	case reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), v.Len(), v.Len()))
		for i, item := range v.Items() {
			item.decode(target.Index(i))
		}
	case reflect.Map:
		v.decodeMap(target)
	case reflect.Struct:
		v.decodeStruct(target)
	default:
		v.decodeWhole(target)
	}
}

func (v Value) decodeWhole(target reflect.Value) {
	switch whole := v.Int(); {
	case !target.CanInt() && !target.CanUint():
		panic("format: a schema cannot hold a " + target.Type().String())
	case target.CanInt() && !target.OverflowInt(int64(whole)):
		target.SetInt(int64(whole))
	case target.CanUint() && whole >= 0 && !target.OverflowUint(uint64(whole)):
		target.SetUint(uint64(whole))
	default:
		v.Failf("%d is out of range", whole)
	}
}

func (v Value) decodeSpecial(target any) (done bool) {
	switch target := target.(type) {
	case *Value:
		*target = v
	case *cluster.Seconds:
		*target = cluster.Seconds(v.In(Seconds))
	case *time.Duration:
		*target = cluster.Seconds(v.In(Seconds)).Duration()
	case *Size:
		*target = Size(v.In(Bytes))
	case *Rate:
		*target = Rate(v.In(BytesPerSecond))
	case *Share:
		*target = Share(parsed(v, parseShare))
	case *cluster.Resources:
		*target = target.With(v.Resources())
	case *cluster.Params:
		*target = v.params(*target)
	case Decoder:
		target.DecodeValue(v)
	default:
		return false
	}
	return true
}

func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := ParseIn(Plain, number)
	if percent {
		share /= 100
	}
	return share, err
}

func (v Value) params(defaults cluster.Params) cluster.Params {
	params := cluster.Params{}
	maps.Copy(params, defaults)
	for name, value := range v.Entries() {
		params[name] = parsed(value, func(text string) (cluster.Param, error) { return ParseParam(name, text) })
	}
	return params
}

func (v Value) decodeMap(target reflect.Value) {
	fresh := reflect.MakeMapWithSize(target.Type(), target.Len()+v.Len())
	for key, element := range target.Seq2() {
		fresh.SetMapIndex(key, element)
	}
	key, element := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
	for name, value := range v.Entries() {
		key.SetString(name)
		element.SetZero()
		value.decode(element)
		fresh.SetMapIndex(key, element)
	}
	target.Set(fresh)
}

func (v Value) decodeStruct(target reflect.Value) {
	fields := fieldsOf(target.Type())
	for name, value := range v.Entries() {
		if path, known := fields[name]; !known {
			Value{v.document, value.key, v.key}.Fail(Unknown("key", name, slices.Collect(maps.Keys(fields))))
		} else if value.IsSet() {
			value.decode(target.FieldByIndex(path))
		}
	}
}

var fieldCache sync.Map // reflect.Type to map[string][]int

// fieldsOf maps a struct's keys to its fields. An outer field hides an embedded one of the same key.
func fieldsOf(structure reflect.Type) map[string][]int {
	if cached, ok := fieldCache.Load(structure); ok {
		return cached.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(structure) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Type == reflect.TypeFor[cluster.Seconds]() {
			key = strings.TrimSuffix(key, "_s")
		}
		if other, taken := fields[key]; key != "" && key != "-" && (!taken || len(field.Index) < len(other)) {
			fields[key] = field.Index
		}
	}
	fieldCache.Store(structure, fields)
	return fields
}

// Keys returns the keys that a struct takes.
func Keys[Schema any]() []string {
	return slices.Sorted(maps.Keys(fieldsOf(reflect.TypeFor[Schema]())))
}
