SELECT ts::date AS day, supplier, sum(grams) AS grams, sum(cost) AS cost
FROM sales
GROUP BY ALL
