# The password comes from PGPASSWORD.
postgres: postgres://relay@postgres:5432/shop?sslmode=disable
kafka: [kafka:19092]
message-prefix: outbox
stay-on-halt: true
