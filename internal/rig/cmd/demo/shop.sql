CREATE TABLE customers (
    id    int PRIMARY KEY,
    email text NOT NULL,
    tags  text[]
);

CREATE TABLE products (
    sku     text PRIMARY KEY,
    price   numeric(8, 2) NOT NULL,
    details jsonb
);

CREATE TABLE orders (
    id       bigint PRIMARY KEY,
    customer int NOT NULL REFERENCES customers,
    sku      text NOT NULL REFERENCES products,
    status   text NOT NULL,
    total    numeric(10, 2) NOT NULL,
    placed   timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers
SELECT n, 'customer' || n || '@example.com', CASE WHEN n % 10 = 0 THEN '{trade}'::text[] END
FROM generate_series(1, 1000) n;

INSERT INTO products VALUES
    ('rope', 12.50, '{"metres": 20}'),
    ('lamp', 34.00, '{"lumen": 400}'),
    ('oar', 58.90, NULL);

INSERT INTO orders (id, customer, sku, status, total)
SELECT n, 1 + n % 1000, sku, 'new', price * (1 + n % 4)
FROM generate_series(1, 50000) n
JOIN products ON sku = (ARRAY['rope', 'lamp', 'oar'])[1 + n % 3];
