-- A store at version 1. This file must never change.
CREATE TABLE activity (
    device bigint NOT NULL,
    last_seen bigint,
    address bytea,
    stored bigint DEFAULT 0 NOT NULL,
    lost bigint DEFAULT 0 NOT NULL,
    streams bigint DEFAULT 0 NOT NULL,
    stream bigint,
    next bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE arrivals (
    service_millis bigint NOT NULL,
    last_reading bigint NOT NULL
);
CREATE TABLE blocks (
    id bigint NOT NULL,
    last_reading bigint NOT NULL,
    earliest bigint NOT NULL,
    latest bigint NOT NULL
);
CREATE TABLE closed_streams (
    device bigint NOT NULL,
    stream bigint NOT NULL,
    next bigint NOT NULL,
    used bigint NOT NULL,
    ordinal bigint NOT NULL
);
CREATE TABLE commands (
    id bigint NOT NULL,
    device bigint NOT NULL,
    wire_id bytea NOT NULL,
    payload bytea NOT NULL,
    state text NOT NULL,
    created bigint NOT NULL,
    expires bigint NOT NULL,
    sent bigint,
    finished bigint,
    result bytea,
    idempotency_key text,
    published text
);
CREATE TABLE cursors (
    name text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    held_until bigint
);
CREATE TABLE devices (
    id bigint NOT NULL,
    name text NOT NULL,
    folded_name text NOT NULL COLLATE pg_catalog."C",
    credential_id bytea NOT NULL,
    class text NOT NULL,
    enrolled bigint NOT NULL,
    revoked bigint,
    epoch bigint DEFAULT 0 NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    suite bigint,
    supported_suites bigint DEFAULT 0 NOT NULL,
    firmware text,
    interval_seconds bigint,
    boot_count bigint,
    boot_nonce bigint,
    clone_warning bigint,
    failure_time bigint,
    failure text
);
CREATE TABLE events (
    device bigint NOT NULL,
    number bigint NOT NULL,
    "time" bigint NOT NULL,
    kind text NOT NULL,
    detail text NOT NULL
);
CREATE TABLE fyber_schema (
    version bigint NOT NULL
);
CREATE TABLE gateway_keys (
    fingerprint bytea NOT NULL,
    id bigint NOT NULL,
    retired boolean DEFAULT false NOT NULL
);
CREATE TABLE readings (
    id bigint NOT NULL,
    device bigint NOT NULL,
    sensor bigint NOT NULL,
    integer_value bigint,
    float_value double precision,
    boolean_value boolean,
    text_value text,
    "time" bigint,
    received bigint NOT NULL,
    stream bigint NOT NULL,
    number bigint NOT NULL
);
CREATE TABLE sensors (
    id bigint NOT NULL,
    name text NOT NULL,
    unit text NOT NULL
);
CREATE VIEW named_readings AS
 SELECT r.id,
    d.name AS device,
    s.name,
    COALESCE((r.integer_value)::text, (r.float_value)::text, (r.boolean_value)::text, r.text_value) AS value,
    NULLIF(s.unit, ''::text) AS unit,
    r."time",
    r.received,
    r.stream,
    r.number,
    r.integer_value,
    r.float_value,
    r.boolean_value,
    r.text_value
   FROM ((readings r
     JOIN devices d ON ((d.id = r.device)))
     JOIN sensors s ON ((s.id = r.sensor)));
CREATE TABLE newest (
    device bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    unit text NOT NULL,
    integer_value bigint,
    float_value double precision,
    boolean_value boolean,
    text_value text,
    reading bigint NOT NULL,
    "time" bigint,
    received bigint NOT NULL
);
CREATE TABLE node_keys (
    device bigint NOT NULL,
    suite bigint NOT NULL,
    gateway_key bigint,
    generation bigint,
    candidate_generation bigint,
    rotate boolean DEFAULT false NOT NULL,
    public_key bytea,
    candidate_key bytea
);
CREATE TABLE replaced_credentials (
    id bytea NOT NULL
);
CREATE TABLE service (
    millis bigint NOT NULL
);
CREATE TABLE tickets (
    device bigint NOT NULL,
    id bytea NOT NULL,
    secret bytea NOT NULL,
    suite bigint NOT NULL,
    allowed_suites bytea NOT NULL,
    full_time bigint NOT NULL,
    issued bigint NOT NULL
);
INSERT INTO activity VALUES (2, NULL, NULL, 0, 0, 0, NULL, 0);
INSERT INTO activity VALUES (1, 1800000000000, '\x00097f000001', 23, 0, 2, -1, 21);
INSERT INTO arrivals VALUES (3600000, 23);
INSERT INTO blocks VALUES (0, 23, 1800000000000, 1800000000000);
INSERT INTO closed_streams VALUES (1, 1, 2, 1800000000000, 1);
INSERT INTO commands VALUES (2, 1, '\x0202020202020202', '\x02', 'waiting', 1800000000000, 1800003600000, NULL, NULL, NULL, 'key￿02', NULL);
INSERT INTO commands VALUES (1, 1, '\x0101010101010101', '\x01', 'sent', 1800000000000, 1800003600000, 1800000000000, NULL, NULL, 'key￿01', NULL);
INSERT INTO cursors VALUES ('mqtt', 2, 7200000);
INSERT INTO cursors VALUES ('home_assistant', 23, NULL);
INSERT INTO devices VALUES (2, 'b', 'b', '\x03030303030303030303030303030303', 'standard', 1800000000000, NULL, 1, 1, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO devices VALUES (1, 'a', 'a', '\x01010101010101010101010101010101', 'standard', 1800000000000, NULL, 0, 3, 1, 33423870, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO events VALUES (1, 1, 1800000000000, 'enrolled', 'standard');
INSERT INTO events VALUES (2, 1, 1800000000000, 'enrolled', 'standard');
INSERT INTO events VALUES (2, 2, 1800000000000, 'replaced', 'standard');
INSERT INTO events VALUES (1, 2, 1800000000000, 'full', 'fyber576 and key 1 from 127.0.0.1:9');
INSERT INTO fyber_schema VALUES (1);
INSERT INTO gateway_keys VALUES ('\x4125cc1c1ee1eabfb47e4a5b3ea039b7', 1, false);
INSERT INTO newest VALUES (1, 'n', '', 1, NULL, NULL, NULL, 2, NULL, 1800000000000);
INSERT INTO newest VALUES (1, 'x', '', NULL, NULL, NULL, 'температура', 23, 1800000000000, 1800000000000);
INSERT INTO node_keys VALUES (1, 1, 1, 0, NULL, false, '\x01', NULL);
INSERT INTO node_keys VALUES (2, 1, 1, 0, NULL, false, '\x03', NULL);
INSERT INTO readings VALUES (1, 1, 1, 0, NULL, NULL, NULL, NULL, 1800000000000, 1, 0);
INSERT INTO readings VALUES (2, 1, 1, 1, NULL, NULL, NULL, NULL, 1800000000000, 1, 1);
INSERT INTO readings VALUES (3, 1, 2, 0, NULL, NULL, NULL, 1800000000000, 1800000000000, -1, 0);
INSERT INTO readings VALUES (4, 1, 2, 1, NULL, NULL, NULL, 1800000000000, 1800000000000, -1, 1);
INSERT INTO readings VALUES (5, 1, 2, -9223372036854775808, NULL, NULL, NULL, 1800000000000, 1800000000000, -1, 2);
INSERT INTO readings VALUES (6, 1, 2, 9223372036854775807, NULL, NULL, NULL, 1800000000000, 1800000000000, -1, 3);
INSERT INTO readings VALUES (7, 1, 2, NULL, 0, NULL, NULL, 1800000000000, 1800000000000, -1, 4);
INSERT INTO readings VALUES (8, 1, 2, NULL, '-0', NULL, NULL, 1800000000000, 1800000000000, -1, 5);
INSERT INTO readings VALUES (9, 1, 2, NULL, 1, NULL, NULL, 1800000000000, 1800000000000, -1, 6);
INSERT INTO readings VALUES (10, 1, 2, NULL, 45.93, NULL, NULL, 1800000000000, 1800000000000, -1, 7);
INSERT INTO readings VALUES (11, 1, 2, NULL, 5e-324, NULL, NULL, 1800000000000, 1800000000000, -1, 8);
INSERT INTO readings VALUES (12, 1, 2, NULL, 1.7976931348623157e+308, NULL, NULL, 1800000000000, 1800000000000, -1, 9);
INSERT INTO readings VALUES (13, 1, 2, NULL, 9.007199254740992e+15, NULL, NULL, 1800000000000, 1800000000000, -1, 10);
INSERT INTO readings VALUES (14, 1, 2, NULL, NULL, true, NULL, 1800000000000, 1800000000000, -1, 11);
INSERT INTO readings VALUES (15, 1, 2, NULL, NULL, false, NULL, 1800000000000, 1800000000000, -1, 12);
INSERT INTO readings VALUES (16, 1, 2, NULL, NULL, NULL, '', 1800000000000, 1800000000000, -1, 13);
INSERT INTO readings VALUES (17, 1, 2, NULL, NULL, NULL, '007', 1800000000000, 1800000000000, -1, 14);
INSERT INTO readings VALUES (18, 1, 2, NULL, NULL, NULL, '1.0', 1800000000000, 1800000000000, -1, 15);
INSERT INTO readings VALUES (19, 1, 2, NULL, NULL, NULL, 'true', 1800000000000, 1800000000000, -1, 16);
INSERT INTO readings VALUES (20, 1, 2, NULL, NULL, NULL, 'a￿0b', 1800000000000, 1800000000000, -1, 17);
INSERT INTO readings VALUES (21, 1, 2, NULL, NULL, NULL, '￿10', 1800000000000, 1800000000000, -1, 18);
INSERT INTO readings VALUES (22, 1, 2, NULL, NULL, NULL, '''; DROP TABLE readings; --', 1800000000000, 1800000000000, -1, 19);
INSERT INTO readings VALUES (23, 1, 2, NULL, NULL, NULL, 'температура', 1800000000000, 1800000000000, -1, 20);
INSERT INTO replaced_credentials VALUES ('\x02020202020202020202020202020202');
INSERT INTO sensors VALUES (1, 'n', '');
INSERT INTO sensors VALUES (2, 'x', '');
INSERT INTO service VALUES (3600000);
INSERT INTO tickets VALUES (1, '\x0707070707070707', '\xa2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2a2', 1, '\x0201', 1799999999999, 1800000000000);
ALTER TABLE ONLY activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (device);
ALTER TABLE ONLY arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (service_millis);
ALTER TABLE ONLY blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY closed_streams
    ADD CONSTRAINT closed_streams_pkey PRIMARY KEY (device, stream);
ALTER TABLE ONLY commands
    ADD CONSTRAINT commands_device_wire_id_key UNIQUE (device, wire_id);
ALTER TABLE ONLY commands
    ADD CONSTRAINT commands_pkey PRIMARY KEY (id);
ALTER TABLE ONLY cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (name);
ALTER TABLE ONLY devices
    ADD CONSTRAINT devices_credential_id_key UNIQUE (credential_id);
ALTER TABLE ONLY devices
    ADD CONSTRAINT devices_folded_name_key UNIQUE (folded_name);
ALTER TABLE ONLY devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY events
    ADD CONSTRAINT events_pkey PRIMARY KEY (device, number);
ALTER TABLE ONLY gateway_keys
    ADD CONSTRAINT gateway_keys_pkey PRIMARY KEY (fingerprint);
ALTER TABLE ONLY newest
    ADD CONSTRAINT newest_pkey PRIMARY KEY (device, name);
ALTER TABLE ONLY node_keys
    ADD CONSTRAINT node_keys_pkey PRIMARY KEY (device, suite);
ALTER TABLE ONLY readings
    ADD CONSTRAINT readings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY replaced_credentials
    ADD CONSTRAINT replaced_credentials_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sensors
    ADD CONSTRAINT sensors_name_unit_key UNIQUE (name, unit);
ALTER TABLE ONLY sensors
    ADD CONSTRAINT sensors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tickets
    ADD CONSTRAINT tickets_id_key UNIQUE (id);
ALTER TABLE ONLY tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY (device);
CREATE INDEX commands_by_expiry ON commands USING btree (expires) WHERE (finished IS NULL);
CREATE UNIQUE INDEX commands_by_key ON commands USING btree (device, idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX devices_by_revision ON devices USING btree (revision);
CREATE UNIQUE INDEX gateway_keys_in_use ON gateway_keys USING btree (id) WHERE (NOT retired);
CREATE INDEX pending_commands ON commands USING btree (device) WHERE (finished IS NULL);
CREATE INDEX readings_by_block_and_device ON readings USING btree (((id >> 13)), device, id);
CREATE INDEX unpublished_commands ON commands USING btree (id) WHERE (published IS DISTINCT FROM state);
ALTER TABLE ONLY commands
    ADD CONSTRAINT commands_device_fkey FOREIGN KEY (device) REFERENCES devices(id);
ALTER TABLE ONLY node_keys
    ADD CONSTRAINT node_keys_device_fkey FOREIGN KEY (device) REFERENCES devices(id);
ALTER TABLE ONLY tickets
    ADD CONSTRAINT tickets_device_fkey FOREIGN KEY (device) REFERENCES devices(id);
