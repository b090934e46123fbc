package config

// Security holds the settings for TLS and authentication.
type Security struct{}
