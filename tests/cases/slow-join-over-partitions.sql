-- Each partition's scan hands every row to the join above the Append, and ends before a race over it has.
-- setup
CREATE TABLE reading (id int, sensor int, note text) PARTITION BY HASH (id);
DO $$ BEGIN FOR p IN 0..19 LOOP
  EXECUTE format('CREATE TABLE reading_%s PARTITION OF reading FOR VALUES WITH (MODULUS 20, REMAINDER %1$s)', p);
END LOOP; END $$;
INSERT INTO reading SELECT g, g % 7, 'ok' FROM generate_series(1, 200000) g;
CREATE TABLE flagged AS SELECT g * 1000 AS id FROM generate_series(1, 50) g;
ANALYZE reading, flagged;
-- query
SET max_parallel_workers_per_gather = 0;
SELECT sum(sensor) FROM reading JOIN flagged USING (id);
SELECT sensor FROM reading OFFSET 200000;
SELECT sensor FROM reading WHERE sensor < 6 OFFSET 200000;
