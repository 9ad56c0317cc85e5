# shellcheck shell=bash disable=SC2034 # The harness uses these.
# The emulated board under QEMU, which brings its own DHCP server and maps 10.0.2.2 to the loopback.

readonly HOST=127.0.0.1 PATIENCE=120 INTERVAL=1 TEMPERATURE='2[0-9][.]1'
# The first bytes of flash.bin, before the queue.
readonly STATE_SIZE=40960
readonly SLOTS=slots.bin FLASH_START=0 ACTIVE=0x8000

start_network() { :; }
stop_network() { :; }
emulate() { exec "$BOARDS/mps2-an386/run" "$1" < /dev/null; }

# Sums the meter's figures from the last moment of rest until each exchange is confirmed.
figures() {
  awk '
    function least(name, value) { if (!(name in best) || value < best[name]) best[name] = value }
    !match($0, /\[instructions=[0-9]+ longest=[0-9]+ stack=[0-9]+\]$/) { next }
    {
      split(substr($0, RSTART), field, /[] =]/)
      sum += field[2]
      if (field[4] > longest) longest = field[4]
      if (field[6] > stack) stack = field[6]
    }
    /^started/ { least("boot", field[2]); sum = rested = 0 }
    /^reading queued, 1 waiting/ { if (rested) least("reading", sum); sum = 0; rested = 1 }
    /^connected by/ {
      name = tolower($3)
      # The first Rekey, and the later Fulls and Resumes, have other work mixed in.
      if (name == "rekey" || !(name in best)) best[name] = sum
      rested = 0
    }
    END {
      printf "{ stack: %d, longest_stretch: %d, instructions: {", stack, longest
      split("boot full resume rekey reading", names)
      for (i = 1; i <= 5; i++) if (names[i] in best) printf " %s: %d,", names[i], best[names[i]]
      print " } }"
    }' board.log | sed 's/, } }/ } }/'
}
