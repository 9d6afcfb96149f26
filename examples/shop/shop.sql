CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, address TEXT, status TEXT);
INSERT INTO orders VALUES
  (101, 'Ada', 'kettle', '4 Mill Lane', 'open'),
  (102, 'Ada', 'lamp', '4 Mill Lane', 'shipped'),
  (103, 'Ben', 'chair', '9 High Street', 'open'),
  (104, 'Ben', 'desk', '9 High Street', 'open'),
  (105, 'Cleo', 'radio', '2 Park Road', 'open'),
  (106, 'Cleo', 'clock', '2 Park Road', 'shipped');
CREATE TABLE orders_at_start AS SELECT * FROM orders;
