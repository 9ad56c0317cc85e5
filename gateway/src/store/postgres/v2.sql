-- SQLite's schema explains these tables and columns.

CREATE TABLE tally (
    last_reading BIGINT NOT NULL,
    readings BIGINT NOT NULL,
    weight BIGINT NOT NULL,
    sensors_epoch BIGINT NOT NULL,
    last_sensor BIGINT NOT NULL
);
INSERT INTO tally VALUES (0, 0, 0, 0, 0);

CREATE TABLE holdings (
    device BIGINT PRIMARY KEY,
    weight BIGINT NOT NULL,
    oldest BIGINT NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE sensor_uses (
    sensor BIGINT PRIMARY KEY,
    readings BIGINT NOT NULL,
    last_reading BIGINT NOT NULL
);
INSERT INTO sensor_uses SELECT id, 0, 0 FROM sensors;
CREATE INDEX unused_sensors ON sensor_uses (sensor) WHERE readings = 0;

CREATE INDEX arrivals_by_reading ON arrivals (last_reading);

CREATE TABLE resets (
    device BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    boot BIGINT NOT NULL,
    cause TEXT NOT NULL,
    addresses TEXT NOT NULL
);

ALTER TABLE devices ADD COLUMN can_update BOOLEAN NOT NULL DEFAULT false;

CREATE TABLE images (
    id BYTEA PRIMARY KEY,
    board TEXT COLLATE "C" NOT NULL,
    version TEXT COLLATE "C" NOT NULL,
    sequence BYTEA NOT NULL,
    size BIGINT NOT NULL,
    content_id BYTEA NOT NULL,
    manifest BYTEA NOT NULL,
    signature BYTEA NOT NULL,
    signature_hash BYTEA NOT NULL,
    added BIGINT,
    deployed BOOLEAN NOT NULL DEFAULT false,
    UNIQUE (board, sequence)
);

CREATE TABLE image_chunks (
    image BYTEA NOT NULL,
    number BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (image, number)
);

CREATE TABLE rollouts (
    version TEXT COLLATE "C" PRIMARY KEY,
    state TEXT NOT NULL,
    reason TEXT,
    started BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    max_downloads BIGINT NOT NULL,
    pause_after BIGINT NOT NULL,
    pause_percent BIGINT NOT NULL,
    silence_millis BIGINT NOT NULL
);

CREATE TABLE updates (
    device BIGINT PRIMARY KEY,
    version TEXT COLLATE "C" NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    since BIGINT NOT NULL,
    round BIGINT NOT NULL DEFAULT 0,
    board TEXT COLLATE "C",
    sequence BYTEA,
    epoch BIGINT,
    base BYTEA,
    place_until BIGINT,
    turn BIGINT,
    lapsed BIGINT
);
CREATE INDEX updates_by_state ON updates (version, state, epoch, since);
CREATE INDEX lapses ON updates (version, lapsed) WHERE lapsed IS NOT NULL;
CREATE INDEX places ON updates (version, place_until) WHERE place_until IS NOT NULL;

ALTER TABLE devices ADD COLUMN suspended BIGINT;

CREATE TABLE erased_devices (
    id BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    last_command BIGINT NOT NULL
);
CREATE INDEX erasures_by_revision ON erased_devices (revision);

CREATE TABLE retractions (
    device_name TEXT COLLATE "C" NOT NULL,
    sensor_name TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (device_name, sensor_name)
);

CREATE TABLE tags (
    device BIGINT NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    value TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (device, key)
);
CREATE INDEX devices_by_tag ON tags (key, value, device);

CREATE TABLE rollout_tags (
    version TEXT COLLATE "C" NOT NULL,
    tags TEXT COLLATE "C" NOT NULL,
    class TEXT NOT NULL,
    percent BIGINT NOT NULL,
    PRIMARY KEY (version, tags, class)
);

ALTER TABLE commands ADD COLUMN batch BIGINT;
CREATE INDEX commands_by_batch ON commands (batch, id) WHERE batch IS NOT NULL;

CREATE TABLE settings (
    target TEXT COLLATE "C" NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    integer_value BIGINT,
    float_value DOUBLE PRECISION,
    boolean_value BOOLEAN,
    text_value TEXT,
    key_digest BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    precedence BIGINT NOT NULL,
    PRIMARY KEY (target, key)
);
CREATE INDEX settings_by_key ON settings (key_digest, key);
CREATE INDEX settings_by_precedence ON settings (precedence);

ALTER TABLE devices ADD COLUMN settings_summary BIGINT;
ALTER TABLE devices ADD COLUMN settings_held BIGINT;

CREATE TABLE setting_states (
    device BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    rejected BOOLEAN NOT NULL,
    reason TEXT,
    since BIGINT NOT NULL,
    PRIMARY KEY (device, digest)
);

CREATE TABLE event_log (
    id BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    kind TEXT NOT NULL,
    device BIGINT,
    actor TEXT,
    detail TEXT NOT NULL,
    data TEXT NOT NULL,
    service_millis BIGINT NOT NULL,
    weight_so_far BIGINT NOT NULL
);
CREATE INDEX event_log_by_device ON event_log (device, id) WHERE device IS NOT NULL;

CREATE TABLE event_cursors (
    name TEXT COLLATE "C" PRIMARY KEY,
    position BIGINT NOT NULL,
    held_until BIGINT
);

CREATE TABLE overdue (device BIGINT PRIMARY KEY, last_seen BIGINT NOT NULL);

CREATE TABLE webhooks (
    name TEXT COLLATE "C" NOT NULL,
    log TEXT NOT NULL,
    failures BIGINT NOT NULL,
    failing BOOLEAN NOT NULL,
    PRIMARY KEY (name, log)
);

CREATE TABLE refused_messages (
    feed TEXT COLLATE "C" NOT NULL,
    first_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL,
    reason TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (feed, first_id)
);

CREATE TABLE mqtt_session (client TEXT PRIMARY KEY, heard BIGINT NOT NULL);
CREATE TABLE mqtt_replays (asked BIGINT PRIMARY KEY);

ALTER TABLE newest ADD COLUMN late_time BIGINT;
ALTER TABLE newest ADD COLUMN late_received BIGINT;

-- Always empty here.
CREATE TABLE unsettled (last_counted BIGINT PRIMARY KEY);

-- The last id that a gateway has reserved for a reading, unless a higher one has been stored.
CREATE SEQUENCE reserved_readings MINVALUE 0 START 0;

DO $$
DECLARE
    gateway text;
BEGIN
    FOR gateway IN
        SELECT grantee::regrole::text FROM pg_class, aclexplode(relacl)
        WHERE oid = 'readings'::regclass AND privilege_type = 'INSERT' AND grantee != 0
    LOOP
        EXECUTE format('GRANT SELECT, UPDATE ON reserved_readings TO %s', gateway);
    END LOOP;
END $$;

CREATE TABLE tokens (
    name TEXT COLLATE "C" PRIMARY KEY,
    hash BYTEA NOT NULL UNIQUE,
    read_only BOOLEAN NOT NULL,
    tag TEXT,
    scopes TEXT NOT NULL,
    created BIGINT NOT NULL
);

-- Replaced rather than dropped, so that its grants and the views on it stay.
CREATE OR REPLACE VIEW named_readings AS
SELECT r.id, d.name AS device, s.name,
    coalesce(r.integer_value::text, r.float_value::text, r.boolean_value::text, r.text_value) AS value,
    nullif(s.unit, '') AS unit, r.time, r.received, r.stream, r.number,
    r.integer_value, r.float_value, r.boolean_value, r.text_value,
    coalesce(r.integer_value::float8, r.float_value, r.boolean_value::integer::float8) AS numeric_value
FROM readings r JOIN devices d ON d.id = r.device JOIN sensors s ON s.id = r.sensor;

-- Tickets are secret, and so should tokens' hashes be. Default privileges may have given them to a
-- role that only reports. One that may also write is taken for a gateway's.
DO $$
DECLARE
    secret regclass;
    reader text;
BEGIN
    FOREACH secret IN ARRAY ARRAY['tickets', 'tokens']::regclass[] LOOP
        FOR reader IN
            SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
            FROM pg_class, aclexplode(relacl) WHERE oid = secret AND grantee != relowner
            GROUP BY grantee HAVING grantee = 0 OR NOT bool_or(privilege_type = 'INSERT')
        LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', secret, reader);
        END LOOP;
        -- This also holds against a later grant, and against pg_read_all_data.
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', secret);
        EXECUTE format('CREATE POLICY gateways ON %s USING (has_table_privilege(%L::regclass, ''INSERT''))',
            secret, secret);
    END LOOP;
END $$;
