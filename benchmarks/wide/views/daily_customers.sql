SELECT ts::date AS day, region, count(DISTINCT customer) AS customers
FROM sales
GROUP BY ALL
