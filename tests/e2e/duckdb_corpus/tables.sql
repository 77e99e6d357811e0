CREATE SCHEMA s

CREATE TABLE s.t (id int, g text, n int, big bigint, price numeric(15, 2), wide numeric(38, 10), x double precision,
  r real, word text, ok boolean, day date, ts timestamp, tz timestamptz)

INSERT INTO s.t VALUES
  (1, 'a', 7, 9223372036854775807, 1.25, 1234567890123456789012345.0123456789, 2.5, 0.1, 'hello', true,
    '2024-01-31', '2024-01-31 23:59:59.999999', '2024-03-31 01:30:00+02'),
  (2, 'a', -7, 9223372036854775807, 2.10, -0.0000000005, 'NaN', 'NaN', 'a_b', false,
    '2023-01-01', '1969-12-31 23:59:59.5', '1969-12-31 23:59:59.5+00'),
  (3, 'b', 0, -5, -2.50, 3, '-0', '-0', 'it''s "q" \ %', NULL, '2020-02-29', '2020-02-29 12:00:00', NULL)

INSERT INTO s.t VALUES
  (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (5, 'b', 2, 0, 9999999999999.99, 7000000000000000000000000, 0, 1.5, ' Straße İ ', true,
    '1999-12-31', '2021-01-03 00:00:00', '2021-01-03 00:00:00+00'),
  (6, NULL, 2, 1, 0.05, 0.5, '-Infinity', -3.5, '', false, '2024-01-31', '1999-12-31 10:20:30', '2000-01-01 00:00:00+00')

CREATE TABLE s.u (id int, g text, n int)

INSERT INTO s.u VALUES (1, 'a', 7), (1, 'a', 7), (2, 'c', NULL), (9, NULL, 2), (NULL, 'b', 0)

CREATE TABLE s.empty (id int, word text)

CREATE TABLE s.rare (id int, key uuid, bytes bytea, clock time, "odd ""name'" text, tags int[])

INSERT INTO s.rare VALUES (1, 'ffffffff-0000-0000-0000-000000000001', '\x00ff', '01:02:03.5', 'x', ARRAY[1]),
  (2, '00000000-0000-0000-0000-000000000002', '\x', '23:59:59', 'y', NULL), (3, NULL, NULL, NULL, NULL, NULL)
