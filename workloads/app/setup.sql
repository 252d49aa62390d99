-- A multi-tenant shop. Deterministic, needs no extension. Creates the role shop_app (NOLOGIN) if it is missing.
-- The loader sets the psql variable `scale`, and vacuums or analyses afterwards.
SELECT ceil(150000 * :scale)::int AS customers, ceil(20000 * :scale)::int AS products, ceil(1000000 * :scale)::int AS orders,
  ceil(1500000 * :scale)::int AS items, ceil(200000 * :scale)::int AS sessions, ceil(100000 * :scale)::int AS tickets \gset
CREATE TYPE shop_order_status AS ENUM ('cart','pending','paid','shipped','delivered','cancelled','refunded');
CREATE TYPE shop_event_kind AS ENUM ('page_view','search','product_view','add_to_cart','checkout','purchase','error');
CREATE TYPE shop_plan AS ENUM ('free','starter','business','enterprise');
CREATE FUNCTION shop_r(i bigint, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
  AS 'SELECT ((hashint8extended(i, salt) & 2147483647) % n)::int';
CREATE FUNCTION shop_uuid(kind text, i bigint) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
  AS 'SELECT md5(kind || i::text)::uuid';
CREATE FUNCTION shop_word(i bigint, salt int) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
  SELECT ('{order,refund,delivery,late,broken,missing,invoice,payment,card,declined,please,help,thanks,package,arrived,damaged,wrong,size,colour,return,label,account,password,reset,discount,code,expired,shipping,address,change,wireless,leather,organic,cotton,steel,bamboo,lamp,chair,jacket,bottle}'::text[])[1 + shop_r(i, salt, 40)] $$;

CREATE TABLE shop_tenants (id uuid PRIMARY KEY, no int NOT NULL UNIQUE, name varchar(100) NOT NULL, plan shop_plan NOT NULL,
  tz varchar(64) NOT NULL, settings jsonb NOT NULL, created_at timestamptz NOT NULL);
INSERT INTO shop_tenants SELECT shop_uuid('t', i), i, initcap(shop_word(i, 1)) || ' Store ' || i,
  (enum_range(NULL::shop_plan))[1 + i % 4], ('{UTC,America/New_York,Europe/Berlin,Asia/Tokyo,America/Los_Angeles}'::text[])[1 + i % 5],
  jsonb_build_object('tax', i % 20, 'beta', i % 3 = 0), timestamptz '2022-01-01' + i * interval '1 day'
FROM generate_series(1, 100) i;

CREATE TABLE shop_customers (id uuid NOT NULL, tenant_id uuid NOT NULL, email varchar(254) NOT NULL, first_name varchar(100) NOT NULL,
  last_name varchar(100) NOT NULL, phone varchar(32), country varchar(2) NOT NULL, is_active boolean NOT NULL, birth_date date,
  tags text[] NOT NULL, profile jsonb NOT NULL, last_ip inet, created_at timestamptz NOT NULL, deleted_at timestamptz);
INSERT INTO shop_customers SELECT shop_uuid('c', i), shop_uuid('t', 1 + (i % 100) * (i % 100) * (i % 100) / 10000),
  lower(f) || '.' || shop_word(i, 3) || i || '@' || ('{gmail.com,yahoo.com,Outlook.com,example.org,corp.example.com}'::text[])[1 + shop_r(i, 4, 5)],
  f, l, CASE WHEN i % 5 > 0 THEN '+1 (' || 200 + shop_r(i, 5, 700) || ') 555-' || lpad(shop_r(i, 6, 10000)::text, 4, '0') END,
  ('{US,US,US,DE,GB,FR,JP,BR,CA,ES}'::text[])[1 + shop_r(i, 7, 10)], i % 11 > 0, date '1950-01-01' + shop_r(i, 8, 20000),
  ARRAY[('{vip,new,wholesale,churned,newsletter}'::text[])[1 + shop_r(i, 9, 5)], ('{ios,android,web}'::text[])[1 + shop_r(i, 10, 3)]],
  jsonb_build_object('locale', ('{en,de,fr,ja}'::text[])[1 + shop_r(i, 11, 4)], 'score', shop_r(i, 12, 100),
    'marketing', jsonb_build_object('email', i % 3 = 0, 'sms', i % 7 = 0)),
  inet '10.0.0.0' + shop_r(i, 13, 16000000), timestamptz '2023-01-01' + i * interval '200 seconds',
  CASE WHEN i % 25 = 0 THEN timestamptz '2025-01-01' + i * interval '1 minute' END
FROM generate_series(1, :customers) i, LATERAL (SELECT
  ('{Anna,Ben,Chloé,David,Emma,Felix,Grace,Hiro,Isabel,José,Karen,Liam,Maria,Noah,Olivia,Peter}'::text[])[1 + shop_r(i, 1, 16)] f,
  ('{Smith,Müller,Garcia,Johnson,Tanaka,Brown,Silva,Martin,O''Brien,Nguyen,Wilson,de Vries,Schmidt}'::text[])[1 + shop_r(i, 2, 13)] l) n;

CREATE TABLE shop_products (id bigint NOT NULL, sku varchar(32) NOT NULL, name varchar(200) NOT NULL, category varchar(50) NOT NULL,
  price numeric(12,2) NOT NULL, cost numeric(12,2) NOT NULL, attrs jsonb NOT NULL, deleted_at timestamptz);
INSERT INTO shop_products SELECT i, 'SKU-' || lpad(i::text, 7, '0'), initcap(shop_word(i, 1) || ' ' || shop_word(i, 2)) || ' ' || i,
  ('{Apparel,Books,Electronics,Garden,Grocery,Home & Kitchen,Outdoors,Toys}'::text[])[1 + shop_r(i, 3, 8)],
  (199 + shop_r(i, 4, 20000)) * 0.01, (99 + shop_r(i, 4, 20000) / 2) * 0.01,
  jsonb_build_object('brand', 'Brand ' || shop_r(i, 5, 60), 'weight', shop_r(i, 6, 5000)), CASE WHEN i % 40 = 0 THEN timestamptz '2025-03-01' END
FROM generate_series(1, :products) i;

CREATE TABLE shop_orders (id bigint NOT NULL, tenant_id uuid NOT NULL, customer_id uuid NOT NULL, number varchar(20) NOT NULL,
  status shop_order_status NOT NULL, channel varchar(20) NOT NULL, currency varchar(3) NOT NULL, subtotal numeric(12,2) NOT NULL,
  tax numeric(12,2) NOT NULL, discount numeric(12,2), total numeric(12,2) NOT NULL, coupon varchar(32), tags text[] NOT NULL, meta jsonb NOT NULL,
  created_at timestamptz NOT NULL, shipped_at timestamptz, deleted_at timestamptz);
INSERT INTO shop_orders SELECT i, shop_uuid('t', 1 + (c % 100) * (c % 100) * (c % 100) / 10000), shop_uuid('c', c), 'R' || 100000000 + i,
  ('{cart,pending,paid,paid,shipped,shipped,delivered,delivered,delivered,delivered,cancelled,refunded}'::shop_order_status[])[1 + st],
  ('{web,web,ios,android,pos,marketplace}'::text[])[1 + shop_r(i, 4, 6)], ('{USD,USD,EUR,GBP}'::text[])[1 + c % 4],
  s * 0.01, s / 12 * 0.01, CASE WHEN i % 6 = 0 THEN s / 10 * 0.01 END, (s + s / 12 - CASE WHEN i % 6 = 0 THEN s / 10 ELSE 0 END) * 0.01,
  CASE WHEN i % 6 = 0 THEN 'SAVE' || shop_r(i, 5, 30) END,
  CASE shop_r(i, 6, 8) WHEN 0 THEN '{gift}' WHEN 1 THEN '{express,gift}' WHEN 2 THEN '{express}' WHEN 3 THEN '{fraud_review,express}' ELSE '{}'::text[] END,
  ('{"source":"' || ('{google,facebook,direct,email,tiktok}'::text[])[1 + shop_r(i, 7, 5)] || '","risk":' || shop_r(i, 8, 100)
    || ',"first":' || (i % 7 = 0) || ',"payment":{"method":"' || ('{card,card,paypal,invoice}'::text[])[1 + shop_r(i, 9, 4)] || '","fee":' || s / 40 * 0.01 || '}}')::jsonb,
  ts, CASE WHEN st BETWEEN 4 AND 9 THEN ts + (600 + shop_r(i, 10, 7000)) * interval '1 minute' END, CASE WHEN i % 50 = 0 THEN ts + interval '30 days' END
FROM (SELECT i, 1 + shop_r(i, 1, :customers) c, 500 + shop_r(i, 2, 40000) s, shop_r(i, 3, 12) st, timestamptz '2024-01-01' + i * interval '63 seconds' ts
  FROM generate_series(1, :orders) i OFFSET 0) g;

CREATE TABLE shop_order_items (id bigint NOT NULL, order_id bigint NOT NULL, product_id bigint NOT NULL, quantity int NOT NULL,
  unit_price numeric(12,2) NOT NULL, discount_rate numeric(5,4) NOT NULL);
INSERT INTO shop_order_items SELECT i, (2 * i + 1) / 3, p, 1 + shop_r(i, 2, 4), (199 + shop_r(p, 4, 20000)) * 0.01, shop_r(i, 3, 4) * 0.05
FROM (SELECT i, 1 + shop_r(i, 1, :products) p FROM generate_series(1, :items) i OFFSET 0) g;

CREATE TABLE shop_events (id bigint NOT NULL, tenant_id uuid NOT NULL, customer_id uuid, session_id bigint NOT NULL, kind shop_event_kind NOT NULL,
  url text NOT NULL, ip inet NOT NULL, duration_ms int NOT NULL, props jsonb NOT NULL, occurred_at timestamptz NOT NULL) PARTITION BY RANGE (occurred_at);
DO $$ BEGIN FOR m IN 1..12 LOOP
  EXECUTE format('CREATE TABLE shop_events_2025_%s PARTITION OF shop_events FOR VALUES FROM (%L) TO (%L)', lpad(m::text, 2, '0'),
    make_date(2025, m, 1)::timestamptz, make_date(2025, m, 1)::timestamptz + interval '1 month');
END LOOP; END $$;
INSERT INTO shop_events SELECT i, t, CASE WHEN s % 4 > 0 THEN cu END, s,
  ('{page_view,page_view,page_view,page_view,page_view,search,search,product_view,product_view,product_view,add_to_cart,add_to_cart,checkout,purchase,error}'::shop_event_kind[])[1 + shop_r(i, 2, 15)],
  'https://shop.example.com/' || ('{products,category,cart,account,blog}'::text[])[1 + shop_r(i, 3, 5)] || '/' || shop_r(i, 4, 3000)
    || CASE WHEN i % 4 = 0 THEN '?utm_source=' || ('{google,facebook,email}'::text[])[1 + shop_r(i, 5, 3)] || '&ref=' || i % 97 ELSE '' END,
  inet '10.0.0.0' + shop_r(s, 6, 16000000), 5 + shop_r(i, 7, 50) * shop_r(i, 8, 50),
  ('{"browser":"' || ('{Chrome,Chrome,Safari,Firefox,Edge}'::text[])[1 + shop_r(s, 9, 5)] || '","status":' || ('{200,200,200,200,200,302,404,500}'::text[])[1 + shop_r(i, 10, 8)]
    || ',"value":' || shop_r(i, 11, 10000) * 0.01 || ',"device":{"os":"' || ('{iOS,Android,Windows,macOS}'::text[])[1 + shop_r(s, 12, 4)] || '","mobile":' || (shop_r(s, 12, 4) < 2) || '}}')::jsonb,
  timestamptz '2025-01-01' + s * interval '157 seconds' + k * interval '20 seconds'
FROM (SELECT s, shop_uuid('t', 1 + (c % 100) * (c % 100) * (c % 100) / 10000) t, shop_uuid('c', c) cu
  FROM (SELECT s, 1 + shop_r(s, 1, :customers) c FROM generate_series(0, :sessions - 1) s) a OFFSET 0) g,
  LATERAL (SELECT k, s * 5 + k i FROM generate_series(1, 5) k) e;

CREATE TABLE shop_tickets (id bigint NOT NULL, tenant_id uuid NOT NULL, customer_id uuid NOT NULL, priority smallint NOT NULL, subject varchar(255) NOT NULL,
  body text NOT NULL, search tsvector NOT NULL, created_at timestamptz NOT NULL, closed_at timestamptz);
INSERT INTO shop_tickets SELECT i, shop_uuid('t', 1 + (c % 100) * (c % 100) * (c % 100) / 10000), shop_uuid('c', c), shop_r(i, 2, 4), su, b, to_tsvector('english', su || ' ' || b), ts,
  CASE WHEN i % 9 > 0 THEN ts + shop_r(i, 3, 9000) * interval '1 minute' END
FROM (SELECT i, 1 + shop_r(i, 1, :customers) c, initcap(shop_word(i, 4)) || ' ' || shop_word(i, 5) || ' ' || shop_word(i, 6) su,
  'Hello, ' || (SELECT string_agg(shop_word(i, 10 + k), ' ' ORDER BY k) FROM generate_series(1, 14) k) || '. Order R' || 100000000 + shop_r(i, 7, :orders)
    || CASE WHEN i % 5 = 0 THEN ' – I’m waiting.' ELSE '.' END b, timestamptz '2024-01-01' + i * interval '10 minutes' ts
  FROM generate_series(1, :tickets) i OFFSET 0) g;

ALTER TABLE shop_customers ADD PRIMARY KEY (id);
ALTER TABLE shop_products ADD PRIMARY KEY (id);
ALTER TABLE shop_orders ADD PRIMARY KEY (id);
ALTER TABLE shop_order_items ADD PRIMARY KEY (id);
ALTER TABLE shop_events ADD PRIMARY KEY (id, occurred_at);
ALTER TABLE shop_tickets ADD PRIMARY KEY (id);
CREATE INDEX ON shop_customers (tenant_id, created_at);
CREATE INDEX ON shop_orders (tenant_id, created_at) WHERE deleted_at IS NULL;
CREATE INDEX ON shop_orders (customer_id);
CREATE INDEX ON shop_orders (created_at);
CREATE INDEX ON shop_order_items (order_id);
CREATE INDEX ON shop_order_items (product_id);
CREATE INDEX ON shop_events (tenant_id, occurred_at);
CREATE INDEX ON shop_tickets USING gin (search);

-- Row-level security. shop_my_orders belongs to shop_app, so the policy applies to whoever reads the view.
DO $$ BEGIN CREATE ROLE shop_app; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
GRANT SELECT ON shop_orders TO shop_app;
ALTER TABLE shop_orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY shop_tenant ON shop_orders TO shop_app
  USING (tenant_id = coalesce(nullif(current_setting('app.tenant_id', true), ''), md5('t1'))::uuid);
CREATE VIEW shop_my_orders AS SELECT * FROM shop_orders WHERE deleted_at IS NULL;
ALTER VIEW shop_my_orders OWNER TO shop_app;
CREATE FUNCTION shop_band(total numeric) RETURNS text LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN IF total < 50 THEN RETURN 'small'; ELSIF total < 250 THEN RETURN 'medium'; END IF; RETURN 'large'; END $$;
