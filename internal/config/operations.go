package config

// Operations holds the settings for logs and the HTTP endpoints.
type Operations struct {
	Listen string `yaml:"listen" default:"127.0.0.1:9654" placeholder:"HOST:PORT" help:"Address of /metrics, /healthz, /readyz, /status and the status page."`
}
