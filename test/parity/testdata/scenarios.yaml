# Each scenario runs under Debezium and under the relay, on a worker whose converters are JSON with schemas.
#
#   config            properties over rig.OutboxConnector; an empty value removes one
#   constants         the literals of InsertHeader transforms, which follow the others
#   table             replaces the standard outbox
#   before            SQL that runs before the program first starts
#   last              replaces the final transaction, whose record must hold the text "the-end"
#   timestamps        compare the records' timestamps, as a column sets them
#   any-member-order  Debezium does not repeat the order of members inside these arrays
#   any-row-order     nor that of a snapshot's rows
#   topics            also compare how these topics were created
#
# The only differences allowed are events on which Debezium fails. errors.tolerance=all lets it drop them and go on.
#
#   extra             key: topic and value, for those that the relay publishes
#   parked            the number that become dead letters
parts:
  - &quiet extended.headers.enabled=false
  - &tolerant errors.tolerance=all
  - &string-key key.converter=org.apache.kafka.connect.storage.StringConverter
  - &string-value value.converter=org.apache.kafka.connect.storage.StringConverter
  - &json-key |
    key.converter=org.apache.kafka.connect.json.JsonConverter
    key.converter.schemas.enable=false
  - &json-value |
    value.converter=org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable=false
  - &expand transforms.outbox.table.expand.json.payload=true
  - &tombstones transforms.outbox.route.tombstone.on.empty.payload=true
  - &decode |
    transforms=decode,outbox
    transforms.decode.type=io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent
  - &orders |
    INSERT INTO outbox VALUES
      ('Order', '1', '{"total": 10.50, "note": "caf\u00e9 😀 \"x\"\n", "lines": [{"sku": "a", "n": 2}], "gone": null, "none": []}'),
      ('Customer', 'ü/"😀"', '{}'), ('Order', '1', '{"n": 2}'), ('Order', '', '"text"')
  - &nulls |
    INSERT INTO outbox VALUES ('Order', NULL, '{"a": 1}'), ('Order', 'no payload', NULL)
  - &text-table CREATE TABLE outbox (aggregatetype text, aggregateid text, payload text, id serial PRIMARY KEY)
  - &empties |
    INSERT INTO outbox VALUES ('Order', 'null', NULL), ('Order', 'empty', ''), ('Order', 'blank', E' \t\n'), ('Order', 'braces', '{}')
  - &bytea-table CREATE TABLE outbox (aggregatetype text, aggregateid text, payload bytea, id serial PRIMARY KEY)
  - &binaries INSERT INTO outbox VALUES ('Order', '1', '\x00fffe80fbff'), ('Order', '2', ''), ('Order', '3', NULL)
  - &routes |
    INSERT INTO outbox VALUES ('Order', '1', '1'), ('shop.Order', '2', '2'), ('ab', '3', '3'), ('Customer-v2', '4', '4')
  - &types-table |
    CREATE TYPE mood AS ENUM ('sad', 'ok');
    CREATE DOMAIN code AS varchar(9);
    CREATE TABLE outbox (aggregatetype text, aggregateid text, payload text, c char(4), u uuid, j json, e mood, dom code,
      i2 int2, i4 int4, i8 int8, b bool, f4 float4, f8 float8, n numeric(10,2), tiny numeric(20,10), v numeric, bin bytea,
      ts timestamp, ts3 timestamp(3), tz timestamptz, tz0 timestamptz(0), d date, t time, t3 time(3), ip inet,
      ta text[], ia int[], ua uuid[], na numeric(6,2)[], tsa timestamp[], id bigserial PRIMARY KEY)
  - &types |
    INSERT INTO outbox VALUES
      ('T', '1', 'p', 'ab', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a":  1}', 'ok', 'x', -2, 4, 9007199254740993, true, 1.1, 1e-5,
        12.34, 0.0000000123, 12.3400, '\x00ff', '2024-01-02 03:04:05.1234', '2024-01-02 03:04:05.12', '2024-01-02 03:04:05.1234+02',
        '2024-01-02 03:04:05+00', '2024-01-02', '03:04:05.1234', '03:04:05.12', '10.0.0.1', ARRAY['a', 'b "c" \ ,', NULL, '', 'NULL'], '{1,NULL}',
        '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{1.5}', '{"2024-01-02 03:04:05"}'),
      ('T', '2', 'p', '', NULL, 'null', 'sad', '', 0, 0, 0, false, 'NaN', '-Infinity', -1.28, 0, -1000, '',
        '1969-12-31 23:59:59.999999', '2024-01-02', '1900-01-01 00:00:00+00', '2024-01-02 00:00+00', '1969-12-31', '00:00', '23:59:59', '::1',
        '{}', '{}', '{}', '{}', '{}'),
      ('T', '3', 'p', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
        NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
  - &types-in-headers >-
    transforms.outbox.table.fields.additional.placement=c:header,u:header,j:header,e:header,dom:header,i2:header,i4:header,i8:header,b:header,
    f4:header,f8:header,n:header,tiny:header,v:header,bin:header,ts:header,ts3:header,tz:header,tz0:header,d:header,t:header,t3:header,ip:header,
    ta:header,ia:header,ua:header,na:header,tsa:header
  - &types-in-envelope >-
    transforms.outbox.table.fields.additional.placement=c:envelope,u:envelope,j:envelope,e:envelope,dom:envelope,i2:envelope,i4:envelope,
    i8:envelope,b:envelope,f4:envelope,f8:envelope,n:envelope,tiny:envelope,v:envelope,bin:envelope,ts:envelope,ts3:envelope,tz:envelope,
    tz0:envelope,d:envelope,t:envelope,t3:envelope,ip:envelope,ta:envelope,ia:envelope,ua:envelope,na:envelope,tsa:envelope
  - &modes-in-both >-
    transforms.outbox.table.fields.additional.placement=n:envelope,tiny:envelope,v:envelope,bin:envelope,ts:envelope,ts3:envelope,d:envelope,
    t:envelope,t3:envelope,n:header,tiny:header,v:header,bin:header,ts:header,ts3:header,d:header,t:header,t3:header
  - &events |
    SELECT emit('{"id": "e1", "type": "Created", "aggregatetype": "User", "aggregateid": "7", "payload": "{\"a\": 1.50, \"b\": null}"}'),
      emit('{"id": 2, "type": "Changed", "aggregatetype": "User", "aggregateid": 7, "payload": {"a": {"b": [1, 2]}, "c": null, "d": "😀"}}')
  - &messages |
    SELECT pg_logical_emit_message(true, 'outbox', 'text'), pg_logical_emit_message(true, 'audit', '\x00ff'::bytea),
      pg_logical_emit_message(true, 'outbox', '')

scenarios:
  # The shapes that most configs have.
  - name: defaults
    transactions: [*orders, *nulls]
  - name: renamed-columns
    config:
      - |
        transforms.outbox.table.field.event.id=event_id
        transforms.outbox.table.field.event.key=aggregate_id
        transforms.outbox.table.field.event.payload=Body
        transforms.outbox.table.field.event.type=no_such_column
        transforms.outbox.route.by.field=aggregate_type
        transforms.outbox.route.topic.replacement=${routedByValue}.events
        transforms.outbox.invented.option=1
        value.converter.schemas.enable=false
    table: |
      CREATE TABLE outbox (aggregate_type text NOT NULL, aggregate_id text NOT NULL, "Body" json NOT NULL, event_id bigserial PRIMARY KEY)
    transactions: [*orders]
  - name: expanded-with-type-header
    config: [*string-key, *json-value, *expand, "transforms.outbox.table.fields.additional.placement=type:header:eventType"]
    transactions: [*orders, *nulls]
  - name: json-without-schemas
    config: [*quiet, *json-key, *json-value]
    transactions: [*orders, *nulls]
  - name: strings-to-a-topic-column
    config: [*quiet, *string-key, *string-value, "transforms.outbox.route.topic.replacement=${routedByValue}"]
    transactions: [*orders, *nulls]
  - name: binary-data-with-heartbeats
    config:
      - *quiet
      - *string-key
      - |
        value.converter=io.debezium.converters.BinaryDataConverter
        value.converter.delegate.converter.type=org.apache.kafka.connect.json.JsonConverter
        value.converter.delegate.converter.type.schemas.enable=false
        heartbeat.interval.ms=700
    table: *bytea-table
    transactions: [*binaries]
  - name: many-headers
    config:
      - *string-key
      - *string-value
      - |
        transforms=outbox,version,source
        transforms.outbox.table.fields.additional.placement= id:header:ce_id , type:HEADER:ce_type,traceparent:header,id:header,tenant:header
        transforms.version.type=org.apache.kafka.connect.transforms.InsertHeader
        transforms.version.header=ce_specversion
        transforms.version.value.literal=1.0
        transforms.source.type=org.apache.kafka.connect.transforms.InsertHeader
        transforms.source.header=ce_source
        transforms.source.value.literal=/shop/orders
    before: ALTER TABLE outbox ADD traceparent text, ADD tenant int
    transactions:
      - INSERT INTO outbox VALUES ('Order', '1', '{}', 'Paid', DEFAULT, '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01', 7)
  - name: quarkus
    config:
      - *quiet
      - |
        tombstones.on.delete=false
        transforms.outbox.table.field.event.timestamp=timestamp
        transforms.outbox.tracing.span.context.field=tracingspancontext
        transforms.outbox.tracing.operation.name=read
        transforms.outbox.tracing.with.context.field.only=true
    table: |
      CREATE TABLE outbox (aggregatetype varchar(255) NOT NULL, aggregateid varchar(255) NOT NULL, payload varchar(8000),
        timestamp timestamp, tracingspancontext varchar(256), id uuid PRIMARY KEY DEFAULT next_id())
    timestamps: true
    transactions:
      - INSERT INTO outbox VALUES ('Order', '1', '{"a":1}', '2024-01-02 03:04:05.678999', 'traceparent=00-1-2-01'); DELETE FROM outbox
      - INSERT INTO outbox VALUES ('Order', '2', 'x', NULL)
  - name: hardened
    config:
      - *quiet
      - *string-key
      - *json-value
      - |
        publication.name=shop_outbox
        publication.autocreate.mode=filtered
        snapshot.mode=no_data
        heartbeat.interval.ms=700
        heartbeat.action.query=UPDATE beat SET n = n + 1
        predicates=outbox
        predicates.outbox.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
        predicates.outbox.pattern=.*\\.public\\.outbox
        transforms.outbox.predicate=outbox
        topic.creation.default.partitions=5
        topic.creation.default.replication.factor=1
        topic.creation.default.retention.ms=86400000
        topic.creation.groups=compacted
        topic.creation.compacted.include=outbox\\.event\\..*
        topic.creation.compacted.exclude=.*Order
        topic.creation.compacted.partitions=2
        topic.creation.compacted.cleanup.policy=compact
        producer.override.compression.type=gzip
        producer.override.linger.ms=1
    before: CREATE TABLE beat AS SELECT 0 AS n; INSERT INTO outbox VALUES ('Order', 'old', '{}')
    transactions: [*orders]
    topics: [outbox.event.Order, outbox.event.Customer]
  - name: regex-router-after
    config:
      - *quiet
      - *string-key
      - *string-value
      - |
        transforms=outbox,rename
        transforms.rename.type=org.apache.kafka.connect.transforms.RegexRouter
        transforms.rename.regex=outbox\\.event\\.([A-Z])(\\w+)
        transforms.rename.replacement=$2_$1$10\\-x
    transactions: [*routes]
  - name: two-outboxes
    config:
      - *string-key
      - |
        table.include.list=public.outbox,Shop.OutboxEvents
        predicates=shop
        predicates.shop.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
        predicates.shop.pattern=.*\\.Shop\\.OutboxEvents
        transforms=shop,outbox
        transforms.outbox.predicate=shop
        transforms.outbox.negate=true
        transforms.shop.predicate=shop
        transforms.shop.type=io.debezium.transforms.outbox.EventRouter
        transforms.shop.table.field.event.id=Id
        transforms.shop.table.field.event.key=Id
        transforms.shop.table.field.event.payload=Data
        transforms.shop.route.by.field=Kind
    before: |
      CREATE SCHEMA "Shop"; CREATE TYPE kind AS ENUM ('Paid', 'Sent');
      CREATE TABLE "Shop"."OutboxEvents" ("Kind" kind NOT NULL, "Data" json, "Id" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY)
    transactions: [*orders, 'INSERT INTO "Shop"."OutboxEvents" VALUES (''Paid'', ''{"a" :1}''), (''Sent'', NULL)']

  # Topics
  - name: route-regex
    config: [*quiet, *string-key, *string-value, 'transforms.outbox.route.topic.regex=(?<area>\\w+)\\.(.+)', "transforms.outbox.route.topic.replacement=$2.${area}"]
    transactions: [*routes]
  - name: route-regex-with-an-early-match
    config: [*quiet, *string-key, *string-value, "transforms.outbox.route.topic.regex=a|ab|(?i)o.*?", "transforms.outbox.route.topic.replacement=x$0x"]
    transactions: [*routes]
  - name: constant-topic
    config: [*quiet, *string-key, *string-value, transforms.outbox.route.topic.replacement=events, transforms.outbox.route.by.field=id]
    transactions: [*routes]

  # Placement
  - name: envelope-with-schemas
    config: [*quiet, *string-key, "transforms.outbox.table.fields.additional.placement=type:envelope:eventType,id:envelope"]
    transactions: [*orders, *nulls]
  - name: envelope-expanded
    config: [*quiet, *string-key, *expand, "transforms.outbox.table.fields.additional.placement=type:envelope", schema.name.adjustment.mode=avro, topic.prefix=1-shop]
    transactions: [*orders]
  - name: envelope-versions
    config: [*quiet, *string-key, "transforms.outbox.table.fields.additional.placement=type:envelope", transforms.outbox.table.field.event.schema.version=v, topic.delimiter=_]
    before: ALTER TABLE outbox ADD v int
    transactions:
      - INSERT INTO outbox (aggregatetype, aggregateid, v) VALUES ('A', '1', 1), ('B', '1', 2), ('C', '1', 1), ('D', '1', NULL)
  - name: partition-column
    config: [*quiet, *string-key, *string-value, "transforms.outbox.table.fields.additional.placement=p:partition"]
    before: ALTER TABLE outbox ADD p int DEFAULT 4
    transactions:
      - INSERT INTO outbox (aggregatetype, aggregateid, p) VALUES ('Order', '1', 0), ('Order', '1', 11), ('Order', '1', NULL), ('Order', NULL, 3)
  - name: missing-columns-ignored
    config:
      - *quiet
      - *string-key
      - transforms.outbox.table.field.additional.missing=ignore
      - transforms.outbox.table.fields.additional.placement=nope:header,nope:envelope,nope:partition,type:header,hidden:header
      - column.exclude.list=public.outbox.HIDDEN
    before: ALTER TABLE outbox ADD hidden text DEFAULT 'x'
  - name: column-defaults
    config:
      - *quiet
      - >-
        transforms.outbox.table.fields.additional.placement=s:header,s:envelope,f:envelope,n:envelope,i:envelope,neg:envelope,sum:envelope,b:envelope,
        ts:envelope,tz:envelope,tz2:envelope,d:envelope,e:envelope,bin:envelope,arr:envelope,v:envelope,fl:envelope,u:envelope,nul:envelope
    table: |
      CREATE TYPE mood AS ENUM ('sad', 'ok');
      CREATE TABLE outbox (aggregatetype text, aggregateid text DEFAULT 'nobody', payload jsonb DEFAULT '{"a": 1}', id serial PRIMARY KEY,
        s varchar(9) DEFAULT 'it''s', f text DEFAULT lower('X'), n numeric(6,2) DEFAULT 1.5, i int8 DEFAULT 7, neg int DEFAULT -1,
        sum int DEFAULT 1 + 1, b bool DEFAULT true, ts timestamp DEFAULT '2024-01-02 03:04:05', tz timestamptz DEFAULT CURRENT_TIMESTAMP,
        tz2 timestamptz(3) DEFAULT now(), d date DEFAULT CURRENT_DATE, e mood DEFAULT 'ok', bin bytea DEFAULT 'x', arr int[] DEFAULT '{1}',
        v numeric DEFAULT 2, fl float8 DEFAULT 2, u uuid DEFAULT gen_random_uuid(), nul varchar(3) DEFAULT NULL)
    transactions:
      - INSERT INTO outbox VALUES ('Order', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    last: INSERT INTO outbox (aggregatetype, aggregateid, id, tz, tz2, d, u) VALUES ('Order', 'the-end', 2, NULL, NULL, NULL, NULL)
  - name: null-with-default-kept
    config: [*quiet, *json-key, key.converter.replace.null.with.default=false, *json-value, value.converter.replace.null.with.default=false]
    before: ALTER TABLE outbox ALTER aggregateid SET DEFAULT 'nobody', ALTER payload SET DEFAULT '{}'
    transactions: [*nulls]
  - name: adjusted-column-names
    config: [*quiet, *string-key, field.name.adjustment.mode=avro, "transforms.outbox.table.fields.additional.placement=trace_id:envelope"]
    before: ALTER TABLE outbox ADD "trace-id" text DEFAULT 't'

  # Empty payloads
  - {name: empty-payloads, config: [*quiet, *json-key, *json-value, *expand], table: *text-table, transactions: [*empties]}
  - {name: tombstones, config: [*quiet, *json-key, *tombstones], table: *text-table, transactions: [*empties]}
  - name: tombstones-in-envelope
    config: [*quiet, *string-key, *json-value, *expand, *tombstones, "transforms.outbox.table.fields.additional.placement=id:envelope"]
    table: *text-table
    transactions: [*empties]

  # Expansion
  - name: expansion-keeping-nulls
    config:
      - *quiet
      - *string-key
      - *expand
      - transforms.outbox.table.json.payload.null.behavior=optional_bytes
      - transforms.outbox.table.json.payload.empty.array.behavior=optional_string
    transactions: [*orders]
  - name: expansion-unicode-names
    config: [*quiet, *string-key, *expand, transforms.outbox.field.name.adjustment.mode=avro_unicode]
    transactions: ['INSERT INTO outbox VALUES (''Order'', ''1'', ''{"ok": 1, "a_b": 2, "1é": {"x": 3}, "日😀": 4}'')']
  - name: expansion-edges
    config: [*quiet, *string-key, *json-value, *expand]
    table: *text-table
    any-member-order: true
    transactions:
      - |
        INSERT INTO outbox VALUES ('E', 'union', '{"l": [{"a": 1}, {"b": [2]}, {"b": [], "a": null}]}'), ('E', 'mixed', '{"l": [1, 2.5]}'),
          ('E', 'empty', '[]'), ('E', 'list', '[1, 2]'), ('E', 'huge', '{"n": 123456789012345678901}'),
          ('E', 'two types', '{"l": [{"p": 10}, {"p": 10.5}]}'), ('E', 'gap', '{"l": [{"a": 1}, {"b": 2}, null]}'),
          ('E', 'deep', repeat('{"a":', 100) || '1' || repeat('}', 100)), ('E', 'too deep', '{"a":' || repeat('[', 1000) || '1' || repeat(']', 1000) || '}')

  # Column types and converters
  - {name: types-in-headers, config: [*quiet, *string-key, *string-value, *types-in-headers], table: *types-table, transactions: [*types]}
  - {name: types-in-json, config: [*quiet, *string-key, *types-in-envelope], table: *types-table, transactions: [*types]}
  - {name: types-in-strings, config: [*quiet, *string-key, *string-value, *types-in-envelope], table: *types-table, transactions: [*types]}
  - name: modes-string-hex-connect
    config: [*quiet, *string-key, *modes-in-both, decimal.handling.mode=string, binary.handling.mode=hex, time.precision.mode=connect]
    table: *types-table
    transactions: [*types]
  - name: modes-double-base64-isostring
    config: [*quiet, *string-key, *modes-in-both, decimal.handling.mode=double, binary.handling.mode=base64, time.precision.mode=isostring]
    table: *types-table
    transactions: [*types]
  - name: modes-numeric-url-safe-nanoseconds
    config: [*quiet, *string-key, *modes-in-both, *json-value, value.converter.decimal.format=NUMERIC, binary.handling.mode=base64-url-safe, time.precision.mode=nanoseconds]
    table: *types-table
    transactions: [*types]
  - name: modes-microseconds
    config: [*quiet, *string-key, *modes-in-both, *json-value, time.precision.mode=microseconds, header.converter=org.apache.kafka.connect.storage.StringConverter]
    table: *types-table
    transactions: [*types]
  - name: modes-adaptive-time
    config: [*quiet, *string-key, *modes-in-both, *json-value, time.precision.mode=adaptive_time_microseconds]
    table: *types-table
    transactions: [*types]
  - name: connect-times-as-strings
    config: [*quiet, *string-key, *string-value, *modes-in-both, time.precision.mode=connect]
    table: *types-table
    transactions: [*types]
  - name: extreme-values
    config:
      - *quiet
      - *string-key
      - *json-value
      - transforms.outbox.table.fields.additional.placement=ts:envelope,ts3:envelope,tz:envelope,d:envelope,n:envelope,v:envelope,ea:envelope,x:envelope
    table: *types-table
    before: ALTER TABLE outbox ADD ea mood[], ADD x xml
    transactions:
      - |
        INSERT INTO outbox (aggregatetype, aggregateid, ts, ts3, tz, d, n, v, ea, x) VALUES
          ('T', '1', 'infinity', 'infinity', 'infinity', 'infinity', 'NaN', 'NaN', '{ok}', '<a/>'),
          ('T', '1', '-infinity', '-infinity', '-infinity', '-infinity', -99999999.99, 1e30, NULL, NULL),
          ('T', '1', '9999-12-31 23:59:59.999999', '0001-01-01', '0001-01-01 00:00+00', '0001-01-01', 1.28, 0.000, NULL, NULL),
          ('T', '1', '0044-03-15 BC', '10000-01-01', '10000-01-01 00:00+00', '1500-01-01', 0, -0.5, NULL, NULL)
  - {name: json-headers, config: [header.converter=org.apache.kafka.connect.json.JsonConverter, *string-key, *string-value], transactions: []}
  - name: json-headers-without-schemas
    config: [*quiet, *string-key, *string-value, *types-in-headers, header.converter=JsonConverter, header.converter.schemas.enable=false]
    table: *types-table
    transactions: [*types]
  - name: uuid-key
    config: [*quiet, *string-value, transforms.outbox.table.field.event.key=id]
    transactions: [*routes]
  - name: integer-key
    config: [*quiet, *json-key, *string-value, transforms.outbox.table.field.event.key=id]
    table: *text-table
    transactions: [*routes]
  - name: more-arrays-and-domains
    config:
      - *quiet
      - *string-key
      - >-
        transforms.outbox.table.fields.additional.placement=ba:envelope,fa:envelope,da:envelope,ja:envelope,la:envelope,va:envelope,za:envelope,
        ea:envelope,dn:envelope,du:envelope,dj:envelope,dd:envelope,de:envelope,dt:envelope,r:envelope,dr:envelope,net:envelope,mac:envelope,o:envelope,
        ba:header,fa:header,da:header,ja:header,la:header,va:header,za:header,ea:header,dn:header,r:header
    before: |
      CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN amount AS numeric(8,3); CREATE DOMAIN ref AS uuid; CREATE DOMAIN doc AS jsonb;
      CREATE DOMAIN label AS text NOT NULL DEFAULT 'none'; CREATE DOMAIN feeling AS mood; CREATE DOMAIN moment AS timestamp(3);
      ALTER TABLE outbox ADD ba bool[], ADD fa float8[], ADD da date[], ADD ja jsonb[], ADD la int8[], ADD va varchar(5)[], ADD za timestamptz[],
        ADD ea mood[], ADD dn amount, ADD du ref, ADD dj doc, ADD dd label, ADD de feeling, ADD dt moment, ADD r int4range, ADD dr daterange,
        ADD net cidr, ADD mac macaddr, ADD o oid
    transactions:
      - |
        INSERT INTO outbox VALUES ('T', '1', '1', DEFAULT, DEFAULT, '{t,f}', '{1.5,1e20}', '{2024-01-02}', ARRAY['{"a": "b"}'::jsonb], '{9007199254740993}',
          '{é}', '{"2024-01-02 03:04:05.1+02"}', '{ok,sad}', 1.5, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a":1}', 'x', 'ok', '2024-01-02 03:04:05.12',
          '[1,5)', '[2024-01-02,2024-02-01)', '10.0.0.0/8', '08:00:2b:01:02:03', 7)
  - name: rarer-text-types
    config:
      - *quiet
      - *string-key
      - >-
        transforms.outbox.table.fields.additional.placement=ci:envelope,q:envelope,m8:envelope,r8:envelope,rn:envelope,rt:envelope,
        ia:envelope,sa:envelope,ra:envelope,ca:envelope,xa:envelope,ta:envelope,bya:envelope,bya:header
    before: |
      CREATE EXTENSION citext;
      ALTER TABLE outbox ADD ci citext DEFAULT 'Ab', ADD q "char" DEFAULT 'q', ADD m8 macaddr8 DEFAULT '08:00:2b:01:02:03:04:05',
        ADD r8 int8range DEFAULT '[1,2]', ADD rn numrange DEFAULT '(1.50,)', ADD rt tsrange DEFAULT '[2024-01-02 03:04:05,)',
        ADD ia inet[] DEFAULT '{::1}', ADD sa int2[] DEFAULT '{1}', ADD ra float4[] DEFAULT '{1.1}', ADD ca char(2)[] DEFAULT '{a}',
        ADD xa int4range[] DEFAULT '{"[1,2)"}', ADD ta time[] DEFAULT '{03:04:05.5}', ADD bya bytea[] DEFAULT ARRAY['\x00ff'::bytea]
  - name: unread-columns-of-other-types
    config: [*quiet, *string-key, *string-value]
    before: |
      CREATE TYPE pair AS (a int, b int);
      ALTER TABLE outbox ADD i interval DEFAULT '1 day', ADD p point DEFAULT '(1,2)', ADD c pair DEFAULT '(1,2)', ADD m int[] DEFAULT '{{1}}',
        ADD twice text GENERATED ALWAYS AS (aggregateid || aggregateid) STORED, ADD gone int;
      ALTER TABLE outbox DROP gone; INSERT INTO outbox VALUES ('Order', 'old', '0')
  - name: settings-of-the-database
    config: [*quiet, *string-key, *string-value, *types-in-headers]
    table: *types-table
    before: |
      DO $$BEGIN
        EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Kathmandu''; ALTER DATABASE %1$I SET datestyle = ''SQL, DMY'';
          ALTER DATABASE %1$I SET extra_float_digits = -3', current_database());
      END$$
    transactions: [*types]
  - name: decimal-key-and-array-payload
    config: [*quiet, *expand]
    table: CREATE TABLE outbox (aggregatetype uuid, aggregateid numeric(12), payload text[], id timestamptz)
    transactions:
      - INSERT INTO outbox VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 128, '{"{}",b}', '2024-01-02 03:04:05Z')
    last: INSERT INTO outbox VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', -129, '{the-end}', NULL)
  - name: timestamp-column-in-nanoseconds
    config: [*quiet, *string-key, *string-value, transforms.outbox.table.field.event.timestamp=at, time.precision.mode=nanoseconds]
    before: ALTER TABLE outbox ADD at timestamp DEFAULT '2024-01-02 03:04:05.9999'
    timestamps: true
    transactions:
      - |
        INSERT INTO outbox (aggregatetype, aggregateid, at)
        VALUES ('T', '1', '1970-01-01'), ('T', '1', '1969-12-31 23:59:59.9995'), ('T', '1', '1969-12-31 23:59:59.999')
  - name: byte-arrays
    config: [*quiet, key.converter=org.apache.kafka.connect.converters.ByteArrayConverter, value.converter=org.apache.kafka.connect.converters.ByteArrayConverter,
      header.converter=org.apache.kafka.connect.converters.ByteArrayConverter, transforms.outbox.table.field.event.id=aggregateid]
    table: CREATE TABLE outbox (aggregatetype text, aggregateid bytea, payload bytea)
    transactions: [*binaries]
  - name: debeziums-byte-array-converter
    config:
      - *quiet
      - *string-key
      - value.converter=io.debezium.converters.ByteArrayConverter
      - value.converter.delegate.converter.type=org.apache.kafka.connect.json.JsonConverter
    table: *bytea-table
    transactions: [*binaries]
  - name: binary-data-of-json
    config:
      - *quiet
      - key.converter=io.debezium.converters.BinaryDataConverter
      - key.converter.delegate.converter.type=org.apache.kafka.connect.storage.StringConverter
      - value.converter=io.debezium.converters.BinaryDataConverter
      - value.converter.delegate.converter.type=org.apache.kafka.connect.json.JsonConverter
    transactions: [*orders, *nulls]

  # Other operations
  - name: updates-and-deletes
    config: [*string-key, *string-value, transforms.outbox.table.op.invalid.behavior=error]
    before: CREATE PUBLICATION dbz_publication FOR ALL TABLES
    transactions:
      - *routes
      - UPDATE outbox SET payload = '5'
      - UPDATE outbox SET id = next_id() WHERE aggregateid = '1'
      - DELETE FROM outbox WHERE aggregateid = '2'
      - BEGIN; INSERT INTO outbox VALUES ('Order', 'rolled back'); ROLLBACK
      - TRUNCATE outbox
      - ALTER TABLE outbox REPLICA IDENTITY FULL; INSERT INTO outbox VALUES ('Order', '9', '9')
      - UPDATE outbox SET payload = '10'
      - UPDATE outbox SET id = next_id()
  - name: key-update-in-a-new-publication
    config: [*quiet, *string-key, *string-value, header.converter=org.apache.kafka.connect.json.JsonConverter, publication.autocreate.mode=filtered]
    transactions:
      - INSERT INTO outbox VALUES ('Order', '1', '1')
      - UPDATE outbox SET id = next_id()
  - name: key-update-of-a-large-row
    config: [*quiet, *string-key, *string-value, unavailable.value.placeholder=gone, transforms.outbox.table.field.event.payload=big]
    table: *text-table
    before: |
      ALTER TABLE outbox ADD big text; ALTER TABLE outbox ALTER big SET STORAGE EXTERNAL;
      CREATE PUBLICATION dbz_publication FOR ALL TABLES
    transactions:
      - INSERT INTO outbox (aggregatetype, aggregateid, big) VALUES ('Order', '1', repeat('x', 2100))
      - UPDATE outbox SET id = 100
      - ALTER TABLE outbox REPLICA IDENTITY FULL
      - UPDATE outbox SET id = 101
  - name: skipped-updates
    config: [*quiet, *string-key, *string-value, "skipped.operations=u,d,t", transforms.outbox.table.op.invalid.behavior=fatal]
    before: CREATE PUBLICATION dbz_publication FOR ALL TABLES
    transactions: [*routes, "UPDATE outbox SET payload = '4'", "UPDATE outbox SET id = next_id() WHERE aggregateid = '1'"]
  - name: fatal-updates
    config: [*quiet, *tolerant, *string-key, *string-value, transforms.outbox.table.op.invalid.behavior=fatal, publication.autocreate.mode=filtered]
    transactions: [*routes, "UPDATE outbox SET payload = '5' WHERE aggregateid = '1'"]
    parked: 1
  - name: savepoints
    config: [*quiet, *string-key, *string-value, skipped.operations=none, exactly.once.support=requested]
    transactions:
      - |
        BEGIN; INSERT INTO outbox VALUES ('Order', '1', '1'); SAVEPOINT a; INSERT INTO outbox VALUES ('Order', '1', '2'); ROLLBACK TO a;
        INSERT INTO outbox VALUES ('Order', '1', '3'); DELETE FROM outbox; COMMIT
  - name: columns-change
    config: [*quiet, *string-key]
    transactions:
      - INSERT INTO outbox VALUES ('Order', '1', '{}')
      - ALTER TABLE outbox ALTER payload TYPE text
      - INSERT INTO outbox VALUES ('Order', '1', 'text')

  # Tables, snapshots and publications
  - name: table-patterns
    config: [*quiet, *string-key, *string-value, 'table.include.list=PUBLIC\\.outbox, shop\\.outbox_\\d{1\\,2}']
    before: &more-tables |
      CREATE SCHEMA shop; CREATE TABLE shop.outbox_1 (LIKE outbox INCLUDING ALL); CREATE TABLE shop.outbox_1x (LIKE outbox INCLUDING ALL);
      CREATE TABLE other (LIKE outbox INCLUDING ALL)
    transactions:
      - &in-more-tables INSERT INTO shop.outbox_1 VALUES ('A', '1'); INSERT INTO shop.outbox_1x VALUES ('B', '1'); INSERT INTO other VALUES ('C', '1')
  - name: tables-excluded
    config: [*quiet, *string-key, *string-value, table.include.list=, table.exclude.list=public.other]
    before: *more-tables
    transactions: [*in-more-tables]
  - name: schemas-excluded
    config: [*quiet, *string-key, *string-value, table.include.list=, schema.exclude.list=shop]
    before: *more-tables
    transactions: [*in-more-tables]
  - name: schemas-and-columns-included
    config:
      - *quiet
      - *string-key
      - *string-value
      - |
        table.include.list=.*outbox.*
        schema.include.list=public
        column.include.list=public.outbox.(id|aggregate.*|payload)
        transforms.outbox.table.fields.additional.placement=type:header
        transforms.outbox.table.field.additional.missing=ignore
    before: *more-tables
    transactions: [*in-more-tables]
  - name: table-created-later
    config: [*quiet, *string-key, *string-value, table.include.list=public.outbox.*]
    transactions: ["CREATE TABLE outbox_2 (LIKE outbox INCLUDING ALL)", "INSERT INTO outbox_2 VALUES ('A', '1', '1')"]
  - name: filtered-publication-is-reset
    config: [*quiet, *string-key, *string-value, publication.autocreate.mode=filtered]
    before: CREATE TABLE other (id int); CREATE PUBLICATION dbz_publication FOR TABLE other
  - name: publication-of-the-dba
    config: [*quiet, *string-key, *string-value, publication.autocreate.mode=disabled, publication.name=own]
    before: CREATE PUBLICATION own FOR TABLE outbox WITH (publish = 'insert')
  - name: publication-without-tables
    config: [*quiet, *string-key, *string-value, publication.autocreate.mode=no_tables, snapshot.mode=no_data]
    transactions: [ALTER PUBLICATION dbz_publication ADD TABLE outbox]
  - name: partitions-by-their-own-names
    config: [*quiet, *string-key, *string-value, table.include.list=public.outbox_.*]
    table: &partitioned |
      CREATE TABLE outbox (aggregatetype text, aggregateid text, payload text, id serial PRIMARY KEY) PARTITION BY HASH (id);
      CREATE TABLE outbox_0 PARTITION OF outbox FOR VALUES WITH (MODULUS 1, REMAINDER 0)
  - name: partitions-by-their-root
    config: [*quiet, *string-key, *string-value, publish.via.partition.root=true, publication.autocreate.mode=filtered]
    table: *partitioned
  - {name: snapshot-initial, config: [*json-key], before: *orders, any-row-order: true}
  - {name: snapshot-when-needed, config: [*quiet, *string-key, *string-value, *types-in-headers, snapshot.mode=when_needed], table: *types-table, before: *types}
  - {name: snapshot-always, config: [*quiet, *string-key, *string-value, snapshot.mode=always], before: *routes}
  - name: snapshot-by-configuration
    config:
      - *quiet
      - *string-key
      - *string-value
      - |
        snapshot.mode=configuration_based
        snapshot.mode.configuration.based.snapshot.data=true
        snapshot.mode.configuration.based.snapshot.schema=true
        snapshot.mode.configuration.based.start.stream=true
        snapshot.include.collection.list=public.outbox
    before: *routes
  - name: snapshot-only
    config: [*quiet, *string-key, *string-value, snapshot.mode=initial_only]
    before: INSERT INTO outbox VALUES ('Order', 'the-end', '1')
    last: SELECT
  - name: snapshot-override
    config:
      - *quiet
      - *string-key
      - *string-value
      - snapshot.select.statement.overrides=public.outbox
      - snapshot.select.statement.overrides.public.outbox=SELECT * FROM public.outbox WHERE type <> 'Sent' ORDER BY payload
    before: INSERT INTO outbox VALUES ('Order', '1', '3', 'New'), ('Order', '1', '2', 'Sent'), ('Order', '1', '1', 'New')

  # Transforms and predicates
  - name: filter-and-predicates
    config:
      - *quiet
      - *string-key
      - *string-value
      - *tombstones
      - |
        table.include.list=public.outbox,public.other
        predicates=other,tombstone,marked,customer
        predicates.other.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
        predicates.other.pattern=.*other
        predicates.customer.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
        predicates.customer.pattern=.*Customer
        predicates.tombstone.type=org.apache.kafka.connect.transforms.predicates.RecordIsTombstone
        predicates.marked.type=org.apache.kafka.connect.transforms.predicates.HasHeaderKey
        predicates.marked.name=mark
        transforms=others,early,outbox,tombstones,mark,rename
        transforms.others.type=org.apache.kafka.connect.transforms.Filter
        transforms.others.predicate=other
        transforms.early.type=org.apache.kafka.connect.transforms.InsertHeader
        transforms.early.header=early
        transforms.early.value.literal=007
        transforms.tombstones.type=org.apache.kafka.connect.transforms.Filter
        transforms.tombstones.predicate=tombstone
        transforms.mark.type=org.apache.kafka.connect.transforms.InsertHeader
        transforms.mark.header=mark
        transforms.mark.value.literal={"a": [1.50, "x"]}
        transforms.mark.predicate=customer
        transforms.rename.type=org.apache.kafka.connect.transforms.RegexRouter
        transforms.rename.regex=.*
        transforms.rename.replacement=unmarked
        transforms.rename.predicate=marked
        transforms.rename.negate=true
    before: CREATE TABLE other (id int)
    transactions: [*orders, *nulls, INSERT INTO other VALUES (1)]
  - name: typed-constant-headers
    config:
      - *quiet
      - *string-key
      - *string-value
      - header.converter=org.apache.kafka.connect.json.JsonConverter
    constants: ['1.23456789012', '70000', 'true', '2024-01-02', '1.2.3']
  - name: awkward-constant-headers
    config:
      - *quiet
      - *string-key
      - *string-value
    constants: ['"quoted"', '1e3', '+5', '.5', '1.50', '-0', 'TRUE', 'null', '[a, b]', '{"a": null}', '[]', '12:30:00.000Z', '2024-01-02T03:04:05.000Z', '2024-01-02T03:04:05Z',
      '123456789012345678901234567890', '0x1F', 'application/json; charset=utf-8', 'a,b:c', 'a\"b', 'NaN', '1_000', '{a}', '00', 'true story', '1.0.0-rc', '["x", 1]', '0.1', '3000000000.5']
  - name: heartbeats-through-transforms
    config:
      - *string-key
      - *json-value
      - |
        heartbeat.interval.ms=700
        transforms=before,outbox,after
        transforms.before.type=org.apache.kafka.connect.transforms.RegexRouter
        transforms.before.regex=(.*)
        transforms.before.replacement=eu.$1
        transforms.after.type=org.apache.kafka.connect.transforms.RegexRouter
        transforms.after.regex=(.*)
        transforms.after.replacement=$1.v1
    constants: [all]
  - {name: heartbeats-with-schemas, config: [*quiet, heartbeat.interval.ms=700, topic.heartbeat.prefix=beats, topic.delimiter=-]}
  - {name: heartbeats-as-strings, config: [*quiet, *string-key, *string-value, heartbeat.interval.ms=700, topic.heartbeat.name=pulse]}

  # Logical messages
  - {name: message-topic, config: [*quiet, "message.prefix.include.list=AUD.*"], transactions: [*messages]}
  - name: message-topic-without-schemas
    config: [*json-key, *json-value, value.converter.replace.null.with.default=false, binary.handling.mode=hex]
    transactions: [*messages, "SELECT pg_logical_emit_message(false, 'loose', 'x')"]
  - {name: message-topic-as-strings, config: [*quiet, *string-key, *string-value, message.prefix.exclude.list=audit], transactions: [*messages]}
  - name: decoded-messages
    config: [*decode, *string-key, *json-value, *expand, message.prefix.include.list=outbox, "transforms.outbox.table.fields.additional.placement=type:header"]
    transactions: [*events, "SELECT pg_logical_emit_message(true, 'audit', 'x')"]
  - name: decoded-messages-with-schemas
    config: [*decode, transforms.decode.fields.null.include=true, "transforms.outbox.table.fields.additional.placement=type:envelope,payload:header"]
    transactions:
      - *events
      - SELECT emit('{"id":null,"type":null,"aggregatetype":"User","aggregateid":null,"payload":null}')
      - SELECT pg_logical_emit_message(false, 'outbox', '{"id":"l","type":"t","aggregatetype":"Loose","aggregateid":{"a":1},"payload":[{"a":1}]}')
  - name: messages-without-a-table
    config: [*decode, *quiet, *string-key, *string-value]
    table: SELECT
    transactions: [*events]
    last: SELECT emit('{"id":"z","aggregatetype":"User","aggregateid":"the-end","payload":"x"}')

  # Where Debezium fails
  - name: undecodable-messages
    config: [*decode, *quiet, *tolerant, *string-key, *json-value]
    transactions:
      - |
        SELECT emit('not JSON'), emit('[1]'), emit('{"id": "1", "aggregatetype": "A", "aggregateid": "no payload"}'),
          emit('{"id": "2", "aggregatetype": "A", "aggregateid": "mixed", "payload": {"l": [1, "x"]}}')
    extra: {mixed: 'outbox.event.A {"l": [1, "x"]}'}
    parked: 3
  - name: unroutable-rows
    config: [*quiet, *tolerant, *string-key, *string-value, "table.include.list=public.outbox,public.narrow,public.numbered"]
    before: CREATE TABLE narrow (id int, aggregatetype text); CREATE TABLE numbered (aggregatetype int, aggregateid text, payload text, id int)
    transactions:
      - INSERT INTO outbox VALUES (NULL, '1', '1'); INSERT INTO narrow VALUES (1, 'A'); INSERT INTO numbered VALUES (7, 'numbered', 'x', 1)
    extra: {numbered: outbox.event.7 x}
    parked: 2
  - name: text-under-a-byte-converter
    config: [*quiet, *tolerant, *string-key, value.converter=org.apache.kafka.connect.converters.ByteArrayConverter, "table.include.list=public.outbox,public.texts"]
    table: *bytea-table
    before: CREATE TABLE texts (aggregatetype text, aggregateid text, payload jsonb, id int)
    transactions: ['INSERT INTO texts VALUES (''A'', ''text'', ''{"a":1}'', 1)']
    extra: {text: 'outbox.event.A {"a": 1}'}
  - name: zoned-timestamp-column
    config: [*quiet, *tolerant, *string-key, *string-value, transforms.outbox.table.field.event.timestamp=at, "table.include.list=public.outbox,public.zoned"]
    before: |
      ALTER TABLE outbox ADD at timestamp(0) DEFAULT '2024-01-02 03:04:05';
      CREATE TABLE zoned (aggregatetype text, aggregateid text, payload text, id int, at timestamptz)
    timestamps: true
    transactions: ["INSERT INTO zoned VALUES ('A', 'zoned', 'x', 1, now())"]
    extra: {zoned: outbox.event.A x}
  - name: older-spelling-of-missing-columns
    config:
      - *quiet
      - *tolerant
      - *string-key
      - *string-value
      - |
        table.include.list=public.outbox,public.untyped
        transforms.outbox.table.fields.additional.placement=type:header
        transforms.outbox.table.fields.additional.error.on.missing=false
    before: CREATE TABLE untyped (aggregatetype text, aggregateid text, payload text, id int)
    transactions: ["INSERT INTO untyped VALUES ('A', 'untyped', 'x', 1)"]
    extra: {untyped: outbox.event.A x}
