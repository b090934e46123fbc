package connect

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc-relay/decoder"
	"cdc-relay/router"
)

// columnRef is a column that a step reads. Its slot is the same in the plan of every table.
type columnRef struct {
	name []byte
	slot int
}

// tablePlan is what can be worked out once for all rows of a table.
type tablePlan struct {
	table      *router.Table
	topic      []byte // before any step changes it
	schemaName []byte // of a row, up to the final "Value"
	keySchema  *logical
	columns    []mapping
	slots      []int // the column behind each columnRef, or -1
}

// mostPlans bounds the plans kept, as every change of a table and every dead letter brings a new Table.
const mostPlans = 1024

var notInTopics = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func (r *pipelineRouter) planFor(table *router.Table) *tablePlan {
	if r.lastPlan != nil && r.lastPlan.table == table {
		return r.lastPlan
	}
	plan := r.plans[table]
	if plan == nil {
		if len(r.plans) == mostPlans {
			clear(r.plans)
		}
		plan = r.newPlan(table)
		r.plans[table] = plan
	}
	r.lastPlan = plan
	return plan
}

func (r *pipelineRouter) newPlan(table *router.Table) *tablePlan {
	delimiter := cmp.Or(r.Delimiter, ".")
	name := []byte(r.Server + delimiter + table.Schema + delimiter + table.Name)
	plan := &tablePlan{table: table, topic: notInTopics.ReplaceAll(name, []byte("_")), slots: slices.Repeat([]int{-1}, len(r.refs))}
	plan.schemaName = adjuster{mode: r.SchemaNames, dots: true}.append(nil, append(slices.Clone(plan.topic), '.'))
	plan.keySchema = &logical{attributes: appendJSONString([]byte(`,"name":`), append(slices.Clone(plan.schemaName), "Key"...))}
	for i, column := range table.Columns {
		m := r.mapColumn(column)
		m.schema.name = adjuster{mode: r.ColumnNames}.append(nil, []byte(column.Name))
		plan.columns = append(plan.columns, m)
		if !r.columns.picks([]byte(table.String() + "." + column.Name)) {
			continue
		}
		for slot, ref := range r.refs {
			if bytes.Equal(ref, m.schema.name) {
				plan.slots[slot] = i
			}
		}
	}
	return plan
}

// oldKey returns the former primary key of an update that changed it, or else nil.
func (p *tablePlan) oldKey(a *arena, change *decoder.Message) (*datum, error) {
	if len(change.Old) != len(p.columns) {
		return nil, nil
	}
	key, changed := chain{parent: a.new(kindStruct)}, false
	key.parent.required, key.parent.logical = true, p.keySchema
	for i, column := range p.table.Columns {
		if !column.PrimaryKey {
			continue
		}
		changed = changed || change.Old[i] != nil && change.New[i] != nil && !bytes.Equal(change.Old[i], change.New[i])
		part, err := p.columns[i].value(a, change.Old[i])
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", column.Name, err)
		}
		key.add(part)
	}
	if !changed {
		return nil, nil
	}
	return key.parent, nil
}

// complete fills in the values that an update left alone, from the old row if the stream has it.
func (p *tablePlan) complete(change *decoder.Message, placeholder string) decoder.Tuple {
	tuple := slices.Clone(change.New)
	for _, i := range change.Unchanged {
		switch column := p.table.Columns[i]; {
		case change.Old[i] != nil:
			tuple[i] = change.Old[i]
		case column.Type.OID == pgtype.ByteaOID:
			tuple[i] = fmt.Appendf(nil, `\x%x`, placeholder)
		case column.Element != nil:
			tuple[i] = fmt.Appendf(nil, "{%q}", placeholder)
		default:
			tuple[i] = []byte(placeholder)
		}
	}
	return tuple
}

// row is an inserted row, or the content of a message that stands for one.
type row struct {
	plan    *tablePlan
	tuple   decoder.Tuple
	content *datum
}

func (r *row) has(ref columnRef) bool {
	if r.content != nil {
		return r.content.field(ref.name) != nil
	}
	return r.plan.slots[ref.slot] >= 0
}

// isNull reports whether the column, which must exist, is NULL before any default takes its place.
func (r *row) isNull(ref columnRef) bool {
	if r.content != nil {
		return r.content.field(ref.name).null
	}
	return r.tuple[r.plan.slots[ref.slot]] == nil
}

// get returns a datum that is in no list.
func (r *row) get(a *arena, ref columnRef) (*datum, error) {
	if r.content != nil {
		member := r.content.field(ref.name)
		if member == nil {
			return nil, fmt.Errorf("the message has no member %q, or it is null", ref.name)
		}
		d := a.copy(member)
		if d.kind == kindStruct || d.kind == kindArray {
			d.text = ref.name
		}
		return d, nil
	}
	i := r.plan.slots[ref.slot]
	if i < 0 {
		return nil, fmt.Errorf("%s has no column %q", r.plan.table, ref.name)
	}
	d, err := r.plan.columns[i].value(a, r.tuple[i])
	if err != nil {
		return nil, fmt.Errorf("column %s: %w", ref.name, err)
	}
	return d, nil
}
