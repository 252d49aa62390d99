-- digest() runs a query and reduces its rows, in any order, to one line.
CREATE FUNCTION digest(q text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE n bigint; total numeric;
BEGIN
  EXECUTE format('WITH r AS MATERIALIZED (%s) SELECT count(*), sum(hashtextextended(r::text, 0)) FROM r', q) INTO n, total;
  RETURN format('%s => %s rows, %s', left(q, 70), n, total);
END $$;
