package config

// Cleanup holds the settings for deleting published rows.
type Cleanup struct{}
