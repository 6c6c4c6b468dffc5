-- Each paragraph is a view, and must give the answer that plain DuckDB gives.

SELECT k, count(*) AS c FROM events GROUP BY k

SELECT k, count(*), sum(n), avg(x), min(ts), max(price) FROM events GROUP BY 1

SELECT count(), count(1), count(n), count(DISTINCT n), sum(DISTINCT n), avg(DISTINCT n), max(DISTINCT n) FROM events

SELECT count(*) AS c, sum(n) AS s, count(DISTINCT k) AS d, arg_max(k, id) AS a FROM events WHERE false

SELECT k, count(*) AS c FROM events WHERE false GROUP BY ALL;

select K, COUNT(*) as "Big Count", Sum(E.N) "a""b" from EVENTS e group by e.k ; -- done

/* first */ SELECT k, -- the key
  count(*) AS c FROM "events" GROUP BY "K" -- no line end

FROM events SELECT upper(k) AS u, sum(n) AS s GROUP BY u

FROM events

SELECT u: upper(k), c: count(*) FROM e: events GROUP BY u

SELECT UPPER(events.k) AS u, count(*) AS c FROM events GROUP BY upper(k)

SELECT n % 2 AS n, count(*) AS c FROM events GROUP BY n

SELECT n % 2 AS n, count(*) AS c FROM events GROUP BY ALL

SELECT n + 1 AS m, m * 2 AS twice, count(*) AS c FROM events WHERE m > 2 GROUP BY m

SELECT -n AS n, count(*) AS c FROM events WHERE n > 1 GROUP BY 1

SELECT k, sum(n) AS s, s * 2 AS twice, s // 4 AS quarter, s / count(*) AS mean FROM events GROUP BY k

SELECT k, sum(n) AS n FROM events GROUP BY k HAVING n > 5

SELECT k, sum(n) AS n FROM events GROUP BY k HAVING sum(n) > 5

SELECT -n AS n, count(*) AS c FROM events GROUP BY n HAVING n > 1

SELECT -n AS n, count(*) AS c FROM events GROUP BY 1 HAVING n < -1

SELECT -n AS n, count(*) AS c FROM events GROUP BY ALL HAVING n < -1

SELECT n AS m, -sum(id) AS n FROM events GROUP BY ALL HAVING n > 1

SELECT n AS m, -sum(id) AS n FROM events GROUP BY 1 HAVING n > 1

SELECT n + 1 AS m, -sum(id) AS n FROM events GROUP BY n + 1 HAVING n + 1 > 2

SELECT count(*) AS c FROM events HAVING c > 100

SELECT 1 AS one FROM events HAVING count(*) > 1

SELECT k, sum(n) AS n FROM events GROUP BY k ORDER BY n DESC, k LIMIT 2

SELECT k, -sum(n) AS n FROM events GROUP BY k ORDER BY sum(n), k

SELECT -n AS n, count(*) AS c FROM events GROUP BY n ORDER BY n

SELECT -n AS n, count(*) AS c FROM events GROUP BY n ORDER BY n + 0

SELECT -n AS n, count(*) AS c FROM events GROUP BY n ORDER BY events.n

SELECT -id AS id FROM events ORDER BY id + 0 LIMIT 3

SELECT k AS n, n AS k, count(*) AS c FROM events GROUP BY ALL ORDER BY k NULLS FIRST, n DESC

SELECT k, count(*) AS c FROM events GROUP BY k ORDER BY ALL DESC LIMIT 2 OFFSET 1

SELECT k, count(*) AS c FROM events GROUP BY k ORDER BY 2 DESC, 1 FETCH FIRST 2 ROWS ONLY

SELECT k FROM events GROUP BY k ORDER BY max(id) DESC LIMIT 1 + 1

SELECT k, 3 AS three, sum(id) AS s FROM events GROUP BY k ORDER BY three, k DESC

SELECT 'all' AS tag, k, count(*) AS c FROM events GROUP BY ALL ORDER BY tag, k

SELECT 'all' AS tag, count(*) AS c FROM events WHERE false GROUP BY ALL

SELECT 'all' AS tag, count(*) AS c FROM events WHERE false GROUP BY tag

SELECT 7 AS seven, count(*) AS c FROM events GROUP BY 1

SELECT NULL AS nothing, k, count(*) AS c FROM events GROUP BY ALL

SELECT 1 AS one FROM events GROUP BY ALL

SELECT 1 AS one FROM events

SELECT DISTINCT 1 AS one FROM events WHERE false

SELECT count(*) AS c FROM events GROUP BY ()

SELECT count(*) AS c FROM events GROUP BY k

SELECT k, n, count(*) AS c FROM events GROUP BY (k, n)

SELECT k, count(*) AS c FROM events GROUP BY k, k, 1

SELECT k, count(*) AS c, c + 1 AS more FROM events GROUP BY ALL

SELECT k || '!' AS loud, length(k) + count(*) AS c FROM events GROUP BY k

SELECT DISTINCT k FROM events

SELECT DISTINCT k, n % 2 AS odd FROM events ORDER BY k DESC, odd LIMIT 3

SELECT DISTINCT count(*) AS c FROM events GROUP BY k

SELECT k, n FROM events WHERE n IS NOT NULL

SELECT k FROM events ORDER BY id DESC LIMIT 3

SELECT * EXCLUDE (ts, x) FROM events

SELECT e.*, c.country FROM events e JOIN customers c USING (k)

SELECT * FROM events LEFT JOIN customers USING (k)

SELECT c.*, count(*) AS events FROM events LEFT JOIN customers c USING (k) GROUP BY ALL

SELECT * EXCLUDE (e.k) FROM events e LEFT JOIN customers c ON e.k = c.k

SELECT * EXCLUDE (c.k) FROM events e LEFT JOIN customers c ON e.k = c.k

SELECT k, c.k AS matched, count(*) AS events FROM events LEFT JOIN customers c USING (k) GROUP BY ALL

SELECT country, sum(n * weight) AS s FROM events NATURAL JOIN customers GROUP BY ALL

SELECT country, count(*) AS c FROM events, customers WHERE n > weight GROUP BY ALL

SELECT a.country, b.country AS other, count(*) AS c
FROM events e JOIN customers a USING (k) LEFT JOIN customers b ON e.n = b.weight GROUP BY ALL

SELECT k, count(*) AS c FROM events SEMI JOIN customers USING (k) GROUP BY k

SELECT upper(k) AS country, count(*) AS c FROM events ANTI JOIN customers USING (k) GROUP BY country

SELECT * FROM events SEMI JOIN customers USING (k)

SELECT home, count(*) AS c FROM events e ASOF JOIN moves m ON e.k = m.k AND e.ts >= m.since GROUP BY ALL

SELECT home, since::date AS day, count(*) AS c
FROM events e ASOF LEFT JOIN moves m ON e.k = m.k AND e.ts >= m.since GROUP BY ALL

SELECT CASE WHEN n > 2 THEN 'big' WHEN n IS NULL THEN NULL ELSE 'small' END AS size, count(*) AS c
FROM events GROUP BY size

SELECT CASE k WHEN 'a' THEN sum(n) ELSE count(*) END AS v, k FROM events GROUP BY k

SELECT k, count(*) FILTER (n > 1) AS a, sum(n) FILTER (WHERE ok) AS b, count(DISTINCT n) FILTER (NOT ok) AS c,
  arg_max(n, id) FILTER (ok) AS d, avg(price) FILTER (n BETWEEN 1 AND 3) AS e, min(k) FILTER (k LIKE 'a%') AS f
FROM events GROUP BY k

SELECT k, max_by(n, id) AS a, min_by(n, id) AS b, argmax(x, id) AS c, mean(n) AS d FROM events GROUP BY k

SELECT sum(ok::int) AS a, sum(ok) AS b, min(ok) AS c, max(day) AS d, sum(price) AS e, sum(x::float) AS f FROM events

SELECT count(NULL::int) AS a, max('z') AS b, sum(1) AS c, sum(1.5) AS d, count(DISTINCT 1) AS e FROM events

SELECT count(DISTINCT (k, n)) AS pairs FROM events

SELECT count(DISTINCT [n, id % 2]) AS a, max({'n': n, 'k': k}) AS b, min([k]) AS c FROM events

SELECT list_transform([n, 1], lambda v: v + id) AS l FROM events

SELECT k, list_transform([1, 2], lambda k: k + 1) AS l, count(*) AS c FROM events GROUP BY k

SELECT n, list_transform([10, 20], lambda k0: k0 + n) AS l, count(*) AS c FROM events GROUP BY n

SELECT k, list_transform([10, sum(n)], lambda a0: a0 + sum(n)) AS l FROM events GROUP BY k

SELECT list_transform([ts + INTERVAL 3 DAY], lambda ts: ts::date) AS l FROM events

SELECT n + 1 AS m, list_transform([10], lambda n: n + m) AS l FROM events

SELECT list_transform([1, 2], lambda n: n * 2) AS l, count(*) AS c FROM events WHERE false GROUP BY ALL

SELECT list_reduce([n, 2, 3], lambda a, b: a * b) AS p, [v + 1 FOR v IN [n, id] IF v > 1] AS l FROM events

SELECT list_transform([{'a': n}], lambda s: s.a) AS l FROM events

SELECT list_transform([[n]], lambda v: list_transform(v, lambda v: v + 1)) AS l FROM events

SELECT {'a': k, 'b': n % 2} AS s, count(*) AS c FROM events GROUP BY ALL

SELECT struct_pack(k, n) AS s, count(*) AS c FROM events GROUP BY k, n

SELECT struct_pack(a := k, total := sum(n)) AS s FROM events GROUP BY k

SELECT to_json(struct_pack(k, n)) AS j, count(*) AS c FROM events GROUP BY k, n

SELECT json_object('k', k)->>'k' AS j, k[1:1] AS head, string_split(k, '|')[2] AS tail, count(*) AS c
FROM events GROUP BY ALL

SELECT (k).upper() AS u, count(*) AS c FROM events GROUP BY ALL

SELECT ts::date AS day, count(*) AS c FROM events GROUP BY day, ts::date

SELECT date(ts) AS d, date_trunc('hour', ts) AS h, date_trunc('month', ts) AS m, count(*) AS c FROM events GROUP BY ALL

SELECT CAST(ts AS DATE) AS d, count(*) AS c FROM events GROUP BY ts::date

SELECT ts::timestamp AS wall, ts::timestamp(0) AS rounded, try_cast(ts AS date) AS d, ts::varchar AS t FROM events

SELECT hour(ts) AS h, strftime(ts, '%Y-%m') AS m, extract(dow FROM ts) AS w, count(*) AS c FROM events GROUP BY ALL

SELECT date_trunc('week', day) AS w, date_trunc('month', ts::date) AS m, count(*) AS c FROM events GROUP BY ALL

SELECT date_trunc('day', ts AT TIME ZONE 'Asia/Tokyo') AS d, count(*) AS c FROM events GROUP BY ALL

SELECT time_bucket(INTERVAL 15 MINUTE, ts) AS q, time_bucket('5 minutes', ts) AS f, count(*) AS c
FROM events GROUP BY ALL

SELECT time_bucket(INTERVAL 1 DAY, ts, 'Asia/Tokyo') AS d, count(*) AS c FROM events GROUP BY ALL

SELECT time_bucket(INTERVAL 1 DAY, ts, INTERVAL 6 HOUR) AS d, count(*) AS c FROM events GROUP BY ALL

SELECT date_trunc(CASE WHEN ok THEN 'hour' ELSE 'day' END, ts) AS t, count(*) AS c FROM events GROUP BY ALL

SELECT k, date_trunc('day', max(ts)) AS d, max(ts) - min(ts) AS span, max(ts::date) AS last FROM events GROUP BY k

SELECT ts - day::timestamp AS gap, ts::timestamp::time AS clock, encode(k) AS raw, md5(k)::uuid AS u FROM events

SELECT n::hugeint * 100000000000000000000 AS big, sum(id::hugeint) AS s FROM events GROUP BY ALL

SELECT md5_number(k)::varchar AS a, md5_number_lower(k) AS b, count(*) AS c FROM events GROUP BY ALL

SELECT 170141183460469231731687303715884105727 - n AS huge, count(*) AS c FROM events GROUP BY ALL

SELECT x / 0 AS ratio, count(*) AS c, max(x / 0) AS m FROM events GROUP BY ALL

SELECT 1e-7 * n AS a, 0.1 + n AS b, -(-n) AS c, n - -1 AS d, 2 ** n AS e, 'it''s' AS f, E'a\nb' AS g FROM events

SELECT n IN (1, 2) AS a, n NOT IN (1, NULL) AS b, k IS DISTINCT FROM 'a' AS c, k SIMILAR TO 'a.*' AS d,
  NOT ok IS TRUE AS e, k NOT ILIKE 'A!%' ESCAPE '!' AS f, try(k::int) AS g, coalesce(n, id) AS h FROM events

SELECT k AS k1, n AS k0, sum(id) AS s0, count(*) AS a0, min(x) AS x0 FROM events GROUP BY ALL ORDER BY k0, k1

SELECT k, round(100.0 * count(*) FILTER (ok) / count(*), 1) AS pct, list_sum([sum(n), 1]) AS s FROM events GROUP BY k

SELECT n + 1 AS m, sum(m) AS s FROM events GROUP BY ALL

SELECT k, sum(n) AS s FROM events GROUP BY k HAVING k != 'a' AND s > 0 AND count(DISTINCT n) > 0

SELECT count(*) AS c FROM events WHERE n

(SELECT k, count(*) AS c FROM events GROUP BY k)

SELECT arg_max(k, (ts, id)) AS a, arg_min(k, (day, (n, id))) AS b FROM events

SELECT time_bucket(INTERVAL 1 HOUR, min(ts)) AS t, date_trunc('month', max(day)) AS m FROM events

SELECT json_object('a', n) AS j, j -> 'a' AS a FROM events

SELECT {'a': k} AS s, s['a'] AS a, (s).a AS b, count(*) AS c FROM events GROUP BY k

SELECT k, count(*) AS c FROM events GROUP BY k ORDER BY 1 + 1, k DESC

SELECT DISTINCT k FROM events ORDER BY length(k), k

SELECT k AS tag, count(*) AS c FROM events GROUP BY k HAVING tag != 'b' ORDER BY upper(tag) DESC

SELECT n AS v, id AS v2, v + v2 AS n FROM events WHERE v > 1 ORDER BY n, v

SELECT max(n) AS id, min(id) AS n FROM events GROUP BY k HAVING max(id) > 3 AND n > 1 ORDER BY id, 2

SELECT n + id AS a, id + n AS b, count(*) AS c FROM events GROUP BY n + id, id + n

SELECT k = 'a' AS a, k = 'A' AS b, sum(n * 1.0) AS c, sum(n * 1.00) AS d FROM events GROUP BY ALL

SELECT max(price::decimal(9,1)) AS a, max(price::decimal(9,2)) AS b, max(k::varchar) AS c FROM events

SELECT '2026-03-02' AS cut, ts >= cut AS later, count(*) AS c FROM events GROUP BY ALL

SELECT 1 AS a, n::tinyint + a AS b FROM events

SELECT 'x' AS tag, n FROM events GROUP BY 'x', n

SELECT k, arg_max(n, id) AS a, arg_max(x, id) AS b, arg_max(price, id) FILTER (NOT ok) AS c FROM events GROUP BY k

SELECT arg_max([n, NULL], id) AS a, arg_min({'k': k}, x + id) AS b, arg_max(id, id) AS c FROM events

SELECT min(ts - TIMESTAMPTZ '2026-01-01') AS a, count(DISTINCT to_days(n)) AS b, max(ts::timestamp_ns) AS c FROM events

SELECT map {'n': n} AS m, [n, id]::bigint[2] AS a, k::json AS j FROM events WHERE k IS NULL

SELECT avg(n::hugeint) AS a, avg(x::float) AS b, avg(price) AS c, avg(n::utinyint) AS d, sum(n::ubigint) AS e FROM events

SELECT e.ts::date AS day, m.since::date AS moved, count(*) AS c FROM events e JOIN moves m USING (k) GROUP BY ALL

SELECT count(*) AS c FROM events e LEFT JOIN moves m ON e.ts::date = m.since::date AND e.k = m.k WHERE m.k IS NULL

SELECT home, country, count(*) AS c FROM events JOIN (customers JOIN moves USING (k)) USING (k) GROUP BY ALL

SELECT customers.k, events.country FROM events AS customers JOIN customers AS events USING (k)

SELECT ts::date AS ts, count(*) AS c FROM events WHERE ts::date > '2026-03-01' GROUP BY 1 ORDER BY ts DESC

SELECT k, count(*) AS c FROM events GROUP BY k ORDER BY k OFFSET 2

SELECT k, count(*) AS c FROM events GROUP BY k ORDER BY k LIMIT 0

SELECT k, count(*) AS c FROM events GROUP BY k ORDER BY k LIMIT ALL

SELECT nullif(sum(n), 5) AS a, if(count(*) > 1, k, 'few') AS b, ifnull(k, '-') AS c FROM events GROUP BY k

SELECT n, x, count(*) AS c FROM events GROUP BY GROUPING SETS ((n, x))
