SELECT store, till, count(*) AS sales
FROM sales
GROUP BY ALL
