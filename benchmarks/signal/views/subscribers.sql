SELECT
    msisdn,
    max(ts) AS last_seen,
    arg_max(cell_id, ts) AS cell_id,
    arg_max(kind, ts) AS kind,
    arg_max(ip, ts) AS ip
FROM signals
GROUP BY ALL
