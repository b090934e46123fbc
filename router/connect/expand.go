package connect

import (
	"bytes"
	"errors"
)

// errNoSchema is for such JSON as an array of mixed types, a member without a name, or an integer past 64 bits.
var errNoSchema = errors.New("no Kafka Connect schema can describe its JSON")

// expander turns JSON text into a struct in Debezium's two steps: infer a schema, then fit the values to it.
type expander struct {
	parser
	Expansion
	adjuster adjuster
	// unsettled is set when inference meets something that may not be its own schema as it stands.
	unsettled bool
}

func newExpander(a *arena, options Expansion) *expander {
	return &expander{parser: parser{arena: a}, Expansion: options, adjuster: adjuster{mode: options.MemberNames}}
}

// expand returns the struct that the text holds.
func (e *expander) expand(text []byte) (*datum, error) {
	root, _, err := e.parse(text)
	if err != nil {
		return nil, err
	} else if root.kind != kindStruct {
		return nil, errors.New("it is not a JSON object")
	}
	schema := root
	if e.unsettled = e.adjuster.active(); e.unsettled {
		schema = e.renamed(root)
	}
	switch {
	case e.infer(schema) == nil && (!e.unsettled || e.fit(root, schema)):
		return root, nil
	case e.full():
		return nil, errTooManyValues
	}
	return nil, errNoSchema
}

// renamed copies a document with adjusted names. Values are then looked up by the new names, and so come out null.
func (e *expander) renamed(d *datum) *datum {
	duplicate := e.copy(d)
	duplicate.name, duplicate.plainKey = e.keep(e.adjuster.append(e.buffer, d.name)), true
	children := chain{parent: duplicate}
	for child := d.first; child != nil; child = child.next {
		children.add(e.renamed(child))
	}
	return duplicate
}

// infer makes d describe its own schema, or marks it absent if it has none.
func (e *expander) infer(d *datum) error {
	switch {
	case d.null && e.KeepNulls:
		d.kind = kindBytes
	case d.null:
		d.absent = true
	case d.tooBig:
		e.unsettled = true
	case d.kind == kindArray:
		return e.inferArray(d)
	case d.kind == kindStruct:
		return e.inferStruct(d)
	}
	return nil
}

func (e *expander) inferStruct(object *datum) error {
	anyAbsent := false
	for m := object.first; m != nil; m = m.next {
		if m.kind == kindNone || m.kind >= kindArray || m.tooBig {
			if err := e.infer(m); err != nil {
				return err
			}
		}
		if anyAbsent = anyAbsent || m.absent; len(m.name) == 0 && !m.absent {
			return errNoSchema
		}
	}
	if e.adjuster.active() {
		e.hideRepeated(object)
	} else if !anyAbsent {
		return nil
	}
	moveAbsentLast(object)
	return nil
}

// moveAbsentLast spares each element of an array a walk past the absent members of the one that gives the schema.
func moveAbsentLast(object *datum) {
	var absent *datum
	link := &object.first
	for m := *link; m != nil; m = *link {
		if m.absent {
			*link, m.next, absent = m.next, absent, m
		} else {
			link = &m.next
		}
	}
	*link = absent
}

// hideRepeated keeps the first of the fields that renaming gave one name.
func (e *expander) hideRepeated(object *datum) {
	e.names.reset(object.count())
	for m := object.first; m != nil; m = m.next {
		if slot := e.names.slot(m.name); *slot != nil {
			m.absent = true
		} else if !m.absent {
			*slot = m
		}
	}
}

func (e *expander) inferArray(array *datum) error {
	if array.first == nil {
		array.items, array.absent = e.new(kindString), !e.KeepEmptyArrays
		return nil
	}
	sample := array.first
	for element := array.first; element != nil; element = element.next {
		switch {
		case element.null:
		case sample.null:
			sample = element
		case element.kind != sample.kind:
			return errNoSchema
		}
		e.unsettled = e.unsettled || element.tooBig || element.kind == kindArray
	}
	array.items = sample
	if sample.kind != kindStruct {
		if err := e.infer(sample); err != nil || !sample.absent {
			return err
		}
		return errNoSchema
	}
	alike := true
	for element := sample; element != nil; element = element.next {
		if !element.null {
			if err := e.infer(element); err != nil {
				return err
			}
			alike = alike && (element == sample || sameSchema(element, sample))
		}
	}
	if !alike {
		array.items, e.unsettled = e.union(sample), true
	}
	return nil
}

// union joins the fields of the structs from first on, one level deep.
// Debezium joins them in an order that changes from run to run; this is the order of their appearance.
func (e *expander) union(first *datum) *datum {
	count := 0
	for element := first; element != nil; element = element.next {
		count += element.count()
	}
	e.names.reset(count)
	fields := chain{parent: e.new(kindStruct)}
	fields.parent.required = true
	for element := first; element != nil; element = element.next {
		for m := element.first; m != nil; m = m.next {
			if m.absent {
				continue
			}
			if slot := e.names.slot(m.name); *slot == nil {
				*slot = e.copy(m)
				fields.add(*slot)
			} else if known := *slot; known.kind == kindBytes {
				next := known.next
				*known = *m
				known.next = next
			}
		}
	}
	return fields.parent
}

// present returns nil at the end of a schema's fields.
func present(d *datum) *datum {
	if d != nil && d.absent {
		return nil
	}
	return d
}

func sameSchema(a, b *datum) bool {
	switch {
	case a.kind != b.kind || a.required != b.required:
		return false
	case a.kind == kindArray:
		return sameSchema(a.items, b.items)
	case a.kind != kindStruct:
		return true
	}
	for a, b = present(a.first), present(b.first); a != nil && b != nil; a, b = present(a.next), present(b.next) {
		if !bytes.Equal(a.name, b.name) || !sameSchema(a, b) {
			return false
		}
	}
	return a == b
}

// fit rearranges d to follow the schema, which may be d itself or a shallow copy of it, and reports whether it can.
func (e *expander) fit(d, schema *datum) bool {
	d.absent = false
	if d.null {
		d.kind, d.items = schema.kind, schema.items
		if schema.kind == kindStruct {
			d.first = schema.first
		}
		return !schema.required
	}
	if d.kind != schema.kind || d.tooBig || e.full() {
		return false
	}
	switch d.kind {
	case kindArray:
		d.items = schema.items
		for element := d.first; element != nil; element = element.next {
			if !e.fit(element, d.items) {
				return false
			}
		}
	case kindStruct:
		if d.first != schema.first {
			e.arrange(d, schema)
		}
		for f, m := present(schema.first), d.first; f != nil; f, m = present(f.next), m.next {
			if !e.fit(m, f) {
				return false
			}
		}
	}
	return true
}

// arrange gives the object the schema's fields in the schema's order, with nulls for the gaps.
func (e *expander) arrange(object, schema *datum) {
	e.names.reset(object.count())
	for m := object.first; m != nil; m = m.next {
		*e.names.slot(m.name) = m
	}
	object.first = nil
	members := chain{parent: object}
	for f := present(schema.first); f != nil; f = present(f.next) {
		m := *e.names.slot(f.name)
		if m == nil {
			m = e.new(kindNone)
			m.name, m.null = f.name, true
		}
		m.absent = false
		members.add(m)
	}
}

// expandMembers expands each member of an object by itself, and leaves as raw JSON those that no schema describes.
// So a message with an awkward payload still has its topic and key.
func (e *expander) expandMembers(text []byte) (*datum, error) {
	e.keepSources = true
	root, _, err := e.parse(text)
	if e.keepSources = false; err != nil {
		return nil, err
	}
	for m := root.first; m != nil; m = m.next {
		source := m.text
		if m.kind == kindStruct || m.kind == kindArray {
			m.text = nil
		}
		if e.infer(m) != nil || !m.absent && !e.fit(m, m) {
			m.kind, m.text = kindRawJSON, source
		}
	}
	return root, nil
}
