name: signaling
timezone: Asia/Shanghai

sources:
  signals:
    files: landing/signals/*
    kafka: {topic: signaling.signals}
    format: json
    columns:
      event_id: varchar
      ts: timestamp
      subscriber: varchar
      cell_id: integer
      kind: varchar
      ok: boolean
      latency_ms: integer
      bytes: bigint
    time: ts
    id: [event_id]

tables:
  cells: {files: ref/cells.csv, key: [cell_id]}

views:
  last_seen: {lookup: [subscriber]}
