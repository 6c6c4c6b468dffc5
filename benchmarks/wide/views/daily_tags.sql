SELECT ts::date AS day, tag1, tag2, sum(count1) AS first_count, sum(count2) AS second_count
FROM sales
GROUP BY ALL
