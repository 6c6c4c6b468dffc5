SELECT ts::date AS day, till, min(wait_ms) AS shortest, max(wait_ms) AS longest, avg(wait_ms) AS usual
FROM sales
GROUP BY ALL
