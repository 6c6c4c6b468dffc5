# The benchmark's project. The runner gives every run a name and a topic of its own.
name: "${BENCH_NAME}"
timezone: Asia/Shanghai

sources:
  signals:
    kafka: {topic: "${BENCH_TOPIC}"}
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

profiles:
  stack:
    archive: .twintide/archive
    spark: {master: "local[2]"}
