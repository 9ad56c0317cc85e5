# shellcheck shell=bash disable=SC2034 # The harness and the scenarios use these.
# A real board under Renode, on a tap device with a DHCP server. It needs a network namespace of its own.

readonly HOST=10.0.2.2 PATIENCE=300 INTERVAL=60 SLOTS=flash.bin
# SPARE_FLASH is in the image's room, beyond its end.
case $BOARD in
  nrf52840) readonly TEMPERATURE='23[.]25' SPARE_FLASH=0x5fff0 FLASH_START=0 ACTIVE=0x8000 ;;
  stm32f429) readonly TEMPERATURE='26[.]9' SPARE_FLASH=0x805fff0 FLASH_START=0x8000000 ACTIVE=0x8020000 ;;
esac
# shellcheck source=node/boards/tests/monitor.sh
. "$BOARDS/tests/monitor.sh"

start_network() {
  need_empty_namespace
  ip tuntap add tap0 mode tap
  # The host's IPv6 chatter would pass for answers.
  ip link set tap0 addrgenmode none 2> /dev/null || true
  ip address add $HOST/24 dev tap0
  ip link set tap0 up
  start_services --port=0 --interface=tap0 --no-ping --dhcp-range=10.0.2.15,10.0.2.30 --leasefile-ro --quiet-dhcp
}

# A reading a second at most, as on the emulated board.
emulate() { exec "$BOARDS/renode/run" "$BOARD" "$1" $INTERVAL <> monitor; }

write_word() { echo "sysbus WriteDoubleWord $(($1)) $(($2))" 1<> monitor; }

# Runs an undefined instruction, 10 bytes after SPARE_FLASH. The chip would turn that into a hard fault.
# Renode does not, so the vector of usage faults is pointed at that handler, and interrupts are enabled.
# The jump may land in an interrupt's handler, so all of those are given a lower priority.
cause_fault() {
  local register
  for register in {0..23}; do write_word "0xE000E400 + 4 * $register" 0x80808080; done
  write_word "$(address_of __RESET_VECTOR) + 0x14" "$(address_of HardFault) | 1"
  # Four NOPs to end any IT block, `cpsie i`, and `udf`.
  write_word "$SPARE_FLASH" 0xBF00BF00
  write_word "$SPARE_FLASH + 4" 0xBF00BF00
  write_word "$SPARE_FLASH + 8" 0xDEFEB662
  jump_to "$SPARE_FLASH"
}

figures() { echo "{ stack: $(logged_stack) }"; }
