SELECT
    date_trunc('minute', ts) AS minute,
    province,
    kind,
    count(*) AS events,
    sum(bytes) AS bytes,
    min(latency_ms) AS min_latency,
    max(latency_ms) AS max_latency,
    avg(latency_ms) AS avg_latency
FROM signals
GROUP BY ALL
