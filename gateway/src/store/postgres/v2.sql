-- Retention's accounts, which SQLite's schema explains.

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
    turn BIGINT
);
CREATE INDEX updates_by_state ON updates (version, state, epoch, since);
CREATE INDEX places ON updates (version, place_until) WHERE place_until IS NOT NULL;
