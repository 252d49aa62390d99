\echo Use "CREATE EXTENSION jit_provider" to load this file. \quit

-- Everything here is about the calling backend, unless the library is preloaded.
CREATE SCHEMA jit_provider;

CREATE FUNCTION jit_provider.status(
    OUT active boolean,
    OUT remedy text,
    OUT preloaded boolean,
    OUT version text,
    OUT built_for text,
    OUT server_version text,
    OUT llvm_version text,
    OUT bitcode_usable boolean,
    OUT bitcode_problem text)
RETURNS SETOF record ROWS 1
LANGUAGE c STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'status_wrapper';

CREATE FUNCTION jit_provider.explain(
    query text,
    OUT node_id integer,
    OUT node text,
    OUT program text,
    OUT stencils text,
    OUT ir text,
    OUT assembly text,
    OUT note text)
RETURNS SETOF record ROWS 10
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'explain_wrapper';

CREATE FUNCTION jit_provider.stats_row(
    OUT compilations bigint,
    OUT compile_time double precision,
    OUT native_calls bigint,
    OUT inlined_calls bigint,
    OUT plain_calls bigint,
    OUT hits bigint,
    OUT misses bigint,
    OUT evictions bigint,
    OUT tier_changes bigint,
    OUT compiled_scans bigint,
    OUT sieves bigint,
    OUT baseline_changes bigint,
    OUT baseline_compilations bigint,
    OUT baseline_time double precision,
    OUT fallbacks jsonb)
RETURNS SETOF record ROWS 1
LANGUAGE c STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'stats_row_wrapper';

CREATE VIEW jit_provider.stats AS SELECT * FROM jit_provider.stats_row();

CREATE FUNCTION jit_provider.cache_rows(
    OUT userid oid,
    OUT dbid oid,
    OUT key text,
    OUT tier text,
    OUT inlining boolean,
    OUT size bigint,
    OUT uses bigint,
    OUT compile_time double precision)
RETURNS SETOF record
LANGUAGE c STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'cache_rows_wrapper';

CREATE VIEW jit_provider.cache AS SELECT * FROM jit_provider.cache_rows();

CREATE FUNCTION jit_provider.reset() RETURNS void
LANGUAGE c STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'reset_wrapper';

GRANT USAGE ON SCHEMA jit_provider TO PUBLIC;
GRANT SELECT ON jit_provider.stats, jit_provider.cache TO PUBLIC;
REVOKE ALL ON FUNCTION jit_provider.reset() FROM PUBLIC;

-- Creating the extension does not switch the provider on, which is easy to assume.
DO $$
DECLARE
    remedy text := (SELECT remedy FROM jit_provider.status());
BEGIN
    IF remedy IS NOT NULL THEN
        RAISE WARNING 'jit_provider is not set up as recommended' USING HINT = remedy;
    END IF;
END $$;
