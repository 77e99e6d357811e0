-- Each statement runs on PostgreSQL and through tidegate. Their tags or SQLSTATEs must agree, and then the tables.

-- Assignment casts round, and every value is computed from the old row.
UPDATE t SET n = price * 2, price = n / 3.0, note = id, seen = '2024-02-29 23:30:00+02' WHERE id <= 3;
UPDATE t AS x SET (note, n) = (upper(x.note) || '!', DEFAULT), day = seen WHERE x.n > 4 OR x.n IS NULL;
UPDATE t SET n = 1 WHERE id > 1000;
UPDATE t SET n = id * 3000000000 WHERE id = 2;
UPDATE t SET price = id * 100000 WHERE id = 2;
UPDATE t SET id = n WHERE id = 4;
UPDATE t SET id = NULL WHERE note = 'nobody';
UPDATE t SET n = 7 / (id - 3);
WITH t AS (SELECT id, n FROM s WHERE n > 10) UPDATE t SET n = (SELECT max(n) FROM t AS w) WHERE id IN (SELECT id FROM t AS w);
UPDATE t SET note = (SELECT min(s.note) FROM s WHERE s.id = t.id) WHERE n < (SELECT max(n) FROM t) OR id = 5;
UPDATE t SET (note, n) = (SELECT note, n FROM s WHERE s.id = t.id AND s.n <> 21) WHERE id IN (1, 3);
-- Row 2 has two partners, which give the same value.
UPDATE t SET n = s.id + k.step FROM s, (VALUES (100)) AS k(step) WHERE s.id = t.id AND s.n > 0 AND t.id <> 1;

-- Of row 2's two partners, only one changes it. The other must not be inserted either.
MERGE INTO t USING s ON t.id = s.id
WHEN MATCHED AND s.n = 20 THEN DO NOTHING
WHEN MATCHED AND s.n = 10 THEN DELETE
WHEN MATCHED THEN UPDATE SET note = s.note, price = t.price + 0.005
WHEN NOT MATCHED AND n < 0 THEN DO NOTHING
WHEN NOT MATCHED THEN INSERT (id, n, note) VALUES (id, n / 7.0, DEFAULT);
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n;
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE;
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND s.n = 20 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 0;
MERGE INTO t USING s ON t.id = s.id AND s.id > 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id + 20, 1, (SELECT count(*) FROM t));
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DO NOTHING;

INSERT INTO t (id, price, note) VALUES (30, 1.005, 'a'), (31, DEFAULT, NULL);
WITH doubled AS (SELECT id + 40 AS id, n * 1.5 AS n FROM s) INSERT INTO t SELECT * FROM doubled WHERE n > 15;
INSERT INTO t SELECT nullif(id, 2) FROM s;
DELETE FROM t USING s WHERE t.id = s.id + 40 AND s.n >= 20 AND t.n > 0;
DELETE FROM t WHERE id NOT IN (SELECT nullif(id, 1) FROM s);
DELETE FROM t WHERE id = 3 OR n < (SELECT min(n) FROM s WHERE s.id = t.id);

-- Names and text that would break out of careless quoting. `c1` is also a name that generated SQL uses.
UPDATE "odd""t`" SET "a""; --" = E'it\'s \\ ${x} \n -- /* ünï 😀', c1 = c1 + 1 WHERE "b`'" = '\' AND EXISTS (SELECT 1 FROM s WHERE s.id = c1);
MERGE INTO "odd""t`" AS t1 USING (VALUES (2, '''); DROP TABLE t; --'), (9, '`')) AS t2(c1, c2) ON t1.c1 = t2.c1
WHEN MATCHED THEN UPDATE SET "b`'" = c2 WHEN NOT MATCHED THEN INSERT VALUES (c1, c2, c2);
DELETE FROM "odd""t`" WHERE c1 = 5 AND "b`'" = 'y';
-- A whole partition, of which a row is already deleted.
DELETE FROM "odd""t`" WHERE c1 = 5;

ALTER TABLE t ADD COLUMN extra bigint, ALTER COLUMN n TYPE bigint;
UPDATE t SET extra = n * 3000000000 WHERE extra IS NULL AND id < 25;
DELETE FROM t;
TRUNCATE "odd""t`";
