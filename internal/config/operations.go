package config

// Operations holds the settings for logs and the HTTP endpoints.
type Operations struct {
	Listen     string `yaml:"listen" section:"Monitoring" default:"127.0.0.1:9654" placeholder:"HOST:PORT" help:"Address of /metrics, /healthz, /readyz, /status and the status page. Empty turns them off."`
	WALBudget  Size   `yaml:"wal-budget,omitempty" help:"WAL that the database's disk can spare for the slot. Metrics and alerts count down to it, or to max_slot_wal_keep_size if that is nearer."`
	StayOnHalt bool   `yaml:"stay-on-halt" help:"After an error that needs a person, publish nothing but keep serving the metrics and the reason, instead of exiting."`
	LogLevel   string `yaml:"log-level" default:"info" enum:"debug,info,warn,error" placeholder:"LEVEL" help:"Least level that is logged: debug, info, warn or error."`
	LogFormat  string `yaml:"log-format" default:"text" enum:"text,json" placeholder:"FORMAT" help:"Format of the log on standard error: text or json."`
}
