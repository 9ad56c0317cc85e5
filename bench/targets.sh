# shellcheck shell=bash
# How to build for and run on the emulated targets. Sourced from the repository's root.

readonly AARCH64=aarch64-unknown-linux-gnu CORTEX_M4=thumbv7em-none-eabihf
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export QEMU_LD_PREFIX=${QEMU_LD_PREFIX:-/usr/aarch64-linux-gnu}

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

need() {
  command -v "$1" > /dev/null || fail "$1 is not installed (Debian package $2)"
}

need_target() {
  [ -d "$(rustc --print target-libdir --target "$1")" ] || fail "run: rustup target add $1"
}

need_aarch64() {
  need_target "$AARCH64"
  need aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
  need qemu-aarch64 qemu-user
}

need_cortex_m4() {
  need_target "$CORTEX_M4"
  need qemu-system-arm qemu-system-arm
}

has_avx2() { grep -qw avx2 /proc/cpuinfo; }

# portably COMMAND...: whatever the command builds uses the portable back end.
portably() { RUSTFLAGS="${RUSTFLAGS:-} --cfg fyber_backend=\"portable\"" "$@"; }

# build PACKAGE [CARGO ARGUMENTS]: builds one package of bench/ and prints the path of its product.
build() {
  cargo build --manifest-path bench/Cargo.toml --message-format json-render-diagnostics \
    --package "$@" | sed -n 's/.*"filenames":\["\([^"]*\)".*/\1/p' | tail -n 1
}

# on_cortex_m4 IMAGE [QEMU ARGUMENTS]: runs an image to its end, and exits as it does.
on_cortex_m4() {
  timeout 600 qemu-system-arm -M mps2-an386 -display none -monitor none -serial none \
    -icount shift=7 -semihosting-config enable=on,target=native -kernel "$@" \
    2> >(grep -v 'has no peer' >&2)
}
