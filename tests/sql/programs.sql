-- Snapshots of the Programs that real plans decode to.
\pset format unaligned
\pset tuples_only on
SET jit_inline_above_cost = -1;
SET jit_provider.compile_scans = off;
CREATE TABLE t (id int NOT NULL, flag bool, note text, score float8);
CREATE FUNCTION shown(query text) RETURNS SETOF text LANGUAGE sql
    AS 'SELECT program FROM jit_provider.explain(query)';

-- Neither the NOT NULL column nor the constant is checked for NULL.
SELECT shown('SELECT * FROM t WHERE id = 42');

-- Overflow is left to PostgreSQL's function.
SELECT shown('SELECT id + 1 FROM t');

-- OR and AND are branches.
SELECT shown('SELECT * FROM t WHERE flag OR (id > 1 AND score < 0.5)');

-- A plain call finds its constant argument already in place.
SELECT shown('SELECT repeat(note, 2) FROM t');

-- Literals are bindings, so these are one Program.
SELECT count(DISTINCT p) FROM (
    SELECT shown('SELECT * FROM t WHERE id BETWEEN 1 AND 2')
    UNION ALL SELECT shown('SELECT * FROM t WHERE id BETWEEN -5 AND 70000')) s(p);

-- A scan's loop passes only the columns that its next clause needs.
SET jit_provider.compile_scans = on;
SELECT note, program FROM jit_provider.explain('SELECT id FROM t WHERE id > 1 AND score IS NULL')
 WHERE node = 'SeqScan loop';

-- What is left out of it, and why.
SELECT note FROM jit_provider.explain('SELECT ctid FROM t WHERE id > 1 AND length(t::text) > 9') WHERE note <> '';
SELECT note FROM jit_provider.explain('SELECT count(*) FROM t GROUP BY random() < 0.5') WHERE note <> '';
SELECT note FROM jit_provider.explain('SELECT flag, sum(score) FROM t GROUP BY flag') WHERE note <> '';
INSERT INTO t SELECT g FROM generate_series(1, 1000) g;
ANALYZE t;
SELECT note FROM jit_provider.explain('SELECT * FROM t WHERE id > 1') WHERE note <> '';

DROP FUNCTION shown;
DROP TABLE t;
