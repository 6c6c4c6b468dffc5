SELECT date_trunc('hour', ts) AS hour, region, sum(cents) AS cents, max(cents) AS largest
FROM sales
GROUP BY ALL
