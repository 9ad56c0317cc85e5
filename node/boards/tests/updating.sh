# shellcheck shell=bash
# The steps of an update, as an operator takes them, and ways to make firmware that fails.
#
# KEYS is a folder with the private keys `main`, `spare` and `next`. An emulator's file gives:
#
#   ACTIVE       the address of the active slot
#   SLOTS        the file that holds the slots
#   FLASH_START  the address of that file's first byte

# The sequence that was last signed, and the one that the board should run.
signed=0 running=0

# sign IMAGE KEY: makes the next version's package, and the same image for a probe.
sign() {
  signed=$((signed + 1))
  fyber update sign "$1" --key "$KEYS/$2" --board "$BOARD" --version "v$signed" --sequence $signed \
    --out "v$signed.package"
  fyber update hex "v$signed.package" --out "v$signed.hex"
}

# program IMAGE: as in a factory. The board gets it at the next power-on.
program() {
  sign "$1" main
  # shellcheck disable=SC2034 # The harness uses it.
  programmed=v$signed.hex running=$signed
}

# deploy IMAGE KEY
deploy() {
  sign "$@"
  fyber update add "v$signed.package"
  catch_up
  fyber update deploy "v$signed" board
}

has_status() {
  "$FYBER" update status --json | tee status.log | jq -se --arg version "v$signed" --arg state "$1" --arg reason "$2" \
    'any(.device == "board" and .version == $version and .state == $state and (.reason // "" | contains($reason)))' > /dev/null
}

# expect_status STATE [REASON]
expect_status() { await "the state '$*'" has_status "$1" "${2:-}"; }

# The active slot has every byte of the version that the board should run.
check_slot() {
  objcopy -I ihex -O binary "v$running.hex" running.bin
  cmp -s -n "$(stat -c %s running.bin)" running.bin "$SLOTS" 0 $((ACTIVE - FLASH_START)) ||
    fail "the active slot does not hold v$running"
}

expect_running() {
  check_slot
  await "the gateway to show v$running" device_has ".firmware == \"v$running\""
  catch_up
  expect_delivery
}

expect_download() {
  expect '^(downloading an|gave up the) update'
  last_line_has ^downloading || fail "the board refuses the update"
  expect '^the update waits for a restart'
}

expect_trial() {
  expect_boot
  expect '^this firmware is on trial'
}

expect_installed() {
  expect '^(the update is installed|started|gave up|downloading)'
  last_line_has installed || fail "the trial does not end as installed"
  expect_status installed
  running=$signed updated=$((updated + 1))
  expect_running
}

# install IMAGE KEY
install() {
  deploy "$@"
  expect_download
  expect_trial
  expect_installed
}

# expect_revert READINGS RESET REASON: the old firmware is back, and says why. READINGS is a pattern.
expect_revert() {
  expect_boot
  last_line_has "by reset: $2" || fail "the trial does not end with the reset '$2'"
  last_line_has "with $1 readings" || fail "the revert has lost readings"
  expect '^(gave up|trying) the update'
  last_line_has "gave up the update: $3" || fail "the reason of the revert is not '$3'"
  expect_status reverted "$3"
  expect_running
}

# spoil FUNCTION HALFWORD...: makes spoiled.elf, in which the function starts with these instead.
spoil() {
  local address=$(($(address_of "$1") & ~1)) start offset half
  read -r start offset < <(readelf -SW "$IMAGE" | sed -nE 's/.* [.]text +PROGBITS +(\w+) (\w+) .*/0x\1 0x\2/p')
  cp "$IMAGE" spoiled.elf
  for half in "${@:2}"; do
    printf %b "$(printf '\\x%02x' $((half & 255)) $((half >> 8)))"
  done | dd of=spoiled.elf bs=1 seek=$((address - start + offset)) conv=notrunc status=none
}

# The application calls it after each reading that it has queued.
readonly APPROVAL=app::updates::approve_if_plausible

spoil_by_panic() {
  local panic=$(($(address_of core::panicking::panic_fmt) | 1)) padding=()
  # `ldr pc, [pc]` takes the aligned word that follows it.
  if (($(address_of $APPROVAL) & 2)); then padding=(0xbf00); fi
  spoil $APPROVAL "${padding[@]}" 0xf8df 0xf000 $((panic & 0xffff)) $((panic >> 16))
}

# A branch to itself, as the image's very first instruction.
spoil_by_hang() { spoil Reset 0xe7fe; }
# A return.
spoil_by_no_approval() { spoil $APPROVAL 0x4770; }

spoil_by_bad_address() {
  LC_ALL=C sed "s/10[.]0[.]2[.]2:[0-9]/10.0.2.2:x/" "$IMAGE" > spoiled.elf
}
