-- The values at which operators are most likely to go wrong, in a table per type.
CREATE SCHEMA edge;

-- A label that is added in between gets an odd OID, which says nothing of its order.
CREATE TYPE edge.label AS ENUM ('low', 'high', 'top');
ALTER TYPE edge.label ADD VALUE 'level' BEFORE 'high';
COMMIT;

-- A varlena is stored twice: with a long header, and then as short, compressed or toasted.
CREATE FUNCTION edge.fill(type regtype, VARIADIC literals text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := format('edge.%I', (SELECT typname FROM pg_type WHERE oid = type));
    add text := format('INSERT INTO %s (v) SELECT %I(l::cstring%s) FROM unnest($1 || NULL::text) l', name,
                       (SELECT typinput FROM pg_type WHERE oid = type),
                       (SELECT repeat(', 0', (pronargs > 1)::int) || repeat(', -1', (pronargs > 2)::int)
                          FROM pg_type t JOIN pg_proc p ON p.oid = typinput WHERE t.oid = type));
BEGIN
    EXECUTE format('CREATE TABLE %s (id serial PRIMARY KEY, v pg_catalog.%I)', name,
                   (SELECT typname FROM pg_type WHERE oid = type));
    IF (SELECT typlen FROM pg_type WHERE oid = type) = -1 THEN
        EXECUTE format('ALTER TABLE %s ALTER v SET STORAGE PLAIN', name);
        EXECUTE add USING ARRAY(SELECT l FROM unnest(literals) WITH ORDINALITY u(l, n) WHERE length(l) < 100 AND n % 3 = 0);
        EXECUTE format('ALTER TABLE %s ALTER v SET STORAGE EXTENDED', name);
    END IF;
    EXECUTE add USING literals;
END $$;

SELECT string_agg(md5(g::text), '') AS noise INTO TEMP incompressible FROM generate_series(1, 300) g;

SELECT edge.fill('bool', 't', 'f');
SELECT edge.fill('"char"', '', 'a', 'b', '\377');
SELECT edge.fill('oid', '0', '1', '2147483647', '2147483648', '4294967295');
SELECT edge.fill('int2', '-32768', '-32767', '-2', '-1', '0', '1', '2', '181', '182', '32767');
SELECT edge.fill('int4', '-2147483648', '-2147483647', '-32769', '-32768', '-7', '-1', '0', '1', '2',
                 '32768', '46341', '16777217', '2147483647');
SELECT edge.fill('int8', '-9223372036854775808', '-9223372036854775807', '-2147483649', '-2147483648', '-1',
                 '0', '1', '3', '32768', '2147483648', '3037000500', '9007199254740993', '9223372036854775807');
SELECT edge.fill('float4', 'NaN', 'Infinity', '-Infinity', '0', '-0', '0.5', '-1.5', '2.5', '0.1', '1e-45',
                 '3.4028235e38', '32767.5', '-32768.5', '2147483648', '-2147483648', '9.223372e18');
SELECT edge.fill('float8', 'NaN', 'Infinity', '-Infinity', '0', '-0', '0.5', '-1.5', '0.1', '5e-324', '1e-46',
                 '1.7976931348623157e308', '3.5e38', '1e160', '32767.5', '2147483647.5', '-2147483648.5',
                 '9223372036854775808', '-9223372036854775808');
SELECT edge.fill('numeric', 'NaN', 'Infinity', '-Infinity', '0', '0.00', '0.000000000000000000', '1', '1.0', '-1.00',
                 '0.001', '0.00001', '-0.000000000000000001', '0.0000000000000000001', '9999', '10000', '1e16',
                 '12345.678', '-99999999.99999999', '123456789.12345678', '3037000500', '999999999999999999',
                 '9223372036854775807', '-9223372036854775808', '0.33333333333333333333', '13043817825332782213',
                 '170141183460469231731687303715884105727', '-170141183460469231731687303715884105728',
                 '1e39', '1e-63', '1e-64', '1e300', '9e131071', repeat('1234', 1200));
SELECT edge.fill('date', '-infinity', 'infinity', '4714-11-24 BC', '0001-12-31 BC', '0001-01-01', '1969-12-31',
                 '2000-01-01', '2024-02-29', '2023-12-31', '9999-12-31', '10000-01-01', '294277-01-01', '5874897-12-31');
SELECT edge.fill('timestamp', '-infinity', 'infinity', '4714-11-24 BC', '0001-12-31 23:59:59.999999 BC', '0001-01-01',
                 '1969-12-31 23:59:58.5', '1999-12-31 23:59:59.999999', '2000-01-01', '2024-02-29 13:14:15.161718',
                 '2023-10-01 00:00:00.000001', '9999-12-31 23:59:59', '294276-12-31 23:59:59.999999');
SELECT edge.fill('timestamptz', '-infinity', 'infinity', '4714-11-24 BC', '1899-12-31 23:59:59.5', '1900-01-01',
                 '1999-12-31 23:59:59+00', '2000-01-01 01:00+01', '2024-01-31 13:14:15.161718', '2024-11-03 05:30+00',
                 '2099-12-31 23:59:59.999999', '294276-12-31 23:59:59.999999+00');
SELECT edge.fill('time', '00:00', '12:00:00.000001', '24:00');
SELECT edge.fill('interval', '0', '1 month', '30 days', '720 hours', '-1 day 25 hours', '178000000 years',
                 '-178000000 years', '2147483647 days', '-1 microsecond', '-9223372036854775807 microseconds');
SELECT edge.fill('uuid', '00000000-0000-0000-0000-000000000000', '00000000-0000-0000-0000-0000000000ff',
                 '7f000000-0000-0000-0000-000000000000', 'ffffffff-ffff-ffff-ffff-ffffffffffff');
SELECT edge.fill('inet', '0.0.0.0/0', '10.0.0.0/8', '10.0.0.0/9', '10.0.0.1/8', '10.0.0.1', '10.128.0.0/9', '255.255.255.255',
                 '::/0', '::1', 'a00::/8', '2001:db8::/32', '2001:db8::1/127', '2001:db8::8000:0:0:0/65');
SELECT edge.fill('name', '', 'a', 'ab', 'é', repeat('n', 63), repeat('n', 62) || 'o');
SELECT edge.fill(type, '', ' ', 'a', 'a ', 'a  b', 'A', 'é', '12345678', '12345679', 'x2345678', '123456789',
                 'x23456789', '12345678         ', 'a%', '%a_', E'a\x1cb', repeat('a', 126), repeat('a', 127),
                 repeat('a', 5000), noise)
  FROM incompressible, unnest('{text, bpchar, bytea}'::regtype[]) type;
SELECT edge.fill('jsonb', '{}', '[]', '["a"]', '"a"', 'null', '{"a": "x"}', '{"a": null}', '{"a": 1.50}',
                 '{"": "", "A": {"a": "y"}, "a": "z", "é": "é", "12345678": [1], "a ": "w"}',
                 (SELECT jsonb_object_agg(k, k)::text FROM (SELECT chr(70 + g) FROM generate_series(1, 30) g) t(k)),
                 (SELECT jsonb_object_agg(k, k)::text FROM (SELECT chr(64 + g) FROM generate_series(1, 40) g) t(k)),
                 jsonb_build_object('a', noise)::text, jsonb_build_object('a', 1, 'b', repeat('z', 5000))::text,
                 'true', 'false', '0', '-0.4', '1', '1.0', '-2.5', '2147483647.5', '1e40', '[1, "a", null, true, [1], {"a": 1.5}]', '[[1], 1, 1]',
                 '{"a": {"b": [1, 2.0, "x", {"a": false}]}, "b": true}', '{"a": {"b": [2]}}', '[{"a": "x"}, {"a": 2}]',
                 (SELECT jsonb_agg(g)::text FROM generate_series(1, 70) g))
  FROM incompressible;

-- Arguments of functions that the generator does not keep in columns.
CREATE FUNCTION edge.list(name text, type regtype, VARIADIC literals text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE edge.%I AS SELECT id, v::%s FROM unnest($1 || NULL::text) WITH ORDINALITY u(v, id)', name, type)
      USING literals;
END $$;

SELECT edge.list('_text', 'text[]', '{}', '{a}', '{a,b}', '{b,a,a}', '{a,NULL}', '{NULL}', '{"",é}', '{a,b,0}', '{a,b,-1,a}', '{0}',
                 '{-1,a}', '{" 1"}', '{{a,b},{A,"a "}}', '[0:1]={a,b}', format('{a,%s}', repeat('b', 5000)));
SELECT edge.list('_int4', 'int4[]', '{}', '{1}', '{2,1,1}', '{1,NULL}', '{NULL}', '{{1,2},{-1,0}}', '[5:6]={2,-1}',
                 ARRAY(SELECT generate_series(1, 3000))::text);
SELECT edge.list('jsonpath', 'jsonpath', '$', '$.a', '$.a.b[*]', 'strict $.a', '$[*].a', '$.a == "x"', '$.a != null', '$.a > 1',
                 '$.a.b ? (@ >= 2 && @ < 3)', '$ ? (@.a == 1.5 || !(@.b == true))', '$ ? (exists(@."12345678"[*]))', '$.a < "y"',
                 '$.a.b[*] ? (@.a == false)', '$[*] ? (@ <= 1)', '$ ? (@.a == $.b)', '$.a.size()', '$.a.b[*].a', '$ ? (@.é != "é")');
SELECT edge.list('zone', 'text', 'UTC', 'America/New_York', 'asia/kolkata', 'Australia/Lord_Howe', 'EST', 'MSK', 'CET', 'UTC+3', 'right/UTC', '', 'Mars');
SELECT edge.list('format', 'text', 'YYYY-MM-DD', 'yyyy-mm', 'HH24:MI:SS', 'YYYY"-Q"Q', 'DD.MM.YY', 'YYYYMMDDHH24', 'HH12 MS US',
                 'IYYY-IW', 'FMDD', 'DDth', 'DDD', 'SSSS', 'Mon', 'Y,YYY', '"é\"', '');
SELECT edge.list('pattern', 'text', '^(a*)', '(\d+)', '^([^ ]+) +(.*)$', '[a-z]+', '(a|a  )', '^(x)?(\d)', 'a*', '\s+', 'é', '(a*?)', '(');
SELECT edge.list('spelling', 'text', '0', '-1', '+7', ' 12 ', '007', '2147483647', '2147483648', '-2147483648', '-9223372036854775808',
                 '9223372036854775808', '1.50', '-0.00', '.5', '5.', '.', '-', '1e3', '0x1F', '1_000', 'NaN', repeat('9', 38), repeat('9', 39),
                 '0.' || repeat('0', 70), 't', 'true', 'false', 'FALSE', 'tr', 'of', '');

-- The first argument of extract, date_part and date_trunc.
CREATE TABLE edge.unit AS
SELECT id, v FROM unnest('{year, YEAR, quarter, month, week, day, dow, isodow, doy, epoch, hour, minute, Second,
                           years, decade, timezone, "", "day ", NULL}'::text[]) WITH ORDINALITY u(v, id);

-- For the functions that take any enum.
CREATE TABLE edge.mood AS
SELECT id, v FROM unnest(enum_range(NULL::edge.label) || NULL::edge.label) WITH ORDINALITY u(v, id);

-- The query gives one text per pair that meets its %s. If it fails, each pair is tried alone.
CREATE FUNCTION edge.outcomes(query text, firsts int, seconds int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    outcomes text[];
    outcome text;
BEGIN
    EXECUTE format('SELECT ARRAY(%s ORDER BY b.id, a.id)', format(query, 'true')) INTO outcomes;
    RETURN QUERY SELECT unnest(outcomes);
EXCEPTION WHEN OTHERS THEN
    FOR a IN 1..firsts LOOP
        FOR b IN 1..seconds LOOP
            BEGIN
                EXECUTE format(query, 'a.id = $1 AND b.id = $2') INTO outcome USING a, b;
            EXCEPTION WHEN OTHERS THEN
                outcome := format('error at %s, %s: %s %s', a, b, SQLSTATE, SQLERRM);
            END;
            RETURN NEXT outcome;
        END LOOP;
    END LOOP;
END $$;
