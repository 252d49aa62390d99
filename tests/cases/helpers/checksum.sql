-- checksum() runs a query and reduces its rows, in any order, to one line.
CREATE FUNCTION checksum(q text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE r record; n int := 0; total numeric := 0;
BEGIN
  FOR r IN EXECUTE q LOOP
    n := n + 1; total := total + ('x' || left(md5(r::text), 15))::bit(60)::bigint;
  END LOOP;
  RETURN format('%s => %s rows, %s', left(q, 70), n, total);
END $$;
