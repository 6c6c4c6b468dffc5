SELECT ts::date AS day, category, sum(quantity) AS quantity, sum(cents - discount) AS net
FROM sales
GROUP BY ALL
