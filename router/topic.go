package router

import (
	"errors"
	"fmt"
)

// ErrNullTopic means that a column of the topic template is NULL.
var ErrNullTopic = errors.New("a column that names the topic is NULL")

const maxTopicLength = 249

// CheckTopic returns an error if Kafka would refuse the name.
func CheckTopic(name []byte) error {
	switch {
	case name == nil:
		return ErrNullTopic
	case len(name) == 0 || len(name) > maxTopicLength:
		return fmt.Errorf("topic name has %d bytes, and Kafka allows 1 to %d", len(name), maxTopicLength)
	case string(name) == "." || string(name) == "..":
		return fmt.Errorf("topic name %q is reserved", name)
	}
	for _, c := range name {
		letter := c|0x20 >= 'a' && c|0x20 <= 'z'
		if !letter && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-' {
			return fmt.Errorf("topic name %q has characters other than letters, digits, '.', '_' and '-'", name)
		}
	}
	return nil
}
