package debezium

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cdc-relay/internal/config"
)

func translateSecurity(c client, into *config.Security) {
	protocol := c.choice("security.protocol", "plaintext", "ssl", "sasl_plaintext", "sasl_ssl")
	into.KafkaTLS, into.KafkaPlaintext = strings.HasSuffix(protocol, "ssl"), protocol == "sasl_plaintext"
	if into.KafkaTLS {
		translateTLS(c, into)
	}
	if strings.HasPrefix(protocol, "sasl") {
		translateSASL(c, into)
	}
}

func translateTLS(c client, into *config.Security) {
	into.KafkaAnyHostname = c.text("ssl.endpoint.identification.algorithm", "https") == ""
	if into.KafkaCA = config.FileOrPEM(cmp.Or(c.text("ssl.truststore.certificates", ""), c.text("ssl.truststore.location", ""))); into.KafkaCA != "" {
		into.KafkaCAPassword = c.text("ssl.truststore.password", "")
	}
	if into.KafkaCert = config.FileOrPEM(cmp.Or(c.text("ssl.keystore.certificate.chain", ""), c.text("ssl.keystore.location", ""))); into.KafkaCert != "" {
		into.KafkaKey = config.FileOrPEM(c.text("ssl.keystore.key", ""))
		into.KafkaKeyPassword = cmp.Or(c.text("ssl.key.password", ""), c.text("ssl.keystore.password", ""))
		if strings.EqualFold(c.text("ssl.keystore.type", ""), "PKCS12") { // which has one password for all
			into.KafkaKeyPassword = cmp.Or(c.text("ssl.keystore.password", ""), into.KafkaKeyPassword)
		}
	}
}

var (
	jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;]+))`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

func translateSASL(c client, into *config.Security) {
	const mechanism, jaas, handler = "sasl.mechanism", "sasl.jaas.config", "sasl.login.callback.handler.class"
	if c.text(mechanism, "") == "" {
		c.owner(mechanism).refuse(mechanism, "is missing, which means Kerberos, and that is not supported")
		return
	}
	into.KafkaSASL = strings.ToUpper(c.choice(mechanism, "plain", "scram-sha-256", "scram-sha-512", "oauthbearer"))
	if class := c.text(handler, ""); class != "" && !strings.HasSuffix(strings.ToLower(class), "oauthlogincallbackhandler") &&
		simpleName(class) != "OAuthBearerLoginCallbackHandler" {
		c.owner(handler).refuse(handler, "%s is not supported; of OAuth, only the client credentials grant is", class)
	}
	options := map[string]string{}
	for _, match := range jaasOption.FindAllStringSubmatch(c.text(jaas, ""), -1) {
		options[match[1]] = jaasEscape.ReplaceAllString(match[2]+match[3], "$1") + match[4]
	}
	if into.KafkaSASL != "OAUTHBEARER" {
		into.KafkaUser, into.KafkaPassword = options["username"], options["password"]
		return
	}
	// The options that start with oauth are Strimzi's.
	const oauth = "sasl.oauthbearer."
	into.KafkaUser = cmp.Or(c.text(oauth+"client.credentials.client.id", ""), options["clientId"], options["oauth.client.id"])
	into.KafkaPassword = cmp.Or(c.text(oauth+"client.credentials.client.secret", ""), options["clientSecret"], options["oauth.client.secret"])
	into.KafkaOAuthScope = cmp.Or(c.text(oauth+"scope", ""), options["scope"], options["oauth.scope"])
	into.KafkaOAuthURL = cmp.Or(c.text(oauth+"token.endpoint.url", ""), options["oauth.token.endpoint.uri"])
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if extension, ok := strings.CutPrefix(name, "extension_"); ok {
			into.KafkaOAuthExtension = append(into.KafkaOAuthExtension, extension+"="+options[name])
		}
	}
}
