-- Times are milliseconds since 1970 by the gateway's clock. Suites are their wire ids. A new row's id
-- is one above the highest. PostgreSQL's schema has the same tables and columns.

CREATE TABLE devices (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL UNIQUE,
    credential_id BLOB NOT NULL UNIQUE,
    class TEXT NOT NULL,
    enrolled INTEGER NOT NULL,
    revoked INTEGER,
    -- Rises with the credential and its keys, which voids exchanges that are under way.
    epoch INTEGER NOT NULL DEFAULT 0,
    -- Set above all others by an operator's change, which is how a running server finds it.
    revision INTEGER NOT NULL DEFAULT 0,
    suite INTEGER,
    supported_suites INTEGER NOT NULL DEFAULT 0,
    firmware TEXT,
    interval_seconds INTEGER,
    boot_count INTEGER,
    boot_nonce INTEGER,
    clone_warning INTEGER,
    failure_time INTEGER,
    failure TEXT
) STRICT;
CREATE INDEX devices_by_revision ON devices (revision);

-- The credentials of boards that were replaced, so that no old manifest lets one back in.
CREATE TABLE replaced_credentials (id BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- All that a batch of readings changes about a device, packed into few pages.
CREATE TABLE activity (
    device INTEGER PRIMARY KEY,
    last_seen INTEGER,
    -- The port in two bytes, then 4 for IPv4, or 16 for IPv6 and 4 for its scope, all big-endian.
    address BLOB,
    stored INTEGER NOT NULL DEFAULT 0,
    lost INTEGER NOT NULL DEFAULT 0,
    -- How many streams it has begun, the newest of them, and the number expected next in that.
    streams INTEGER NOT NULL DEFAULT 0,
    stream INTEGER,
    next INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE closed_streams (
    device INTEGER NOT NULL REFERENCES devices,
    stream INTEGER NOT NULL,
    next INTEGER NOT NULL,
    -- The clock, and activity.streams, when it was closed or last used.
    used INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    PRIMARY KEY (device, stream)
) STRICT, WITHOUT ROWID;

CREATE TABLE node_keys (
    device INTEGER NOT NULL REFERENCES devices,
    suite INTEGER NOT NULL,
    gateway_key INTEGER,
    generation INTEGER,
    candidate_generation INTEGER,
    rotate INTEGER NOT NULL DEFAULT 0,
    public_key BLOB,
    candidate_key BLOB,
    PRIMARY KEY (device, suite)
) STRICT;

-- The only secrets in the store. Backups leave them out.
CREATE TABLE tickets (
    device INTEGER PRIMARY KEY REFERENCES devices,
    id BLOB NOT NULL UNIQUE,
    secret BLOB NOT NULL,
    suite INTEGER NOT NULL,
    allowed_suites BLOB NOT NULL,
    full_time INTEGER NOT NULL,
    issued INTEGER NOT NULL
) STRICT;

CREATE TABLE events (
    device INTEGER NOT NULL REFERENCES devices,
    number INTEGER NOT NULL,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (device, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE commands (
    id INTEGER PRIMARY KEY,
    device INTEGER NOT NULL REFERENCES devices,
    wire_id BLOB NOT NULL,
    payload BLOB NOT NULL,
    state TEXT NOT NULL,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    sent INTEGER,
    finished INTEGER,
    -- Not null once the node has answered.
    result BLOB,
    -- Chosen by a sender who may have to ask twice.
    idempotency_key TEXT,
    -- The state that the MQTT broker has accepted.
    published TEXT,
    UNIQUE (device, wire_id)
) STRICT;
CREATE INDEX pending_commands ON commands (device) WHERE finished IS NULL;
CREATE INDEX commands_by_expiry ON commands (expires) WHERE finished IS NULL;
CREATE INDEX unpublished_commands ON commands (id) WHERE published IS DISTINCT FROM state;
CREATE UNIQUE INDEX commands_by_key ON commands (device, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

CREATE TABLE sensors (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    UNIQUE (name, unit)
) STRICT;

-- Ids are consecutive. `device` and `sensor` are not declared as foreign keys: their rows are
-- never deleted, and checking would add two lookups to every insert.
CREATE TABLE readings (
    id INTEGER PRIMARY KEY,
    device INTEGER NOT NULL,
    sensor INTEGER NOT NULL,
    -- One of these four is not null. REAL would drop the sign of -0.0.
    integer_value INTEGER,
    float_value ANY,
    boolean_value INTEGER,
    text_value TEXT,
    time INTEGER,
    received INTEGER NOT NULL,
    stream INTEGER NOT NULL,
    number INTEGER NOT NULL
) STRICT;

-- An index that began with the device would dirty a page for every device at every commit. This
-- one begins with the block of 8,192 readings, so that only its last few pages are ever written.
CREATE INDEX readings_by_block_and_device ON readings (id >> 13, device);

-- The span of times in each block, so that a query by time skips the others. The newest block
-- outlives its readings, and with it the count of ids.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    last_reading INTEGER NOT NULL,
    earliest INTEGER NOT NULL,
    latest INTEGER NOT NULL
) STRICT;

-- Retention's clock: the milliseconds for which a server has run on this store, and which
-- readings had arrived by each of its ticks.
CREATE TABLE service (millis INTEGER NOT NULL) STRICT;
INSERT INTO service VALUES (0);
CREATE TABLE arrivals (service_millis INTEGER PRIMARY KEY, last_reading INTEGER NOT NULL) STRICT;

-- How far each consumer of readings has come.
CREATE TABLE cursors (
    name TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    -- Until retention's clock reaches this, age deletes nothing beyond the position.
    held_until INTEGER
) STRICT;

-- Each sensor's newest value, kept only while Home Assistant is served.
CREATE TABLE newest (
    device INTEGER NOT NULL REFERENCES devices,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    integer_value INTEGER,
    float_value ANY,
    boolean_value INTEGER,
    text_value TEXT,
    reading INTEGER NOT NULL,
    time INTEGER,
    received INTEGER NOT NULL,
    PRIMARY KEY (device, name)
) STRICT, WITHOUT ROWID;

CREATE VIEW named_readings AS
SELECT r.id, d.name AS device, s.name,
    coalesce(r.integer_value, r.float_value, r.boolean_value, r.text_value) AS value,
    nullif(s.unit, '') AS unit, r.time, r.received, r.stream, r.number,
    r.integer_value, r.float_value, r.boolean_value, r.text_value
FROM readings r JOIN devices d ON d.id = r.device JOIN sensors s ON s.id = r.sensor;
