SELECT customer, max(ts) AS last_seen, arg_max(store, ts) AS store, arg_max(cents, ts) AS cents
FROM sales
GROUP BY ALL
