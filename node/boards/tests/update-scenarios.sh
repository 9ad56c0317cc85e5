# shellcheck shell=bash disable=SC2154 # updating.sh sets these.
# The scenarios of firmware updates. IMAGE and OTHER_IMAGE are two builds with the feature `updates`.
# Both have the key `spare`, and OTHER_IMAGE has `main`.

# shellcheck source=node/boards/tests/updating.sh
. "$BOARDS/tests/updating.sh"

# The board starts its life with OTHER_IMAGE, signed.
factory() {
  enrol "classes.first = { suites = ['${SUITES%%,*}'] }
classes.reserve = { suites = ['${SUITES##*,}'] }"
  start_gateway
  cp enrolled.hex credential.hex
  program "$OTHER_IMAGE"
  power_on
  expect_boot '0 readings'
  expect '^connected by Full'
  expect_running
}

# After another scenario: a probe writes OTHER_IMAGE, signed.
reprogram() {
  power_off
  program "$OTHER_IMAGE"
  power_on
  expect_boot
  expect_running
}

# The board takes IMAGE as a patch, and keeps it through a reset.
update() {
  local before downloads
  fyber update add "v$running.package"
  before=$("$FYBER" status --json) downloads=$(grep -c '^downloading' board.log || true)
  install "$IMAGE" spare
  [ "$(grep -c '^downloading' board.log)" = $((downloads + 1)) ] || fail "a patch gives the wrong image"
  await "the gateway to count the trial's Full" has_grown "$before" fulls 0
  ! has_grown "$before" bytes_out $(($(stat -c %s running.bin) * 3 / 4)) || fail "the board gets no patch"
  send restart
  expect_boot
  expect_running
}

# has_grown EARLIER_STATUS COUNTER BY
has_grown() { "$FYBER" status --json | jq -e --argjson was "$1" ".server.$2 - \$was.server.$2 > $3" > /dev/null; }

# After `factory`: firmware without the reserve misses a new gateway key, gets both, and leaves Fyber.
story() {
  local reserve=${SUITES##*,}
  fyber key add --backup backup
  await "the new gateway key" device_has '.key_id == 2'
  await "the old key to be free" old_key_has '.devices == 0 and .reserve_devices == 1'
  fyber key retire 1 2>> gateway.log

  update
  await "the new key of the reserve" old_key_has '.reserve_devices == 0'
  fyber key retire 1 2>> gateway.log
  fyber device move board --class reserve
  await "the reserve suite" device_has ".suite == \"$reserve\" and .key_id == 2"
  has_said "connected by Full with $reserve "
  expect_running
}

old_key_has() { "$FYBER" key list --json | jq -se "any(.id == 1 and $1)" > /dev/null; }

# After `update`, to an IMAGE that has the key `next` in place of `main`.
new_key() {
  deploy "$IMAGE" main
  expect '^(gave up the update|downloading an update)'
  last_line_has 'gave up' || fail "the board trusts a key that it should have lost"
  expect_status failed "none of the node's keys"
  install "$IMAGE" next
}

# The reading that the new firmware has queued is delivered by the old.
crash() {
  spoil_by_panic
  deploy spoiled.elf spare
  expect_crash
}

expect_crash() {
  expect_download
  expect_boot
  expect_revert '[1-9][0-9]*' panic 'the new firmware crashed'
}

# After `crash`: the image is fetched again only when the operator says so.
retry() {
  local downloads
  downloads=$(grep -c '^downloading' board.log)
  send restart
  expect_boot
  expect_running
  [ "$(grep -c '^downloading' board.log)" = "$downloads" ] || fail "a reverted image is fetched again"
  fyber update retry "v$signed" board
  expect_crash
}

hang() {
  spoil_by_hang
  deploy spoiled.elf spare
  expect_download
  expect_revert '[0-9]+' watchdog 'the new firmware hung'
}

unapproved() {
  spoil_by_no_approval
  deploy spoiled.elf spare
  expect_download
  expect_trial
  expect_revert '[0-9]+' software 'the application did not approve'
}

# The board has no power for a while in the middle of a trial, which is then repeated.
interrupted() {
  spoil_by_no_approval
  deploy spoiled.elf spare
  expect_download
  expect_trial
  power_off
  power_on
  expect_boot '.*, by reset: power-on'
  expect '^(gave up|trying) the update'
  last_line_has 'again: each trial was cut short' || fail "a power cut is taken for the firmware's fault"
  expect_trial
  expect_revert '[0-9]+' software 'the application did not approve'
}

# Firmware that cannot start would otherwise say so for ever, and feed the watchdog.
unstartable() {
  spoil_by_bad_address
  deploy spoiled.elf spare
  expect_download
  expect '^cannot start: FYBER_GATEWAY'
  expect '^(started|LED)'
  last_line_has started || fail "firmware that cannot start stays on trial"
  seen=$((seen - 1))
  expect_revert '[0-9]+' panic 'the new firmware crashed'
}
