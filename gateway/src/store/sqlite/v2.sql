-- Retention's accounts. It fills them in behind the readings, a block at a time, so neither storing
-- a reading nor this migration pays for them. The counts can be worked out again from the rest.
-- From this version on, retention leaves gaps among the ids of readings, and deletes sensors.

-- How far the readings have been counted, and how many of those are left, of what weight.
CREATE TABLE tally (
    last_reading INTEGER NOT NULL,
    readings INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    -- Rises when sensors are deleted, which voids the ids that gateways have cached.
    sensors_epoch INTEGER NOT NULL,
    -- No deleted sensor had a higher id. New ones are numbered above it, so no id has two meanings.
    last_sensor INTEGER NOT NULL
) STRICT;
INSERT INTO tally VALUES (0, 0, 0, 0, 0);

-- The weight of each device's readings. None of them has an id below `oldest`.
CREATE TABLE holdings (
    device INTEGER PRIMARY KEY,
    weight INTEGER NOT NULL,
    oldest INTEGER NOT NULL
) STRICT;

-- How many readings name each sensor, and the newest, which bears the weight of the name.
CREATE TABLE sensor_uses (
    sensor INTEGER PRIMARY KEY,
    readings INTEGER NOT NULL,
    last_reading INTEGER NOT NULL
) STRICT;
INSERT INTO sensor_uses SELECT id, 0, 0 FROM sensors;
CREATE INDEX unused_sensors ON sensor_uses (sensor) WHERE readings = 0;

CREATE INDEX arrivals_by_reading ON arrivals (last_reading);

-- Why each device last started, as it has reported. The addresses are hexadecimal, with spaces.
CREATE TABLE resets (
    device INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    boot INTEGER NOT NULL,
    cause TEXT NOT NULL,
    addresses TEXT NOT NULL
) STRICT;

-- Whether the device's last ordinary session had the feature for firmware updates.
ALTER TABLE devices ADD COLUMN can_update INTEGER NOT NULL DEFAULT 0;

-- Firmware. The columns before `manifest` follow from it. A sequence may take all of 64 bits, so it
-- is 8 bytes, big-endian.
CREATE TABLE images (
    id BLOB PRIMARY KEY,
    board TEXT NOT NULL,
    version TEXT NOT NULL,
    sequence BLOB NOT NULL,
    size INTEGER NOT NULL,
    content_id BLOB NOT NULL,
    manifest BLOB NOT NULL,
    signature BLOB NOT NULL,
    -- The gateway has no key, so only this shows damage to the signature.
    signature_hash BLOB NOT NULL,
    -- Null while its chunks are being written or deleted.
    added INTEGER,
    -- Whether its version has been deployed since it was added.
    deployed INTEGER NOT NULL DEFAULT 0,
    UNIQUE (board, sequence)
) STRICT;

-- An image's bytes, 16 KiB to a row, so that no transaction has to take them all.
CREATE TABLE image_chunks (
    image BLOB NOT NULL,
    number INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (image, number)
) STRICT;

CREATE TABLE rollouts (
    version TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    -- Why it has paused itself.
    reason TEXT,
    started INTEGER NOT NULL,
    -- Rises when it is resumed. Only attempts of the present epoch can pause it.
    epoch INTEGER NOT NULL,
    max_downloads INTEGER NOT NULL,
    pause_after INTEGER NOT NULL,
    pause_percent INTEGER NOT NULL,
    silence_millis INTEGER NOT NULL
) STRICT;

-- Each device's part in a rollout. It has one at most.
CREATE TABLE updates (
    device INTEGER PRIMARY KEY,
    version TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    -- When the state or the reason last changed.
    since INTEGER NOT NULL,
    round INTEGER NOT NULL DEFAULT 0,
    -- The board that it has reported, and the sequence of the image that was chosen for that.
    board TEXT,
    sequence BLOB,
    -- The rollout's epoch when the device was last told to download or install.
    epoch INTEGER,
    -- The one image that a patch may be made from for it.
    base BLOB,
    -- When its place under the cap runs out, and when its present turn began.
    place_until INTEGER,
    turn INTEGER
) STRICT;
CREATE INDEX updates_by_state ON updates (version, state, epoch, since);
CREATE INDEX places ON updates (version, place_until) WHERE place_until IS NOT NULL;
