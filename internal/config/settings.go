package config

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Setting describes one field of Config. Its tags are:
//
//	yaml         the setting's name, which is also its flag and, in capitals, its variable
//	help         one or two sentences; without it, the setting exists in the file only
//	placeholder  the word that stands for the value in help
//	section      a heading in help, for this setting and those that follow
//	default, min, max, enum
//	sep:"none"   a list whose items may hold commas
//	secret:""    never printed or trimmed
type Setting struct {
	Name    string
	Section string
	field   reflect.StructField
}

// Settings lists the settings in the order of their declaration.
func Settings() []Setting {
	settings := settingsOf(reflect.TypeFor[Config]())
	var section string
	for i, setting := range settings {
		section = cmp.Or(setting.field.Tag.Get("section"), section)
		settings[i].Section = section
	}
	return settings
}

func settingsOf(t reflect.Type) []Setting {
	var settings []Setting
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case name == "-" || !field.IsExported():
		case strings.Contains(options, "inline"):
			for _, inner := range settingsOf(field.Type) {
				inner.field.Index = slices.Concat(field.Index, inner.field.Index)
				settings = append(settings, inner)
			}
		case name == "":
			settings = append(settings, Setting{Name: strings.ToLower(field.Name), field: field})
		default:
			settings = append(settings, Setting{Name: name, field: field})
		}
	}
	return settings
}

// Variable is the name of the setting's environment variable.
func (s Setting) Variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

// FileOnly reports whether the setting has neither a flag nor a variable.
func (s Setting) FileOnly() bool { return s.Help() == "" }

// Help says what the setting does.
func (s Setting) Help() string { return s.field.Tag.Get("help") }

// Default is the setting's default as users would write it, or empty.
func (s Setting) Default() string { return s.field.Tag.Get("default") }

// IsSwitch reports whether the flag needs no value.
func (s Setting) IsSwitch() bool { return s.field.Type.Kind() == reflect.Bool }

// Placeholder stands for the value in help.
func (s Setting) Placeholder() string {
	switch placeholder := s.field.Tag.Get("placeholder"); {
	case placeholder != "":
		return placeholder
	case s.field.Type == reflect.TypeFor[time.Duration]():
		return "DURATION"
	case s.field.Type == reflect.TypeFor[Size]():
		return "SIZE"
	case s.field.Type.Kind() == reflect.String || s.field.Type.Kind() == reflect.Slice:
		return "NAME"
	}
	return "N"
}

func (s Setting) secret() bool {
	_, secret := s.field.Tag.Lookup("secret")
	return secret
}

func (s Setting) in(owner reflect.Value) reflect.Value { return owner.FieldByIndex(s.field.Index) }

// set replaces the setting's value. A list takes all the texts, and any other type the last.
func (s Setting) set(owner reflect.Value, texts ...string) error {
	target := s.in(owner)
	if target.Kind() == reflect.Slice {
		return s.setList(target, texts)
	}
	text := texts[len(texts)-1]
	if !s.secret() && !s.FileOnly() {
		text = strings.TrimSpace(text)
	}
	if enum := s.field.Tag.Get("enum"); enum != "" {
		choices := strings.Split(enum, ",")
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return fmt.Errorf("%q is not one of %s; the nearest is %s", text, strings.Trim(strings.Join(choices, ", "), ", "), Nearest(text, choices))
		}
		text = choices[i]
	}
	return parseInto(target, text)
}

func (s Setting) setList(list reflect.Value, texts []string) error {
	list.SetZero()
	for _, text := range texts {
		items := []string{text}
		if !s.FileOnly() {
			items = splitList(text, s.field.Tag.Get("sep") != "none")
		}
		for _, item := range items {
			value := reflect.New(list.Type().Elem()).Elem()
			if err := parseInto(value, item); err != nil {
				return err
			}
			list.Set(reflect.Append(list, value))
		}
	}
	return nil
}

// splitList splits at line breaks, and optionally at commas outside SQL's double quotes.
func splitList(text string, atCommas bool) []string {
	var items []string
	quoted, start := false, 0
	for i, c := range text + "\n" {
		if c == '"' {
			quoted = !quoted
		}
		if c == '\n' || c == ',' && atCommas && !quoted {
			if item := strings.TrimSpace(text[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	return items
}

func parseInto(target reflect.Value, text string) error {
	trimmed := strings.TrimSpace(text)
	switch pointer := target.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return pointer.UnmarshalText([]byte(text))
	case *time.Duration:
		duration, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(trimmed, " ", "")))
		if err != nil {
			return fmt.Errorf("%q is not a duration such as 500ms, 10s, 5m or 72h", text)
		}
		*pointer = duration
		return nil
	}
	switch {
	case target.Kind() == reflect.String:
		target.SetString(text)
	case target.Kind() == reflect.Bool:
		switch strings.ToLower(trimmed) {
		case "true", "yes", "on", "1":
			target.SetBool(true)
		case "false", "no", "off", "0":
			target.SetBool(false)
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case target.CanInt():
		number, err := strconv.ParseInt(trimmed, 10, target.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number of at most %d bits", text, target.Type().Bits())
		}
		target.SetInt(number)
	default:
		return fmt.Errorf("%q is a single value, but a list or mapping belongs here", text)
	}
	return nil
}

// checkRange holds a number, duration or size to its min and max tags.
func (s Setting) checkRange(owner reflect.Value) error {
	bound := func(tag string) (int64, bool) {
		value := reflect.New(s.field.Type).Elem()
		if text := s.field.Tag.Get(tag); text == "" || parseInto(value, text) != nil {
			return 0, false
		}
		return value.Int(), true
	}
	value := s.in(owner)
	if least, ok := bound("min"); ok && value.Int() < least {
		return fmt.Errorf("%v is below the minimum, %s", value, s.field.Tag.Get("min"))
	}
	if most, ok := bound("max"); ok && value.Int() > most {
		return fmt.Errorf("%v is above the maximum, %s", value, s.field.Tag.Get("max"))
	}
	return nil
}
