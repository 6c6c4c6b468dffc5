SELECT ts::date AS day, campaign, sum(discount) AS discount, count(*) AS sales
FROM sales
GROUP BY ALL
