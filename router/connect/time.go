package connect

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc-relay/router"
)

// How Kafka Connect spells times in headers.
const (
	timestampLayout = "2006-01-02T15:04:05.000Z"
	timeLayout      = "15:04:05.000Z"
)

// What the JDBC driver makes of the infinities, in milliseconds.
const (
	positiveInfinity = 9223372036825200000
	negativeInfinity = -9223372036832400000
)

// parseTime reads a date, a time of day or a timestamp in PostgreSQL's ISO style. A missing zone is UTC.
func parseTime(text []byte) (time.Time, error) {
	const year, hour, second, zone = 0, 3, 5, 6
	parts, part, nanos, east := [9]int{1970, 1, 1}, year, 0, 1
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	if len(text) > 2 && text[2] == ':' {
		part = hour
	}
	for len(text) > 0 {
		digits := 0
		for parts[part] = 0; digits < len(text) && text[digits]-'0' <= 9; digits++ {
			parts[part] = parts[part]*10 + int(text[digits]-'0')
		}
		if digits == 0 {
			return time.Time{}, errUnreadable
		}
		if text = text[digits:]; part == second && len(text) > 0 && text[0] == '.' {
			text = text[1:]
			for unit := int(time.Second) / 10; len(text) > 0 && text[0]-'0' <= 9; text, unit = text[1:], unit/10 {
				nanos += int(text[0]-'0') * unit
			}
		}
		if len(text) == 0 {
			break
		}
		if part++; part == len(parts) {
			return time.Time{}, errUnreadable
		} else if part == zone && text[0] == '-' {
			east = -1
		}
		text = text[1:]
	}
	if beforeChrist {
		parts[year] = 1 - parts[year]
	}
	offset := east * (parts[zone]*3600 + parts[zone+1]*60 + parts[zone+2])
	return time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5]-offset, nanos, time.UTC), nil
}

func (p *Pipeline) mapTime(t router.Type) mapping {
	precision := int(t.Modifier)
	if precision < 0 {
		precision = 6
	}
	const debezium, kafka = "io.debezium.time.", "org.apache.kafka.connect.data."
	if t.OID == pgtype.TimestamptzOID {
		layout := "2006-01-02T15:04:05" + strings.TrimSuffix("."+strings.Repeat("0", precision), ".") + "Z"
		return formatted(debezium+"ZonedTimestamp", layout)
	}
	noun := map[uint32]string{pgtype.DateOID: "Date", pgtype.TimeOID: "Time", pgtype.TimestampOID: "Timestamp"}[t.OID]
	unit, name := time.Microsecond, debezium+"Micro"+noun
	switch {
	case p.Times == "isostring":
		layouts := map[string]string{"Date": "2006-01-02Z", "Time": "15:04:05.999999Z", "Timestamp": "2006-01-02T15:04:05.999999Z"}
		return formatted(debezium+"Iso"+noun, layouts[noun])
	case noun == "Date" && p.Times == "connect":
		return counted(kindInt32, named(kafka+noun).as(classDays), 24*time.Hour)
	case noun == "Date":
		return counted(kindInt32, named(debezium+noun), 24*time.Hour)
	case p.Times == "nanoseconds":
		unit, name = time.Nanosecond, debezium+"Nano"+noun
	case p.Times == "connect":
		unit, name = time.Millisecond, kafka+noun
	case p.Times == "microseconds", p.Times == "adaptive_time_microseconds" && noun == "Time":
	case precision <= 3:
		unit, name = time.Millisecond, debezium+noun
	}
	k, described := kindInt64, named(name)
	if noun == "Time" && unit == time.Millisecond {
		k = kindInt32
	}
	if p.Times == "connect" {
		described.class = classMillis
	}
	return counted(k, described, unit)
}

func formatted(name, layout string) mapping {
	return scalar(kindString, name, "1970-01-01").reading(func(a *arena, d *datum, text []byte) error {
		if d.text = text; bytes.HasSuffix(text, []byte("infinity")) {
			return nil
		}
		at, err := parseTime(text)
		out := a.buffer
		if at.Year() > 9999 {
			out = append(out, '+')
		}
		d.text = a.keep(at.AppendFormat(out, layout))
		return err
	})
}

// counted maps times to the number of units since 1970.
func counted(k kind, described *logical, unit time.Duration) mapping {
	m := scalar(k, "", "1970-01-01")
	m.schema.logical = described
	return m.reading(func(a *arena, d *datum, text []byte) error {
		n, err := unitsSinceEpoch(text, unit)
		d.text = a.integer(n)
		return err
	})
}

func unitsSinceEpoch(text []byte, unit time.Duration) (int64, error) {
	switch infinite := bytes.HasSuffix(text, []byte("infinity")); {
	case infinite && unit > time.Second && text[0] == '-':
		return -2147472691, nil
	case infinite && unit > time.Second:
		return 2146033979, nil
	case infinite && unit < time.Millisecond && text[0] == '-':
		return math.MinInt64, nil
	case infinite && unit < time.Millisecond:
		return math.MaxInt64, nil
	case infinite && text[0] == '-':
		return negativeInfinity, nil
	case infinite:
		return positiveInfinity, nil
	}
	at, err := parseTime(text)
	if unit > time.Second {
		return at.Unix() / int64(unit/time.Second), err
	}
	perSecond := int64(time.Second / unit)
	if limit := math.MaxInt64/perSecond - 1; at.Unix() > limit || at.Unix() < -limit {
		return 0, errors.New("its time does not fit in 64 bits")
	}
	return at.Unix()*perSecond + int64(at.Nanosecond())/int64(unit), err
}
