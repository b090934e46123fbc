package connect

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"math/bits"
	"strconv"
)

// kind is a Kafka Connect type.
type kind uint8

const (
	kindNone kind = iota // no schema at all
	kindBool
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindFloat32
	kindFloat64
	kindString
	kindBytes
	kindArray
	kindStruct
	kindRawJSON // a document that no Connect schema can describe
)

var kindNames = [...]string{
	kindNone: "null", kindBool: "boolean", kindInt8: "int8", kindInt16: "int16", kindInt32: "int32", kindInt64: "int64",
	kindFloat32: "float", kindFloat64: "double", kindString: "string", kindBytes: "bytes", kindArray: "array",
	kindStruct: "struct", kindRawJSON: "JSON",
}

func (k kind) isInteger() bool { return kindInt8 <= k && k <= kindInt64 }

// datum is a Kafka Connect value together with its schema. A null keeps its kind, fields and items.
type datum struct {
	name []byte // within the parent struct
	// text is a string's or a binary value's bytes, or a number or boolean as Java prints it.
	// For a struct or an array it is the name of the schema, if that does not follow from the parent's.
	text    []byte
	first   *datum // a struct's first field, or an array's first element
	next    *datum
	items   *datum // describes an array's elements
	logical *logical

	kind     kind
	null     bool
	required bool
	absent   bool // a JSON member that is no field, as it has no schema
	plain    bool // text needs no escaping in JSON
	plainKey bool // nor does name
	unpaired bool // text holds half of a surrogate pair, in its three-byte form
	tooBig   bool // an integer past 64 bits
}

// logical is what a schema says beyond its type.
type logical struct {
	class      class
	attributes []byte // name, version and parameters, as members of the JSON schema
	fallback   *datum // the default value
}

// class marks the logical types that converters treat in a way of their own.
type class uint8

const (
	classPlain   class = iota
	classDecimal       // bytes, whose text is the number in plain notation
	classDays          // a java.util.Date, whose text counts days
	classMillis        // a java.util.Date, whose text counts milliseconds
)

func (d *datum) class() class {
	if d.logical == nil {
		return classPlain
	}
	return d.logical.class
}

// named describes a logical type. Parameters come as pairs of name and value.
func named(name string, parameters ...string) *logical {
	attributes := append(appendJSONString([]byte(`,"name":`), []byte(name)), `,"version":1`...)
	separator := `,"parameters":{`
	for i := 0; i+1 < len(parameters); i += 2 {
		attributes = append(appendJSONString(append(attributes, separator...), []byte(parameters[i])), ':')
		attributes, separator = appendJSONString(attributes, []byte(parameters[i+1])), ","
	}
	if len(parameters) > 0 {
		attributes = append(attributes, '}')
	}
	return &logical{attributes: attributes}
}

func (l *logical) as(c class) *logical {
	l.class = c
	return l
}

// field returns a struct's field of this name, or nil.
func (d *datum) field(name []byte) *datum {
	for f := d.first; f != nil; f = f.next {
		if !f.absent && bytes.Equal(f.name, name) {
			return f
		}
	}
	return nil
}

// chain appends to the fields or elements of a datum.
type chain struct{ parent, last *datum }

func (c *chain) add(d *datum) {
	if c.last == nil {
		c.parent.first = d
	} else {
		c.last.next = d
	}
	c.last, d.next = d, nil
}

const (
	// maxValues bounds the memory and time spent on one event, gaps that are filled with nulls included.
	maxValues = 1 << 20
	// maxSchemaSize bounds a JSON schema, which repeats the whole path in the name of each nested struct.
	maxSchemaSize = 64 << 20

	slabSize   = 512
	keptSlabs  = 16
	keptBuffer = 4 << 20
)

var (
	errTooManyValues = fmt.Errorf("it expands to more than %d values", maxValues)
	errSchemaSize    = fmt.Errorf("its schema is larger than %d MiB", maxSchemaSize>>20)
)

// arena lends memory for one event. Growing the buffer leaves earlier slices of it valid.
type arena struct {
	slabs  []*[slabSize]datum
	used   int
	buffer []byte
}

func (a *arena) reset() {
	if len(a.slabs) > keptSlabs || cap(a.buffer) > keptBuffer {
		*a = arena{}
	}
	a.used, a.buffer = 0, a.buffer[:0]
}

func (a *arena) full() bool { return a.used > maxValues }

func (a *arena) new(k kind) *datum {
	if a.used == len(a.slabs)*slabSize {
		a.slabs = append(a.slabs, new([slabSize]datum))
	}
	d := &a.slabs[uint(a.used)/slabSize][uint(a.used)%slabSize]
	a.used++
	*d = datum{kind: k}
	return d
}

// copy returns a shallow copy that is in no list.
func (a *arena) copy(original *datum) *datum {
	d := a.new(original.kind)
	*d = *original
	d.next = nil
	return d
}

// keep takes the buffer after something was appended to it, and returns that part. It is never nil.
func (a *arena) keep(grown []byte) []byte {
	if grown == nil {
		return []byte{}
	}
	start := len(a.buffer)
	a.buffer = grown
	return grown[start:len(grown):len(grown)]
}

func (a *arena) integer(n int64) []byte { return a.keep(strconv.AppendInt(a.buffer, n, 10)) }

// nameIndex finds the members of one struct at a time by name, in constant time and without allocating.
type nameIndex struct{ slots []*datum }

var nameSeed = maphash.MakeSeed()

// reset empties the index, and makes room for so many names.
func (x *nameIndex) reset(names int) {
	size := 2 << bits.Len(uint(names))
	if size > cap(x.slots) || cap(x.slots) > max(16*size, keptSlabs*slabSize) {
		x.slots = make([]*datum, size)
	}
	x.slots = x.slots[:size]
	clear(x.slots)
}

// slot returns the place of the name, which holds nil if the name is new.
func (x *nameIndex) slot(name []byte) **datum {
	for i := maphash.Bytes(nameSeed, name); ; i++ {
		slot := &x.slots[i&uint64(len(x.slots)-1)]
		if *slot == nil || bytes.Equal((*slot).name, name) {
			return slot
		}
	}
}

func (d *datum) count() (children int) {
	for child := d.first; child != nil; child = child.next {
		children++
	}
	return children
}
