# shellcheck shell=bash
# Plants faults in a copy of the repository, to show that a check can fail. Sourced from the root,
# after bench/targets.sh.

readonly FAULTY=$PWD/target/faults/${0##*/}${FYBER_PLANT_ONLY:+-planted}

# Copies the sources. What was built from an earlier copy stays, to save time.
copy_sources() {
  mkdir -p "$FAULTY"
  find "$FAULTY" -mindepth 1 -maxdepth 1 ! -name target -exec rm -rf {} +
  tar -c --exclude .git --exclude target --exclude node_modules . | tar -x --touch -C "$FAULTY"
}

# plant WHAT FILE EDIT: applies the sed script EDIT to the copy's FILE.
plant() {
  sed -E "$3" "$2" > "$FAULTY/$2"
  if cmp -s "$2" "$FAULTY/$2"; then fail "cannot plant '$1': $2 has changed"; fi
  [ -z "${FYBER_PLANT_ONLY:-}" ] || echo "planted, and not run: $1"
}

# catches WHAT FILE EDIT COMPLAINT COMMAND...
# With the fault planted, the command must fail in the copy, and say why in words that match
# COMPLAINT: a fault that merely breaks the build shows nothing. FYBER_PLANT_ONLY skips the command,
# to find quickly the faults that no longer fit the source.
catches() {
  local what=$1 file=$2 edit=$3 complaint=$4 output
  shift 4
  plant "$what" "$file" "$edit"
  [ -z "${FYBER_PLANT_ONLY:-}" ] || return 0
  if output=$(cd "$FAULTY" && CARGO_TARGET_DIR=$FAULTY/target "$@" 2>&1); then
    fail "missed: $what"
  fi
  grep -Eq "$complaint" <<< "$output" || fail "$output"$'\n'"'$what' failed for another reason"
  cp "$file" "$FAULTY/$file"
  echo "caught: $what"
}
