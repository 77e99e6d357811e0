-- One query on each line. Both engines must give the same types, and the same rows in the same order.
-- Scans and constants
SELECT * FROM s.t ORDER BY id
SELECT count(*), count(n) FROM s.t
SELECT count(*) FROM s.t
SELECT * FROM s.empty
SELECT count(*), min(word) FROM s.empty
SELECT id FROM s.t WHERE id > 100
SELECT id FROM s.t WHERE false
SELECT id FROM (SELECT * FROM s.rare) q ORDER BY id
SELECT key, bytes, clock, "odd ""name'" FROM s.rare ORDER BY key
SELECT id FROM s.rare WHERE key > '80000000-0000-0000-0000-000000000000' AND bytes = '\x00ff' AND clock < '02:00'
SELECT 1, 1.50, -0.05, 'it''s', NULL, true, 'NaN'::real, date '2020-01-01', 1 AS a, 2 AS a
SELECT 1e300::float8
SELECT id, '''); SELECT 1; --', '\', '$1 ? {x}' FROM s.t WHERE word = 'it''s "q" \ %'
SELECT * FROM (VALUES (1, 'a'), (2, NULL), (NULL, 'c')) v(a, b) ORDER BY a
-- Arithmetic
SELECT n / 2, n % 2, 7 / id, n % -1, -n, n + id, n * 3 - 1, abs(n) FROM s.t ORDER BY id
SELECT CASE WHEN n <> 0 THEN 14 / n END, n / nullif(n, 0) FROM s.t ORDER BY id
SELECT n / (id - 4), price / (id - 4) FROM s.t ORDER BY id
SELECT price + price, price - 0.001, price * price, price * n, price * (1 - price), -price FROM s.t ORDER BY id
SELECT price / 3, n / 3.0, 1 / price, price / price, price / -7 FROM s.t ORDER BY id
SELECT wide / 7000000000000000000000001, wide / wide, price / wide FROM s.t WHERE id <> 2 ORDER BY id
SELECT round(price), round(price, 1), round(wide, 9), round(n, 1), floor(price) FROM s.t ORDER BY id
SELECT ceil(price) FROM s.t ORDER BY id
SELECT x + 1, x * -1, x / 3, r * r, r + x, -x, round(x), round(r), ceil(x), floor(x), abs(x) FROM s.t ORDER BY id
SELECT x / 0 FROM s.t WHERE id IN (2, 4) ORDER BY id
-- Casts
SELECT price::bigint, price::numeric(20, 1), price::float8, wide::float8, n::numeric(5, 2), big::float8 FROM s.t ORDER BY id
SELECT x::int, r::int FROM s.t WHERE id IN (1, 3, 4, 5) ORDER BY id
SELECT n::text, price::text, wide::text, ok::text, day::text, r::float8, ok::int FROM s.t ORDER BY id
SELECT ts::date, tz::date, day::timestamp, tz::timestamp, ts::timestamptz FROM s.t ORDER BY id
-- NaN and the two zeros
SELECT id FROM s.t WHERE x > 100 ORDER BY id
SELECT id FROM s.t WHERE x = 'NaN' OR r = 0 ORDER BY id
SELECT id FROM s.t WHERE x <> 2.5 ORDER BY id
SELECT id, x = x, x = 0, x < 0, x BETWEEN 0 AND 3, x IN (0, 2.5), isnan(x) FROM s.t ORDER BY x DESC, id
SELECT x, count(*) FROM s.t GROUP BY x ORDER BY x
SELECT DISTINCT x FROM s.t ORDER BY x
SELECT min(x), max(x), min(r), max(r), count(DISTINCT x) FROM s.t
SELECT g, min(x), max(x) FROM s.t GROUP BY g ORDER BY g
SELECT a.id, b.id FROM s.t a JOIN s.t b ON a.x = b.x ORDER BY 1, 2
SELECT nullif(x, 0), CASE x WHEN 0 THEN 1 END FROM s.t ORDER BY id
SELECT id FROM s.t WHERE x IN (SELECT r FROM s.t) ORDER BY id
SELECT max(x) OVER (ORDER BY id), min(x) OVER (PARTITION BY g) FROM s.t ORDER BY id
-- NULLs
SELECT id FROM s.t ORDER BY n, id
SELECT id FROM s.t ORDER BY n DESC, id
SELECT id FROM s.t ORDER BY g NULLS FIRST, n DESC NULLS LAST
SELECT ok IS TRUE, ok IS NOT FALSE, ok IS UNKNOWN, NOT ok, ok AND n > 0, ok OR NULL, g IS DISTINCT FROM 'a' FROM s.t ORDER BY id
SELECT n IN (7, NULL), n NOT IN (7, 2), n NOT BETWEEN 0 AND 5, coalesce(n, big, -1), greatest(n, 1, NULL), least(price, 2) FROM s.t ORDER BY id
SELECT CASE g WHEN 'a' THEN price WHEN 'b' THEN n END, CASE WHEN ok THEN word ELSE 'no' END FROM s.t ORDER BY id
-- Text
SELECT word FROM s.t ORDER BY word
SELECT concat(g, NULL, word, n), concat_ws('-', g, word), g || word, g || n, length(word), octet_length(word), md5(word) FROM s.t ORDER BY id
SELECT substr(word, 0, 3), substr(word, -2), substring(word FROM 2 FOR 5), left(word, 2), left(word, -2), right(word, 3), right(word, -1) FROM s.t ORDER BY id
SELECT trim(word), ltrim(word), rtrim(word, 'lo '), replace(word, 'l', 'LL'), split_part(word, ' ', 2) FROM s.t ORDER BY id
SELECT strpos(word, 'e'), position('' IN word), starts_with(word, 'a'), length('a\n' || g) FROM s.t ORDER BY id
SELECT word LIKE 'a\_b', word LIKE '%\%', word LIKE '%\\%', word NOT LIKE '_e%', word LIKE '' FROM s.t ORDER BY id
SELECT word ILIKE '%STRA_E%', word ILIKE '%i%', word NOT ILIKE 'A\_B', word ILIKE '%.%' FROM s.t ORDER BY id
-- Dates
SELECT extract(year FROM day), extract(dow FROM day), extract(week FROM day), extract(doy FROM ts), extract(quarter FROM tz) FROM s.t ORDER BY id
SELECT date_part('hour', tz), date_part('minute', ts), extract(second FROM ts), date_part('month', day) FROM s.t ORDER BY id
SELECT date_trunc('month', day), date_trunc('week', ts), date_trunc('quarter', tz), date_trunc('day', tz), date_trunc('second', ts) FROM s.t ORDER BY id
SELECT day - date '2020-01-01', day + 1, day - 31 FROM s.t ORDER BY id
SELECT day + interval '1 month', ts - interval '1 year 2 days 3 hours', tz + interval '1 month 1 second' FROM s.t ORDER BY id
SELECT id FROM s.t WHERE tz >= '2021-01-03' AND tz < now() + interval '100 years' AND day <= ts ORDER BY id
-- Aggregates and windows
SELECT sum(n), sum(big), sum(price), avg(n), avg(big), avg(price), min(word), max(day), bool_and(ok), bool_or(ok) FROM s.t
SELECT g, count(DISTINCT n), sum(DISTINCT n), sum(n) FILTER (WHERE ok), avg(price) FILTER (WHERE id < 3) FROM s.t GROUP BY g ORDER BY g
SELECT sum(x), avg(x), sum(r) FROM s.t WHERE id IN (1, 4, 5) AND r <> 0.1::real
SELECT n / 2, count(*) FROM s.t GROUP BY 1 HAVING count(*) < 3 ORDER BY count(*) DESC, 1
SELECT 'all', count(*) FROM s.empty GROUP BY 1
SELECT g, string_agg(word, ',' ORDER BY id DESC) FROM s.t GROUP BY g ORDER BY g
SELECT DISTINCT g FROM s.t ORDER BY g DESC
SELECT DISTINCT ON (g) g, id FROM s.t ORDER BY g, id DESC
SELECT row_number() OVER (ORDER BY n DESC, id), rank() OVER (ORDER BY n), dense_rank() OVER (PARTITION BY g ORDER BY n), cume_dist() OVER (ORDER BY n), percent_rank() OVER (ORDER BY n) FROM s.t ORDER BY id
SELECT sum(n) OVER (ORDER BY g), count(*) OVER (), avg(price) OVER (PARTITION BY g), sum(n) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM s.t ORDER BY id
SELECT lag(n) OVER w, lead(n, 2, -1) OVER w, first_value(word) OVER w, last_value(n) OVER w, nth_value(n, 2) OVER w FROM s.t WINDOW w AS (ORDER BY id) ORDER BY id
SELECT g, sum(price) / sum(sum(price)) OVER () FROM s.t GROUP BY g ORDER BY g
-- Order and limits
SELECT word FROM s.t ORDER BY -id LIMIT 3 OFFSET 1
SELECT id + 1 FROM (SELECT * FROM s.t ORDER BY id DESC LIMIT 4) q WHERE id <> 5
SELECT id FROM (SELECT id FROM s.t ORDER BY id OFFSET 2) q ORDER BY id DESC LIMIT 2
SELECT id FROM s.t LIMIT 0
-- Joins and subqueries
SELECT t.id, u.id FROM s.t t, s.u u WHERE t.g = u.g AND t.n >= u.n ORDER BY 1, 2
SELECT id, t.g, u.g FROM s.t t LEFT JOIN s.u u USING (id) ORDER BY 1
SELECT t.id, u.id FROM s.t t RIGHT JOIN s.u u ON t.n = u.n AND t.ok ORDER BY 1, 2
SELECT t.id, u.id, u.one FROM s.t t FULL JOIN (SELECT *, 1 AS one FROM s.u) u ON t.id = u.id ORDER BY 1, 2
SELECT t.id, u.id FROM s.t t JOIN s.u u ON t.g IS NOT DISTINCT FROM u.g ORDER BY 1, 2
SELECT id FROM s.t WHERE id IN (SELECT id FROM s.u) ORDER BY id
SELECT id FROM s.t WHERE id NOT IN (SELECT id FROM s.u) ORDER BY id
SELECT id FROM s.t WHERE n NOT IN (SELECT id FROM s.u WHERE id > 1) ORDER BY id
SELECT id FROM s.t a WHERE NOT EXISTS (SELECT 1 FROM s.t b WHERE b.g = a.g AND b.id > a.id) ORDER BY id
SELECT id, (SELECT count(*) FROM s.u WHERE u.id = t.id), (SELECT max(n) FROM s.u) FROM s.t ORDER BY id
SELECT id FROM s.t a WHERE price > (SELECT avg(price) FROM s.t b WHERE b.g = a.g) ORDER BY id
SELECT id FROM s.t a WHERE price >= (SELECT 0.2 * sum(price) / count(price) FROM s.t b WHERE b.g = a.g) ORDER BY id
WITH w AS (SELECT * FROM s.t) SELECT a.word, b.price FROM w a, w b WHERE a.id = 1 AND b.id = 5
-- Set operations
SELECT g FROM s.t UNION SELECT g FROM s.u UNION ALL SELECT g FROM s.u ORDER BY 1
SELECT * FROM ((SELECT id FROM s.t ORDER BY id DESC LIMIT 2) UNION ALL (SELECT id FROM s.u ORDER BY id LIMIT 1)) q ORDER BY 1
SELECT n FROM s.t UNION ALL SELECT price FROM s.t UNION ALL SELECT NULL ORDER BY 1
SELECT n FROM s.t EXCEPT SELECT n FROM s.t WHERE id < 3 ORDER BY 1
SELECT g FROM s.t INTERSECT SELECT g FROM s.u ORDER BY 1
-- An uncorrelated subquery must not cost the outer query its order
SELECT word, count(*) FROM s.t WHERE id > (SELECT min(id) FROM s.u) GROUP BY word ORDER BY word
