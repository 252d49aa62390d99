\echo Use "ALTER EXTENSION jit_provider UPDATE" to load this file. \quit

CREATE FUNCTION jit_provider.compare(
    query text,
    runs integer DEFAULT 3,
    OUT time_off double precision,
    OUT time_on double precision,
    OUT speedup double precision,
    OUT same_rows boolean,
    OUT row_count bigint)
RETURNS SETOF record ROWS 1
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'compare_wrapper';
