-- The SQL interface, and who may use which part of it.
SELECT active, remedy, preloaded, built_for = server_version AS same_release FROM jit_provider.status();
SET jit = off;
SELECT active, remedy FROM jit_provider.status();
SET jit_provider.compile_scans = off;
SELECT jit_provider.reset();
CREATE TABLE secret (n int NOT NULL);
INSERT INTO secret VALUES (1), (2);

-- One miss, and then a hit with another literal.
SET jit = on;
SELECT n FROM secret WHERE n + 1 = 2;
SELECT n FROM secret WHERE n + 5 = 7;
SET jit = off;
SELECT compilations, compile_time > 0 AS timed, native_calls, inlined_calls, plain_calls,
       hits, misses, evictions, tier_changes, fallbacks
  FROM jit_provider.stats;
SELECT userid::regrole = current_user::regrole AS mine, length(key), tier, size > 0 AS sized, uses
  FROM jit_provider.cache;

-- explain() runs nothing, takes one statement, and shows no literal.
SELECT node_id, node, ir LIKE '%define%' AS ir, assembly LIKE '%ret%' AS assembly,
       concat(program, ir, assembly) LIKE '%987654%' AS literal
  FROM jit_provider.explain('DELETE FROM secret WHERE n <> 987654');
SELECT count(*) FROM secret;
SELECT * FROM jit_provider.explain('SELECT 1; DROP TABLE secret');
SELECT * FROM jit_provider.explain('ANALYZE secret');
SELECT * FROM jit_provider.explain('');
SELECT * FROM jit_provider.explain('SELECT * FROM nowhere');
SHOW jit;

CREATE ROLE regress_stranger;
SET ROLE regress_stranger;
SELECT node FROM jit_provider.explain('SELECT n + 1 FROM secret');
SELECT key, uses FROM jit_provider.cache;
SELECT compilations FROM jit_provider.stats;
SELECT jit_provider.reset();
SET jit_provider.switch_after = 1;
SET jit_provider.mode = adaptive;
RESET ROLE;
GRANT pg_read_all_stats TO regress_stranger;
SET ROLE regress_stranger;
SELECT length(key) FROM jit_provider.cache;
RESET ROLE;

SELECT jit_provider.reset();
SELECT compilations, (SELECT count(*) FROM jit_provider.cache) FROM jit_provider.stats;
DROP ROLE regress_stranger;
DROP TABLE secret;
