# shellcheck shell=bash disable=SC2034 # The harness and the scenarios use these.
# The battery board under Renode. Its modem reaches the loopback, and its time runs as fast as it can.

readonly HOST=127.0.0.1 PATIENCE=300 INTERVAL=300 TEMPERATURE='23[.]25' CHIP=nrf52840
readonly SLOTS=flash.bin FLASH_START=0 ACTIVE=0x8000

# shellcheck source=node/boards/tests/monitor.sh
. "$BOARDS/tests/monitor.sh"

start_network() {
  need_empty_namespace
  start_services --listen-address=127.0.0.1 --bind-interfaces --no-resolv --no-hosts --address=/gateway.test/10.0.2.2
}

emulate() { exec "$BOARDS/renode/run" cellular "$1" <> monitor; }

# spent FIRST LAST: what the board spent between two times that its modem went off, as JSON.
spent() {
  sed -n 's/^modem off, //p' board.log | sed -n "$1p; $2p" | jq -Rcn '
    [inputs | [splits(" ") | split("=") | { key: .[0], value: .[1] | tonumber }] | from_entries] as [$from, $to]
    | $to | with_entries(.value -= $from[.key])'
}

figures() {
  echo "{ stack: $(logged_stack) }"
  # Only the scenario `battery` measures a day.
  [ ! -f spent.json ] || echo "+ { spent: $(< spent.json) }"
}
