# The runner writes these requests in every format.
name: web
timezone: Asia/Shanghai

sources:
  requests:
    kafka: {topic: requests}
    format: json
    columns: {client: varchar, ts: timestamp, method: varchar, path: varchar, status: integer, bytes: bigint, agent: varchar}
    time: ts
