package decoder

import "encoding/binary"

// AppendConverted appends a message in which convert has replaced the text that a server would have brought to the
// client's encoding: the values of a row, the names of a relation, and the prefix of a logical message.
func AppendConverted(to, data []byte, convert func(to, text []byte) []byte) ([]byte, error) {
	c := converter{reader{rest: data}, to, convert}
	switch Kind(c.keepByte()) {
	case Insert, Update, Delete:
		for c.keep(4); len(c.rest) > 0; {
			c.keep(1) // the marker of a tuple
			for columns := c.keepCount(); columns > 0 && c.err == nil; columns-- {
				if c.keepByte() == 't' {
					c.value()
				}
			}
		}
	case Logical:
		c.keep(1 + 8)
		c.name()
	case Relation:
		c.keep(4)
		c.name()
		c.name()
		c.keep(1)
		for columns := c.keepCount(); columns > 0 && c.err == nil; columns-- {
			c.keep(1)
			c.name()
			c.keep(8)
		}
	default:
	}
	return append(c.to, c.rest...), c.err
}

type converter struct {
	reader
	to      []byte
	convert func(to, text []byte) []byte
}

func (c *converter) keep(n int) { c.to = append(c.to, c.take(n)...) }

func (c *converter) keepByte() byte {
	b := c.byte()
	c.to = append(c.to, b)
	return b
}

func (c *converter) keepCount() uint16 {
	count := c.uint16()
	c.to = binary.BigEndian.AppendUint16(c.to, count)
	return count
}

func (c *converter) name() { c.to = append(c.convert(c.to, c.cString()), 0) }

func (c *converter) value() {
	at := len(c.to)
	c.to = c.convert(append(c.to, 0, 0, 0, 0), c.take(int(c.uint32())))
	binary.BigEndian.PutUint32(c.to[at:], uint32(len(c.to)-at-4))
}
