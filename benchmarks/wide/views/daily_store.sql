SELECT ts::date AS day, store, count(*) AS sales, sum(cents) AS cents, sum(cost) AS cost
FROM sales
GROUP BY ALL
