# shellcheck shell=bash
# What the boards under Renode share: its monitor, and dnsmasq in a network namespace of their own.

dnsmasq=''

# start_services DNSMASQ_ARGUMENT...
start_services() {
  mkfifo monitor
  PATH=$PATH:/usr/sbin dnsmasq --no-daemon --conf-file=/dev/null "$@" 2> dnsmasq.log &
  dnsmasq=$!
  await dnsmasq grep -qs 'compile time options' dnsmasq.log
}

need_empty_namespace() {
  [ -z "$(ip -o address show scope global)" ] || fail "this needs an empty network namespace"
}

stop_network() {
  [ -n "$dnsmasq" ] || return 0
  kill "$dnsmasq" || true
  wait "$dnsmasq" || true
}

# jump_to ADDRESS: makes the running firmware go astray.
jump_to() {
  catch_up
  echo "pause; cpu PC $1; start" 1<> monitor
}

# call FUNCTION
call() { jump_to "$(address_of "$1")"; }
