-- outcomes() evaluates an expression over a table whose rows are stored in id order (1, 2, ...). A row that
-- raises an error yields that error as its outcome and the scan resumes behind it. Call it to find a differing row.
CREATE FUNCTION outcomes(tbl text, expr text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE c refcursor; v text; opened bool; res text[] := '{}';
BEGIN
  LOOP
    BEGIN
      c := NULL; opened := false;
      OPEN c NO SCROLL FOR EXECUTE format('SELECT (%s)::text FROM %I WHERE id > %s', expr, tbl, cardinality(res));
      opened := true;
      LOOP
        FETCH c INTO v;
        EXIT WHEN NOT FOUND;
        res := array_append(res, v);
      END LOOP;
      CLOSE c;
      RETURN res;
    EXCEPTION WHEN OTHERS THEN
      IF NOT opened OR cardinality(res) > 20000 THEN RAISE; END IF;
      res := array_append(res, format('!%s %s', SQLSTATE, SQLERRM));
    END;
  END LOOP;
END $$;
CREATE FUNCTION verify(tbl text, VARIADIC exprs text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE e text; v text; res text[]; errors int;
BEGIN
  FOREACH e IN ARRAY exprs LOOP
    res := outcomes(tbl, e); errors := 0;
    FOREACH v IN ARRAY res LOOP
      IF v ~ '^![0-9A-Z]{5} ' THEN errors := errors + 1; END IF;
    END LOOP;
    RETURN NEXT format('%s: %s => %s rows, %s errors, %s', tbl, left(e, 70), cardinality(res), errors, md5(res::text));
  END LOOP;
END $$;
