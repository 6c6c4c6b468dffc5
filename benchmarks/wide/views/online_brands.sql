SELECT brand, region, sum(cents) AS cents
FROM sales
WHERE channel = 'online'
GROUP BY ALL
