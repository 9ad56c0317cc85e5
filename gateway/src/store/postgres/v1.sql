-- The tables and columns of SQLite's schema, which explains them, and two more tables. In text,
-- U+FFFF followed by 0 stands for U+0000, and U+FFFF followed by 1 for U+FFFF.

CREATE TABLE fyber_schema (version BIGINT NOT NULL);
INSERT INTO fyber_schema VALUES (0);

-- Which keys the gateways must hold. A fingerprint reveals nothing of its key.
CREATE TABLE gateway_keys (
    fingerprint BYTEA PRIMARY KEY,
    id BIGINT NOT NULL,
    retired BOOLEAN NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX gateway_keys_in_use ON gateway_keys (id) WHERE NOT retired;

CREATE TABLE devices (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    folded_name TEXT COLLATE "C" NOT NULL UNIQUE,
    credential_id BYTEA NOT NULL UNIQUE,
    class TEXT NOT NULL,
    enrolled BIGINT NOT NULL,
    revoked BIGINT,
    epoch BIGINT NOT NULL DEFAULT 0,
    revision BIGINT NOT NULL DEFAULT 0,
    suite BIGINT,
    supported_suites BIGINT NOT NULL DEFAULT 0,
    firmware TEXT,
    interval_seconds BIGINT,
    boot_count BIGINT,
    boot_nonce BIGINT,
    clone_warning BIGINT,
    failure_time BIGINT,
    failure TEXT
);
CREATE INDEX devices_by_revision ON devices (revision);

CREATE TABLE replaced_credentials (id BYTEA PRIMARY KEY);
-- A device's row here is also its lock. Half-empty pages let it change without touching the index.
CREATE TABLE activity (
    device BIGINT PRIMARY KEY,
    last_seen BIGINT,
    address BYTEA,
    stored BIGINT NOT NULL DEFAULT 0,
    lost BIGINT NOT NULL DEFAULT 0,
    streams BIGINT NOT NULL DEFAULT 0,
    stream BIGINT,
    next BIGINT NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

CREATE TABLE closed_streams (
    device BIGINT NOT NULL,
    stream BIGINT NOT NULL,
    next BIGINT NOT NULL,
    used BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    PRIMARY KEY (device, stream)
);

CREATE TABLE node_keys (
    device BIGINT NOT NULL REFERENCES devices,
    suite BIGINT NOT NULL,
    gateway_key BIGINT,
    generation BIGINT,
    candidate_generation BIGINT,
    rotate BOOLEAN NOT NULL DEFAULT false,
    public_key BYTEA,
    candidate_key BYTEA,
    PRIMARY KEY (device, suite)
);

CREATE TABLE tickets (
    device BIGINT PRIMARY KEY REFERENCES devices,
    id BYTEA NOT NULL UNIQUE,
    secret BYTEA NOT NULL,
    suite BIGINT NOT NULL,
    allowed_suites BYTEA NOT NULL,
    full_time BIGINT NOT NULL,
    issued BIGINT NOT NULL
);

CREATE TABLE events (
    device BIGINT NOT NULL,
    number BIGINT NOT NULL,
    time BIGINT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (device, number)
);

CREATE TABLE commands (
    id BIGINT PRIMARY KEY,
    device BIGINT NOT NULL REFERENCES devices,
    wire_id BYTEA NOT NULL,
    payload BYTEA NOT NULL,
    state TEXT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    sent BIGINT,
    finished BIGINT,
    result BYTEA,
    idempotency_key TEXT,
    published TEXT,
    UNIQUE (device, wire_id)
);
CREATE INDEX pending_commands ON commands (device) WHERE finished IS NULL;
CREATE INDEX commands_by_expiry ON commands (expires) WHERE finished IS NULL;
CREATE INDEX unpublished_commands ON commands (id) WHERE published IS DISTINCT FROM state;
CREATE UNIQUE INDEX commands_by_key ON commands (device, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

CREATE TABLE sensors (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    UNIQUE (name, unit)
);

CREATE TABLE readings (
    id BIGINT PRIMARY KEY,
    device BIGINT NOT NULL,
    sensor BIGINT NOT NULL,
    integer_value BIGINT,
    float_value DOUBLE PRECISION,
    boolean_value BOOLEAN,
    text_value TEXT,
    time BIGINT,
    received BIGINT NOT NULL,
    stream BIGINT NOT NULL,
    number BIGINT NOT NULL
);
CREATE INDEX readings_by_block_and_device ON readings ((id >> 13), device, id);

CREATE TABLE blocks (
    id BIGINT PRIMARY KEY,
    last_reading BIGINT NOT NULL,
    earliest BIGINT NOT NULL,
    latest BIGINT NOT NULL
);

CREATE TABLE service (millis BIGINT NOT NULL);
INSERT INTO service VALUES (0);

CREATE TABLE arrivals (service_millis BIGINT PRIMARY KEY, last_reading BIGINT NOT NULL);

CREATE TABLE cursors (
    name TEXT COLLATE "C" PRIMARY KEY,
    position BIGINT NOT NULL,
    held_until BIGINT
);

CREATE TABLE newest (
    device BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    unit TEXT NOT NULL,
    integer_value BIGINT,
    float_value DOUBLE PRECISION,
    boolean_value BOOLEAN,
    text_value TEXT,
    reading BIGINT NOT NULL,
    time BIGINT,
    received BIGINT NOT NULL,
    PRIMARY KEY (device, name)
);

CREATE VIEW named_readings AS
SELECT r.id, d.name AS device, s.name,
    coalesce(r.integer_value::text, r.float_value::text, r.boolean_value::text, r.text_value) AS value,
    nullif(s.unit, '') AS unit, r.time, r.received, r.stream, r.number,
    r.integer_value, r.float_value, r.boolean_value, r.text_value
FROM readings r JOIN devices d ON d.id = r.device JOIN sensors s ON s.id = r.sensor;
