INSERT INTO customers (name, email)
SELECT first || ' ' || last, lower(first || '.' || last) || '@example.com'
FROM unnest('{Ada,Bram,Chiara,Dev,Elif,Femi,Greta,Hugo,Ines,Jonas}'::text[]) AS first,
     unnest('{Adler,Baptiste,Costa,Dunn,Eze,Falk,Gill,Haas,Ito,Joshi,Kaya,Lund,Moss,Novak,Testa}'::text[]) AS last
ORDER BY last, first LIMIT 141;

INSERT INTO orders (customer_id, status, total, ship_to)
SELECT 1 + n % 141, ('{paid,shipped,pending}'::text[])[1 + n % 3], 9.5 + n * 37 % 180, (1 + n * 7 % 90) || ' Harbour Street'
FROM generate_series(1, 300) AS n;

INSERT INTO order_events (order_id, event) SELECT id, 'placed' FROM orders;
