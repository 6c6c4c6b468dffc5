SELECT date_trunc('hour', ts) AS hour, path, count(*) AS requests, max(bytes) AS largest
FROM requests
GROUP BY ALL
