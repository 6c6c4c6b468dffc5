SELECT ts::date AS day, country, count(*) AS orders, count(DISTINCT customer) AS buyers, sum(amount) AS revenue
FROM orders
GROUP BY ALL
