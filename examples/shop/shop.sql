-- The shop's database, with model-written data. Each dialogue starts from a private copy of it.

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer TEXT NOT NULL,
    item TEXT NOT NULL,
    price_cents INTEGER NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('processing', 'shipped', 'delivered', 'cancelled', 'refunded'))
);

CREATE TABLE refunds (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    amount_cents INTEGER NOT NULL
);

INSERT INTO orders VALUES
    (41007, 'Mara Lindqvist', 'desk lamp', 3900, 'processing'),
    (41008, 'Tomas Okafor', 'rain jacket', 8900, 'processing'),
    (52118, 'Priya Raman', 'teapot', 2400, 'delivered'),
    (52119, 'Jonas Weber', 'backpack', 6500, 'delivered'),
    (63229, 'Elena Duarte', 'bookshelf', 12000, 'shipped');
