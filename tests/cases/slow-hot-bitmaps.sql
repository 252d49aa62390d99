-- Prefetching for a Bitmap Heap Scan gains nothing if the same few pages are read again and again, or if a LIMIT ends each scan.
-- setup
DROP TABLE IF EXISTS hb;
CREATE TABLE hb WITH (fillfactor = 20) AS SELECT i id, i % 2000 k, i / 400 run FROM generate_series(1, 100000) i;
CREATE INDEX ON hb (k);
CREATE INDEX ON hb (run);
ANALYZE hb;
-- query
SET enable_indexscan = off;
SET enable_memoize = off;
SELECT sum(id) FROM generate_series(1, 4000) g, LATERAL (SELECT id FROM hb WHERE k = g % 2 OFFSET 0) x;
SELECT sum(id) FROM generate_series(1, 4000) g, LATERAL (SELECT id FROM hb WHERE run = g % 250 LIMIT 170) x;
