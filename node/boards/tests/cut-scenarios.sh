# shellcheck shell=bash disable=SC2154 # The harness and updating.sh set these.
# Power cuts all through an update of the emulated board, whose flash can lose power half way
# through an erase or a write. The addresses follow embassy-boot's order of work.

readonly PAGE=4096 BOOT_STATE=0x7000 DFU=0x68000 ACTIVE_PAGES=96

# cut_in erase|write ADDRESS: the board gets power, and loses it when that change reaches the address.
cut_in() {
  printf '%s %08x' "$1" $(($2)) > ./cut
  power_on
  # This emulator is meant to end.
  board='' await "a cut in the $(< ./cut)" test ! -e cut
  power_off
  boots=$((boots + $(tail -n +$((seen + 1)) board.log | grep -Ec '^started.*: (power-on|software)' || true)))
}

# cut_copy ADDRESS STEP: in each part of one of the bootloader's steps, which copies a page.
cut_copy() {
  cut_in erase "$1 + PAGE / 2"
  cut_in write "$1 + 0x212"
  cut_in write "$BOOT_STATE + 4 * (2 + $2) + 2"
}

cut_download() {
  local page torn=0
  for page; do
    cut_in erase "$DFU + page * PAGE + PAGE / 2"
    # A torn word costs the node one of its few attempts.
    if ((torn++ % 3 == 0)); then cut_in write "$DFU + page * PAGE + 0x212"; fi
  done
}

cut_swap() {
  local page step
  for page in $(printf '%s\n' "$@" | tac); do
    step=$((2 * (ACTIVE_PAGES - 1 - page)))
    cut_copy "$DFU + (page + 1) * PAGE" $step
    cut_copy "$ACTIVE + page * PAGE" $((step + 1))
  done
}

cut_revert() {
  local page step
  for page; do
    step=$((2 * (ACTIVE_PAGES + page)))
    cut_copy "$DFU + page * PAGE" $step
    cut_copy "$ACTIVE + page * PAGE" $((step + 1))
  done
  cut_in erase "$BOOT_STATE + 64"
}

# After `factory`. With EVERY_PAGE it cuts at each page that both images fill, and otherwise at three.
cuts() {
  local last=$(($(stat -c %s running.bin) / PAGE - 1)) pages
  pages=(0 $((last / 2)) "$last")
  [ -z "${EVERY_PAGE:-}" ] || mapfile -t pages < <(seq 0 $last)
  power_off
  # In a blank slot, an erase that is cut short would do no harm.
  dd if=/dev/zero of="$SLOTS" bs=$PAGE seek=$((DFU / PAGE)) count=$ACTIVE_PAGES conv=notrunc status=none
  deploy "$IMAGE" spare

  cut_download "${pages[@]}"
  cut_in write "$BOOT_STATE + 2" # The request for a swap.
  [ "$(grep -c '^downloading' board.log)" = 1 ] || fail "a download starts again after a power cut"
  cut_swap "${pages[@]}"

  # Without a gateway the trial cannot end, and its readings wait.
  stop_gateway
  power_on
  expect_trial
  expect '^reading queued, ([3-9]|[1-9][0-9]+) waiting'
  power_off
  running=$signed check_slot
  cut_revert "${pages[@]}"
  power_on
  expect_boot '([3-9]|[1-9][0-9]+) readings'
  expect '^(gave up|trying) the update'
  last_line_has 'again: each trial was cut short' || fail "a power cut is taken for the firmware's fault"
  power_off
  check_slot

  start_gateway
  cut_in erase "$ACTIVE + PAGE / 2"
  cut_in erase "$BOOT_STATE + 64" # The end of the trial.
  power_on
  expect_boot
  expect_installed
}
