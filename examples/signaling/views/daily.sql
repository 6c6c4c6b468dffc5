SELECT ts::date AS day, count(*) AS events, count(DISTINCT subscriber) AS subscribers, sum(bytes) AS bytes
FROM signals
GROUP BY ALL
