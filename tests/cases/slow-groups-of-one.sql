-- Aggregating below a Sort pays only if rows share their groups. Here each row has its own, as when an ORM groups by the
-- primary key, so all that is done for the groups on either side of the Sort is wasted.
-- setup
CREATE TABLE article AS SELECT g AS id, g % 1500 AS shelf, md5(g::text) AS title FROM generate_series(1, 30000) g;
ANALYZE article;
-- query
SET enable_hashagg = off;
SELECT count(*), max(first) FROM (SELECT min(title) AS first FROM article GROUP BY id, shelf ORDER BY id DESC) s;
RESET enable_hashagg;
