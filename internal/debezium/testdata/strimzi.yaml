apiVersion: v1
kind: ConfigMap
---
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: orders
spec:
  class: io.debezium.connector.postgresql.PostgresConnector
  tasksMax: 1
  config:
    tasks.max: 1
    plugin.name: pgoutput
    database.hostname: db
    database.port: 6432
    database.user: dbz
    database.password: hunter2
    database.dbname: shop
    topic.prefix: shop
    table.include.list: public.outbox
    transforms: outbox
    transforms.outbox.type: io.debezium.transforms.outbox.EventRouter
    transforms.outbox.route.topic.replacement: ${routedByValue}.events
    transforms.outbox.table.expand.json.payload: true
    transforms.outbox.table.fields.additional.placement: type:header:eventType, tenant:header
