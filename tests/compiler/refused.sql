-- Each paragraph is a view that is refused, and then the message.

SELECT k,
  median(n) FROM events GROUP BY k
--> views/v.sql:2:3: median() can't be merged between the stream and the batch layer. Use count, sum, avg, min, max, arg_min, arg_max.

SELECT 'é' AS é, string_agg(k) FROM events
--> views/v.sql:1:18: string_agg() can't be merged between the stream and the batch layer. Use count, sum, avg, min, max, arg_min, arg_max.

SELECT geomean(x) FROM events
--> views/v.sql:1:8: geomean() can't be merged between the stream and the batch layer. Use count, sum, avg, min, max, arg_min, arg_max.

SELECT count_if(ok) FROM events
--> views/v.sql:1:8: count_if() can't be merged between the stream and the batch layer. Use count, sum, avg, min, max, arg_min, arg_max.

SELECT max(n, 3) FROM events
--> views/v.sql:1:8: max() can be merged only with 1 argument.

SELECT sum(n ORDER BY id) FROM events
--> views/v.sql:1:8: sum() takes no ORDER BY here. Use arg_min or arg_max for the first or last value.

SELECT avg(ts) FROM events
--> views/v.sql:1:8: only numbers can be averaged in a view. Use avg(epoch(value)).

SELECT sum(n) OVER () FROM events
--> views/v.sql:1:8: a view can't use window functions. Do that in a query over the view.

SELECT k FROM events QUALIFY true
--> views/v.sql:1:22: a view can't use QUALIFY. Do that in a query over the view.

SELECT k FROM events WHERE n IN (SELECT 1)
--> views/v.sql:1:28: a view can't have a subquery. Join a reference table, or filter in a query over the view.

WITH e AS (FROM events) FROM e
--> views/v.sql:1:1: a view can't use WITH. Write the expressions in the SELECT itself.

FROM events UNION ALL FROM events
--> views/v.sql:1:13: a view is one SELECT. Make a view of each side, and combine them in a query.

SELECT k, count(*) FROM events GROUP BY ROLLUP (k)
--> views/v.sql:1:41: a view has one grouping. Group by all the keys, and roll up with `query VIEW --by`.

SELECT DISTINCT ON (k) k, n FROM events
--> views/v.sql:1:8: use arg_max for DISTINCT ON.

FROM events LIMIT 10%
--> views/v.sql:1:13: give LIMIT a number of rows.

FROM events USING SAMPLE 3
--> views/v.sql:1:19: a sample differs between runs. Filter on a column instead.

FROM events WHERE ts > now() - INTERVAL 1 DAY
--> views/v.sql:1:24: now reads the clock, so the layers would disagree. Use the event's time, or filter in a query.

FROM events WHERE day = current_date
--> views/v.sql:1:25: current_date reads the clock, so the layers would disagree. Use the event's time, or filter in a query.

SELECT age(ts) FROM events
--> views/v.sql:1:8: age reads the clock, so the layers would disagree. Use the event's time, or filter in a query.

SELECT random() FROM events
--> views/v.sql:1:8: random() isn't the same on every run, so the layers would disagree. Compute it from the event.

SELECT current_setting('timezone') FROM events
--> views/v.sql:1:8: current_setting() isn't the same on every run, so the layers would disagree. Compute it from the event.

SELECT k COLLATE nocase FROM events
--> views/v.sql:1:8: a view can't use COLLATE. Compare lower(text) or strip_accents(text).

FROM events WHERE k = $k
--> views/v.sql:1:23: a view can't have parameters. Group by the column, and filter in a query over the view.

SELECT #1 FROM events
--> views/v.sql:1:8: write the column's name.

SELECT __period FROM events
--> views/v.sql:1:8: names that start with __ are Twintide's own.

SELECT unnest([n]) FROM events
--> views/v.sql:1:8: a view can't use unnest(). Do that in a query over the view.

SELECT k.upper() FROM events
--> views/v.sql:1:8: write the call as upper(value, …).

SELECT COLUMNS('^n') FROM events
--> views/v.sql:1:8: a view can use * and EXCLUDE, but no other pattern. List the columns.

SELECT * REPLACE (n + 1 AS n) FROM events
--> views/v.sql:1:8: a view can use * and EXCLUDE, but no other pattern. List the columns.

SELECT k FROM events WHERE COLUMNS(*) IS NOT NULL
--> views/v.sql:1:36: a view can use * and EXCLUDE, but no other pattern. List the columns.

SELECT id, n FROM events ORDER BY COLUMNS('n') LIMIT 1
--> views/v.sql:1:35: a view can use * and EXCLUDE, but no other pattern. List the columns.

SELECT e::varchar AS whole FROM events e
--> views/v.sql:1:8: e is a whole row. List its columns.

SELECT k::enum('a') AS e FROM events
--> views/v.sql:1:8: the type ENUM('a') can't be stored. Cast it to another type.

SELECT count(NULL) FROM events
--> views/v.sql:1:14: the type "NULL" can't be stored. Cast it to another type.

SELECT k, n AS K FROM events
--> views/v.sql: two columns are named K. Rename one with AS.

SELECT 1
--> views/v.sql: a view reads FROM a source by its name, joined to reference tables by theirs.

FROM event
--> views/v.sql:1:6: there is no source or table event. Did you mean events?

FROM customers
--> views/v.sql:1:6: a view's FROM starts with a source. Choose from: clicks, events.

FROM events JOIN clicks USING (ts)
--> views/v.sql:1:18: a view reads one source. Make a view of each, and join them in a query.

FROM events FULL JOIN customers USING (k)
--> views/v.sql:1:23: this join needs all events at once. Use JOIN or LEFT JOIN.

FROM events RIGHT JOIN customers USING (k)
--> views/v.sql:1:24: this join needs all events at once. Use JOIN or LEFT JOIN.

FROM events POSITIONAL JOIN customers
--> views/v.sql:1:29: this join needs all events at once. Use JOIN or LEFT JOIN.

FROM (FROM events)
--> views/v.sql:1:6: a view reads FROM a source by its name, joined to reference tables by theirs.

FROM range(3)
--> views/v.sql:1:6: a view reads FROM a source by its name, joined to reference tables by theirs.

FROM events PIVOT (count(*) FOR k IN ('a'))
--> views/v.sql:1:6: a view reads FROM a source by its name, joined to reference tables by theirs.

SELECT k,
  nn FROM events
--> views/v.sql:2:3: Referenced column "nn" not found in FROM clause! Candidate bindings: "n"

SELECT k, n, count(*) FROM events GROUP BY k
--> views/v.sql:1:11: column "n" must appear in the GROUP BY clause or must be part of an aggregate function. Either add it to the GROUP BY list, or use ANY_VALUE("n") if the exact value of "n" is not important.

SELECT k FROM events GROUP BY 2
--> views/v.sql: GROUP BY term out of range - should be between 1 and 1

SELECT sum(k) FROM events
--> views/v.sql:1:8: No function matches the given name and argument types 'sum(VARCHAR)'. You might need to add explicit type casts.

SELECT sum() FROM events
--> views/v.sql:1:8: No function matches the given name and argument types 'sum()'. You might need to add explicit type casts.

SELECT k
FROM events WHERE
GROUP BY k
--> views/v.sql:3:1: syntax error at or near "GROUP".

SELECT 'open FROM events
--> views/v.sql:1:8: unterminated string literal.

FROM events; FROM events
--> views/v.sql: only one SELECT statement can be used here.

DELETE FROM events
--> views/v.sql: only one SELECT statement can be used here.

DESCRIBE events
--> views/v.sql: a view reads FROM a source by its name, joined to reference tables by theirs.

VALUES (1)
--> views/v.sql:1:9: a view reads FROM a source by its name, joined to reference tables by theirs.

-- nothing yet
--> views/v.sql: only one SELECT statement can be used here.

SELECT date_trunc('fortnight', ts) AS t, count(*) FROM events GROUP BY t
--> views/v.sql: extract specifier "fortnight" not recognized

SELECT time_bucket(INTERVAL 0 MINUTE, ts) AS t, count(*) FROM events GROUP BY t
--> views/v.sql:1:8: time can't be cut this way. Period must be greater than 0

SELECT date_trunc('day', n) AS t FROM events
--> views/v.sql: No function matches the given name and argument types 'date_trunc(STRING_LITERAL, INTEGER)'. You might need to add explicit type casts.

SELECT date_trunc('day', k) AS t FROM events
--> views/v.sql: No function matches the given name and argument types 'date_trunc(STRING_LITERAL, VARCHAR)'. You might need to add explicit type casts.

FROM events LIMIT -1
--> views/v.sql:1:19: LIMIT/OFFSET cannot be negative

SELECT DISTINCT k FROM events ORDER BY id LIMIT 1
--> views/v.sql:1:40: with DISTINCT, a row has no single value of this. Order by the view's columns.

SELECT n + 1 AS m, n + 2 AS "" FROM events
--> views/v.sql:1:29: zero-length delimited identifier.

FROM events, customers LIMIT (SELECT 1)
--> views/v.sql:1:30: a view can't have a subquery. Join a reference table, or filter in a query over the view.

SELECT k FROM events e(a, b)
--> views/v.sql:1:15: a view reads FROM a source by its name, joined to reference tables by theirs.

SELECT k FROM events WHERE é = 1
--> views/v.sql:1:28: Referenced column "é" not found in FROM clause! Candidate bindings: "day"
