SELECT date_trunc('hour', ts) AS hour, channel, count(*) AS sales, avg(wait_ms) AS wait
FROM sales
GROUP BY ALL
