SELECT date_trunc('hour', ts) AS hour, count(*) AS sales, sum(cents) AS cents
FROM sales
GROUP BY ALL
