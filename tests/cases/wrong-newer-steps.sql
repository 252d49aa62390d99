-- Each version of PostgreSQL adds executor steps, and a provider that lags behind gets them wrong or gives up on
-- the whole expression. Where a server lacks the syntax, the error is the expected output.
-- setup
CREATE TABLE docs (id int PRIMARY KEY, grp int, note text, n numeric, doc jsonb, raw text);
INSERT INTO docs
SELECT g, g % 4, nullif('n' || g % 5, 'n0'), nullif(g % 7, 0) / 2.0,
       (ARRAY['{"a": 1, "b": [1, 2]}', '{"a": "x"}', '{"a": null}', '[1, 2]', '{"a": 1.5e10, "b": []}', NULL])[1 + g % 6]::jsonb,
       (ARRAY['{"a": 1, "a": 2}', '[1', '7', NULL, '{}'])[1 + g % 5]
  FROM generate_series(1, 30) g;
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 1);
ANALYZE docs;
-- query
-- 16: presorted DISTINCT, the constructors of SQL/JSON, and IS JSON
SELECT grp, count(DISTINCT note), count(DISTINCT note) FILTER (WHERE id > 9), sum(id) FROM docs GROUP BY grp ORDER BY grp;
SELECT sum(DISTINCT n), avg(DISTINCT n), string_agg(DISTINCT note, ',') FROM docs;
SELECT grp, regr_count(DISTINCT n, id % 3), string_agg(DISTINCT note, note) FROM docs GROUP BY ROLLUP (grp) ORDER BY grp;
SELECT JSON_OBJECT('id': id + 1, 'note': note ABSENT ON NULL), JSON_ARRAY(n * 2, doc NULL ON NULL RETURNING jsonb) FROM docs;
SELECT JSON_OBJECT(note: id) FROM docs;
SELECT grp, JSON_ARRAYAGG(n + 1 ORDER BY id), JSON_OBJECTAGG(id: note) FROM docs GROUP BY grp ORDER BY grp;
SELECT id, raw IS JSON, raw IS NOT JSON OBJECT, raw || '' IS JSON WITH UNIQUE KEYS FROM docs WHERE doc IS JSON OBJECT OR id < 9;
-- 17: the query functions of SQL/JSON with their soft errors, and merge_action()
SELECT id, JSON_VALUE(doc, '$.a' RETURNING int DEFAULT -id ON EMPTY DEFAULT id * 100 ON ERROR) + 1 FROM docs;
SELECT id, JSON_VALUE(doc, '$.a' RETURNING int DEFAULT note::text::int ON ERROR) FROM docs;
SELECT id, JSON_VALUE(doc, '$.a' RETURNING positive DEFAULT 5 ON EMPTY DEFAULT 6 ON ERROR) FROM docs;
SELECT id, JSON_VALUE(doc, 'strict $.a' RETURNING int ERROR ON ERROR) FROM docs WHERE id > 5;
SELECT id, JSON_QUERY(doc, '$.b[$at]' PASSING id % 2 AS at WITH WRAPPER EMPTY ARRAY ON EMPTY), JSON_QUERY(doc, '$.b' RETURNING int[]) FROM docs;
SELECT id, JSON_VALUE(doc, '$.a' RETURNING date DEFAULT raw ON ERROR) FROM docs;
SELECT count(*), sum(JSON_VALUE(doc, '$.a' RETURNING numeric)) FROM docs WHERE JSON_EXISTS(doc, '$.a ? (@ > $low)' PASSING grp - 2 AS low);
SELECT id, item.* FROM docs, JSON_TABLE(doc, '$.b[*]' COLUMNS (at FOR ORDINALITY, v int PATH '$')) item WHERE v + id > 7;
MERGE INTO docs USING generate_series(28, 32) g ON id = g
 WHEN MATCHED AND g = 28 THEN DELETE WHEN MATCHED THEN UPDATE SET n = n + g WHEN NOT MATCHED THEN INSERT (id) VALUES (g)
RETURNING merge_action() || id, n;
-- 18: OLD and NEW in RETURNING
UPDATE docs SET n = n * 2 WHERE id < 9 RETURNING old.n, new.n - old.n, old.ctid <> new.ctid, old;
DELETE FROM docs WHERE id < 4 RETURNING old.id + 1, new.id + 1, new IS NULL;
