SELECT ts::date AS day, payment, channel, count(*) AS sales, sum(tax) AS tax
FROM sales
GROUP BY ALL
