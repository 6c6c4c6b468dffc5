SELECT ts::date AS day, province, count(*) AS events, count(DISTINCT msisdn) AS subscribers
FROM signals
GROUP BY ALL
