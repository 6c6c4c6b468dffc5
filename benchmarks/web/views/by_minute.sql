SELECT date_trunc('minute', ts) AS minute, method, status, count(*) AS requests, sum(bytes) AS bytes
FROM requests
GROUP BY ALL
