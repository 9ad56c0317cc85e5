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
    turn INTEGER,
    -- The epoch in which it came back from a silence on the old firmware, until it has an outcome.
    lapsed INTEGER
) STRICT;
CREATE INDEX updates_by_state ON updates (version, state, epoch, since);
CREATE INDEX lapses ON updates (version, lapsed) WHERE lapsed IS NOT NULL;
CREATE INDEX places ON updates (version, place_until) WHERE place_until IS NOT NULL;

-- When the device was suspended, for as long as it is.
ALTER TABLE devices ADD COLUMN suspended INTEGER;

-- Keeps an erased device's id from coming again, and tells running servers of the erasure.
CREATE TABLE erased_devices (
    id INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL,
    -- No command had a higher id then.
    last_command INTEGER NOT NULL
) STRICT;
CREATE INDEX erasures_by_revision ON erased_devices (revision);

-- The names whose retained topics the MQTT broker has yet to forget, after a rename or an erasure.
CREATE TABLE retractions (
    device_name TEXT NOT NULL,
    sensor_name TEXT NOT NULL,
    PRIMARY KEY (device_name, sensor_name)
) STRICT, WITHOUT ROWID;

CREATE TABLE tags (
    device INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (device, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX devices_by_tag ON tags (key, value, device);

-- The selections by tag that a rollout was deployed to. A device that comes to match one joins.
CREATE TABLE rollout_tags (
    version TEXT NOT NULL,
    -- `KEY=VALUE` on each line, in order.
    tags TEXT NOT NULL,
    -- Empty for any.
    class TEXT NOT NULL,
    percent INTEGER NOT NULL,
    PRIMARY KEY (version, tags, class)
) STRICT;

-- The id of the first of the commands that were queued together with this one.
ALTER TABLE commands ADD COLUMN batch INTEGER;
CREATE INDEX commands_by_batch ON commands (batch, id) WHERE batch IS NOT NULL;

CREATE TABLE settings (
    -- Empty for all devices, `KEY=VALUE` for a tag, or a device's id in decimal.
    target TEXT NOT NULL,
    key TEXT NOT NULL,
    integer_value INTEGER,
    float_value ANY,
    boolean_value INTEGER,
    text_value TEXT,
    -- The protocol's digests of the key, and of the key with the value.
    key_digest INTEGER NOT NULL,
    digest INTEGER NOT NULL,
    -- Of a device's rows for one key, the one that has the highest wins.
    precedence INTEGER NOT NULL,
    PRIMARY KEY (target, key)
) STRICT;
CREATE INDEX settings_by_key ON settings (key_digest, key);
CREATE INDEX settings_by_precedence ON settings (precedence);

-- What the node last said of its settings as a whole. Null if its firmware takes none.
ALTER TABLE devices ADD COLUMN settings_summary INTEGER;
-- The sum of the digests that it holds, or -1 while it owes a report.
ALTER TABLE devices ADD COLUMN settings_held INTEGER;

-- The values that each node holds.
CREATE TABLE setting_states (
    device INTEGER NOT NULL,
    digest INTEGER NOT NULL,
    rejected INTEGER NOT NULL,
    reason TEXT,
    since INTEGER NOT NULL,
    PRIMARY KEY (device, digest)
) STRICT, WITHOUT ROWID;

-- Ids rise in the order of commits, and the newest event is never deleted.
CREATE TABLE event_log (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    device INTEGER,
    actor TEXT,
    detail TEXT NOT NULL,
    -- A JSON object.
    data TEXT NOT NULL,
    -- Retention's clock, and about the bytes of all events up to this one.
    service_millis INTEGER NOT NULL,
    weight_so_far INTEGER NOT NULL
) STRICT;
CREATE INDEX event_log_by_device ON event_log (device, id) WHERE device IS NOT NULL;

-- As `cursors`, for the consumers of events.
CREATE TABLE event_cursors (
    name TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    held_until INTEGER
) STRICT;

-- The devices that the log has as overdue, and when they had last been seen.
CREATE TABLE overdue (device INTEGER PRIMARY KEY, last_seen INTEGER NOT NULL) STRICT;

-- How delivery goes for each webhook, so that any gateway can show it.
CREATE TABLE webhooks (
    name TEXT NOT NULL,
    -- `events` or `readings`.
    log TEXT NOT NULL,
    failures INTEGER NOT NULL,
    failing INTEGER NOT NULL,
    PRIMARY KEY (name, log)
) STRICT;

-- The ranges of ids whose messages the MQTT broker has refused. They neither overlap nor touch.
CREATE TABLE refused_messages (
    -- `readings`, `events` or `results`.
    feed TEXT NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (feed, first_id)
) STRICT, WITHOUT ROWID;

-- Whose session at the MQTT broker is in use. It has had every command published before `heard`.
CREATE TABLE mqtt_session (client TEXT PRIMARY KEY, heard INTEGER NOT NULL) STRICT;
-- A row for as long as a replay of the refused messages is wanted.
CREATE TABLE mqtt_replays (asked INTEGER PRIMARY KEY) STRICT;

-- The last reading that was left out as late, which may show that the device's clock was set back.
ALTER TABLE newest ADD COLUMN late_time INTEGER;
ALTER TABLE newest ADD COLUMN late_received INTEGER;

-- A row while a busy gateway has put off counting later readings in `activity`.
CREATE TABLE unsettled (last_counted INTEGER PRIMARY KEY) STRICT;

-- Named tokens. Backups leave them out.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    read_only INTEGER NOT NULL,
    tag TEXT,
    -- With spaces between them.
    scopes TEXT NOT NULL,
    created INTEGER NOT NULL
) STRICT;

DROP VIEW IF EXISTS named_readings;
CREATE VIEW named_readings AS
SELECT r.id, d.name AS device, s.name,
    coalesce(r.integer_value, r.float_value, r.boolean_value, r.text_value) AS value,
    nullif(s.unit, '') AS unit, r.time, r.received, r.stream, r.number,
    r.integer_value, r.float_value, r.boolean_value, r.text_value,
    CAST(coalesce(r.integer_value, r.float_value, r.boolean_value) AS REAL) AS numeric_value
FROM readings r JOIN devices d ON d.id = r.device JOIN sensors s ON s.id = r.sensor;
