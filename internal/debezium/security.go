package debezium

import "cdc-relay/internal/config"

func translateSecurity(c client, _ *config.Config) {
	c.owner("security.protocol").choice("security.protocol", "plaintext")
}
