-- A merge join gains nothing if it returns each pair, or ends after a few rows of each scan.
-- A chain of -> is walked in vain for a value that its cast does not cover.
-- setup
DROP TABLE IF EXISTS mc;
CREATE TABLE mc AS SELECT i id, i / 3 k, jsonb_build_object('a', jsonb_build_object('ok', 'yes', 'x', i / 7.0)) j FROM generate_series(1, 100000) i;
CREATE INDEX ON mc (k);
ANALYZE mc;
-- query
SET enable_hashjoin = off;
SET enable_nestloop = off;
SELECT x.id, y.id FROM mc x JOIN mc y USING (k) OFFSET 299990;
SELECT sum((SELECT count(*) FROM mc x JOIN mc y USING (k) WHERE y.k < g % 4)) FROM generate_series(1, 10000) g;
SELECT count(*) FROM mc WHERE (j -> 'a' ->> 'ok')::bool AND (j -> 'a' ->> 'x')::float8 > 100;
