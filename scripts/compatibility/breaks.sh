# shellcheck shell=bash
# The breaks that `scripts/check-compatibility --faults` plants, in a function for each part.

# breaks WHAT FOLDER PATTERN REPLACEMENT COMPLAINT
# The part being tried must complain once the one file under FOLDER with PATTERN has been edited.
# shellcheck disable=SC2154 # The caller sets `part`.
breaks() {
  local file
  file=$(grep -rlE --include '*.rs' -- "$3" "$2") || fail "cannot plant '$1': nothing in $2 matches"
  [ -f "$file" ] || fail "cannot plant '$1': several files in $2 match"
  catches "$1" "$file" "s|$3|$4|" "$5" scripts/check-compatibility "$part"
}

break_link() {
  breaks 'another key schedule for a Rekey' proto/src 'Rekey = 0x12' 'Rekey = 0x1f' \
    'does not settle|the node fails|"Rekey fyber576"'
  breaks 'a gateway that overruns 64 bytes' proto/src 'clamp\(MIN_DATAGRAM,' 'clamp(MIN_DATAGRAM + 8,' \
    'a datagram has'
  breaks 'a newer flash version' node/src/flash 'VERSION: u8 = 1' 'VERSION: u8 = 2' \
    'needs newer software'
  breaks 'a queue entry with another layout' node/src/outbox '^    Unix\(i64\)' \
    'Unix(#[serde(with = "postcard::fixint::le")] i64)' 'the readings stored are not those taken'
  breaks 'a flash item under another key' node/src 'COMMAND: Self = Self\(2\)' 'COMMAND: Self = Self(30)' \
    'does not run exactly once'
}

# The release cannot change, so these show that the tests can tell a known word from an unknown one.
break_rules() {
  breaks 'a known tag for an unknown one' tests/tests/compatibility 'UNKNOWN: u8 = 0x7f' \
    'UNKNOWN: u8 = 0x01' 'unknown_response_for_a_refusal stdout'
  breaks 'a known key for a new one' tests/tests/compatibility 'UNUSED_KEY: u8 = 0x1f' \
    'UNUSED_KEY: u8 = 0x00' 'ignored_and_kept stdout'
}

break_stores() {
  breaks 'an upgrade of SQLite that loses the units' gateway/src 'PRAGMA cache_size = -[0-9]+;' \
    "& UPDATE sensors SET unit = '';" 'breaks the SQLite store'
  breaks 'an upgrade of PostgreSQL that loses the tickets' gateway/src 'fn start_watching.*\{' \
    '& if self.database().is_some() { self.db.script("DELETE FROM tickets")?; }' 'cannot use its ticket'
  breaks 'another format of the key file' gateway/src 'b"FYBK"' 'b"FYBX"' 'gateway.keys'
}

break_firmware() {
  breaks 'a queue in another place' node/boards/mps2-an386/src 'QUEUE: Range<u32> = 0xa000' \
    'QUEUE: Range<u32> = 0xb000' 'does not find the readings'
}

break_api() {
  breaks 'a method renamed' node/src/node.rs 'pub fn into_parts' 'pub fn take_apart' \
    'failure inherent_method_missing'
  breaks 'a field of another type' node/src 'pub unreadable: u32' 'pub unreadable: u64' \
    'lost: fyber_node::Stats::unreadable: u32'
  breaks 'a re-export removed' node/src/lib.rs ' CredentialError,' '' 'lost: fyber_node::CredentialError'
}

break_interfaces() {
  breaks 'a flag renamed' cli/src/commands/readings.rs '^    last: Option<usize>' '#[arg(long = "newest")] &' \
    'lost: flag fyber readings --last'
  breaks 'a JSON key renamed' gateway/src '^    pub lost_readings: u64' '#[serde(rename = "lost")] &' \
    'lost: json fyber device list .lost_readings'
  breaks 'a route moved' gateway/src '/series", readings' '/plot", readings' 'lost: route GET .*/series'
  breaks 'a topic moved' gateway/src '\{self\}/readings/' '{self}/values/' 'lost: topic fyber/readings/'
  breaks 'a metric renamed' gateway/src/outputs/http/metrics.rs 'gauge\("sessions"' 'gauge("live"' \
    'lost: metric fyber_sessions'
}
