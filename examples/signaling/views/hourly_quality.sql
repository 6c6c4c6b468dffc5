SELECT
    date_trunc('hour', ts) AS hour,
    city,
    radio,
    count(*) AS events,
    count(DISTINCT subscriber) AS subscribers,
    round(100 * count(*) FILTER (ok) / count(*), 2) AS success_percent,
    round(avg(latency_ms), 1) AS avg_ms,
    max(latency_ms) AS worst_ms
FROM signals LEFT JOIN cells USING (cell_id)
GROUP BY ALL
