-- After a returned row, PostgreSQL finds its further partners. Code that only ever gets a row's first gains nothing,
-- and takes too few rows to be timed.
-- setup
CREATE TABLE visitor AS SELECT g AS id, g % 10 AS town FROM generate_series(1, 6000) g;
CREATE TABLE offer AS SELECT g AS id, g % 10 AS town FROM generate_series(1, 2000) g;
ANALYZE visitor, offer;
-- query
SELECT v.id, o.id FROM visitor v JOIN offer o USING (town) OFFSET 1199999;
