SELECT sku, sum(quantity) AS quantity, min(cents) AS cheapest, max(cents) AS dearest
FROM sales
GROUP BY ALL
