SELECT subscriber, min(ts) AS first_at, max(ts) AS last_at, arg_max(cell_id, ts) AS last_cell
FROM signals
GROUP BY ALL
