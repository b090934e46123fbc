-- The relay's own role. It reads the outbox, and owns only the schema that holds its dead letters.
CREATE ROLE relay LOGIN REPLICATION PASSWORD 'relay';
GRANT SELECT ON outbox TO relay;
CREATE SCHEMA cdc_relay AUTHORIZATION relay;

-- Only a table's owner may publish it, so this is not left to the relay.
CREATE PUBLICATION cdc_relay FOR TABLE outbox WITH (publish = 'insert', publish_via_partition_root = true);
