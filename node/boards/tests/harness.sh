# shellcheck shell=bash disable=SC2153 # The caller sets BOARD and IMAGE.
# The steps that scenarios are made of, in a scratch folder. Each waits for a condition, never for a time.
#
# An emulator's file gives the rest:
#
#   HOST                          where the gateway listens
#   PATIENCE                      seconds: far more than any step needs, so that a loaded machine passes
#   INTERVAL, TEMPERATURE         the board's seconds between readings, and a pattern for their values
#   CHIP                          the board that `fyber credential hex` knows, if it is not BOARD
#   start_network, stop_network
#   emulate IMAGE                 becomes the emulator, which prints the board's log
#   figures                       prints what that log says was measured, for jq

scratch=$(mktemp -d)
cd "$scratch" || exit
export FYBER_DIR=$scratch/gateway
board='' gateway='' seen=0 boots=0 cuts=0 updated=0 programmed=$IMAGE
touch board.log gateway.log

finish() {
  local status=$?
  power_off
  stop_gateway
  stop_network
  if ((status != 0)); then
    # Readings would crowd out what went wrong.
    grep -v '^reading queued' board.log > events.log || true
    tail -n 30 ./*.log >&2
  fi
  rm -rf "$scratch"
}
trap finish EXIT

fail() { echo "test-firmware: $BOARD with $SUITES: $*" >&2 && exit 1; }
fyber() { "$FYBER" "$@" > /dev/null; }

# await WHAT COMMAND...: waits until the command succeeds.
await() {
  local what=$1 give_up=$((SECONDS + PATIENCE))
  shift
  until "$@"; do
    ((SECONDS < give_up)) || fail "gave up waiting for $what"
    [ -z "$board" ] || kill -0 "$board" 2> /dev/null || fail "the emulator ended before $what"
    sleep 0.2
  done
}

has_logged() {
  local line
  line=$(awk -v seen="$seen" -v pattern="$1" 'NR > seen && $0 ~ pattern { print NR; exit }' board.log)
  [ -n "$line" ] && seen=$line
}

# expect PATTERN: waits for such a line from the board, after the last one that was expected.
expect() { await "'$1'" has_logged "${1//+/[+]}"; }
# has_said PATTERN: requires such a line, at any time so far.
has_said() { grep -q "^$1" board.log || fail "the board never said '$1'"; }
# last_line_has PATTERN: of the line that was last expected.
last_line_has() { sed -n "${seen}p" board.log | grep -Eq "$1"; }
# From here on, only new lines count.
catch_up() { seen=$(wc -l < board.log); }

# power_on [IMAGE]
power_on() {
  catch_up
  emulate "${1:-$programmed}" >> board.log 2>&1 &
  board=$!
}

power_off() {
  [ -n "$board" ] || return 0
  kill -KILL "$board" 2> /dev/null || true
  wait "$board" 2> /dev/null || true
  board='' cuts=$((cuts + 1))
  echo >> board.log
}

expect_boot() {
  expect "^started with ${1:-}"
  boots=$((boots + 1))
}

start_gateway() {
  : > gateway.log
  "$FYBER" serve --listen "$HOST:$PORT" 2>> gateway.log >&2 &
  gateway=$!
  await "the gateway" grep -q listening gateway.log
}

stop_gateway() {
  [ -n "$gateway" ] || return 0
  kill "$gateway" || true
  wait "$gateway" || true
  gateway=''
}

# enrol TOML: a gateway with these classes, and a credential of class `first` for the board.
enrol() {
  fyber init
  printf 'default_class = "first"\n%s\n' "$1" > "$FYBER_DIR/fyber.toml"
  fyber device add board --out board.cred 2>> gateway.log
  fyber credential hex board.cred --board "${CHIP:-$BOARD}" --out enrolled.hex
}

send() { fyber send board "$1" --wait "$PATIENCE"; }
device_has() { "$FYBER" device show board --json | jq -e "$1" > /dev/null; }

# A reading that finds the queue empty shows that the one before it was acknowledged.
expect_delivery() {
  expect '^reading queued'
  expect '^reading queued, 1 waiting'
}

address_of() {
  local address
  address=$(nm --demangle "$IMAGE" | awk -v name="$1" '$3 == name { print "0x" $1 }')
  echo "${address:?the image has no symbol $1}"
}

logged_stack() { sed -n 's/.*stack=\([0-9]*\)\]$/\1/p' board.log | sort -n | tail -n 1; }

# Ends a run: checks what must hold after any scenario, and prints the figures.
conclude() {
  local queued waiting stored
  power_off
  [ "$(grep '^started' board.log | grep -vc 'by reset: wake-up')" = $boots ] || fail "the board reset by itself"
  ! grep -m 1 '^misuse' board.log >&2 || fail "the firmware misuses the chip"
  queued=$(grep -c '^reading queued' board.log)
  waiting=$(sed -n 's/^reading queued, \([0-9]*\) waiting.*/\1/p' board.log | tail -n 1)
  stored=$("$FYBER" readings --json | jq -s --arg value "^$TEMPERATURE\$" \
    'map(select(.name == "temperature" and .unit == "Cel" and (.value | tostring | test($value)))) | length')
  # A cut may fall between queueing a reading and logging it.
  ((queued - waiting <= stored && stored <= queued + cuts)) ||
    fail "$stored readings are stored, of $queued queued and $waiting still waiting"
  device_has '.lost_readings == 0 and .clone_warning == null' || fail "the gateway saw a gap or a clone"
  jq -cn "{ stored: $stored, updated: $updated } + $(figures)"
}
