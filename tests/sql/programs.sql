-- Snapshots of the Programs that real plans decode to.
\pset format unaligned
\pset tuples_only on
SET jit_inline_above_cost = -1;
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

DROP FUNCTION shown;
DROP TABLE t;
