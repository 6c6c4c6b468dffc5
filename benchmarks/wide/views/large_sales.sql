SELECT ts::date AS day, region, count(*) AS sales, sum(cents) AS cents
FROM sales
WHERE cents > 20000
GROUP BY ALL
