SELECT ts::date AS day, agent, count(*) AS requests, count(DISTINCT client) AS clients
FROM requests
GROUP BY ALL
