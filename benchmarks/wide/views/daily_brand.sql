SELECT ts::date AS day, brand, sum(cents) AS cents, avg(margin) AS margin
FROM sales
GROUP BY ALL
