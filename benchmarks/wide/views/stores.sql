SELECT store, count(*) AS sales, sum(cents) AS cents, avg(score) AS score
FROM sales
GROUP BY ALL
