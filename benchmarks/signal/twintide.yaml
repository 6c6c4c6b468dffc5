# The runner gives every copy of this project a name and a topic of its own.
name: signal
timezone: Asia/Shanghai

sources:
  signals:
    kafka: {topic: signals}
    format: json
    columns:
      event_id: bigint
      ts: timestamp
      msisdn: varchar
      kind: varchar
      province: varchar
      cell_id: integer
      bytes: bigint
      latency_ms: integer
      ip: varchar
    time: ts
    id: [event_id]
