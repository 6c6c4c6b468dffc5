SELECT category, count(DISTINCT sku) AS products
FROM sales
GROUP BY ALL
