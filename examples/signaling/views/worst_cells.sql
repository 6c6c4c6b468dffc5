SELECT cell_id, city, count(*) AS handovers, count(*) FILTER (NOT ok) AS failures
FROM signals JOIN cells USING (cell_id)
WHERE kind = 'handover'
GROUP BY ALL
HAVING failures > 0
ORDER BY failures DESC
LIMIT 5
