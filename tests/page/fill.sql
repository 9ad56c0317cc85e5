-- Fills a new store for the benchmark: 10,000 devices and a million readings from the past day.
-- Every fifth reading is the first device's. The keys have a real size, and are zeros.
BEGIN;
CREATE TEMP TABLE clock AS SELECT unixepoch() * 1000 AS now;

INSERT INTO devices (id, name, folded_name, credential_id, class, enrolled, suite, firmware, interval_seconds)
SELECT value, 'unit-' || value, 'unit-' || value, randomblob(16), 'standard', now, 19, '1.4.2', 3600
FROM generate_series(1, 10000), clock;

INSERT INTO activity (device, last_seen, address, stored)
SELECT id, now - id * 500, x'4e20c0000201', iif(id = 1, 200000, 80) FROM devices, clock;

INSERT INTO node_keys (device, suite, gateway_key, generation, public_key)
SELECT id, value, 1, 0, zeroblob(1200) FROM devices, generate_series(19, 23, 4);

INSERT INTO sensors VALUES (1, 'temperature', 'Cel'), (2, 'humidity', '%RH');

INSERT INTO readings (id, device, sensor, float_value, time, received, stream, number)
SELECT n, iif(n % 5 = 0, 1, 2 + n % 9999), 1 + n % 2, round(30 + 5 * sin(n / 5e4) + sin(n), 2),
    now - (1000000 - n) * 80, now, 1, n
FROM (SELECT value AS n FROM generate_series(1, 1000000)), clock;

INSERT INTO blocks (id, last_reading, earliest, latest)
SELECT id >> 13, max(id), min(time), max(time) FROM readings GROUP BY 1;
COMMIT;
