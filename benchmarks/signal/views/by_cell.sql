SELECT date_trunc('hour', ts) AS hour, cell_id, count(*) AS events, sum(bytes) AS bytes
FROM signals
GROUP BY ALL
