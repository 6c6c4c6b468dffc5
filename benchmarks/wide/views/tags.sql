SELECT tag3, tag4, sum(count3) AS total, max(count4) AS most, avg(count5) AS usual
FROM sales
GROUP BY ALL
