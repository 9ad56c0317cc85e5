# shellcheck shell=bash
# Plants faults in a copy of the repository, to show that a check can fail. Sourced from the root,
# after bench/targets.sh.

readonly FAULTY=$PWD/target/faults/${0##*/}

# Copies the sources. What was built from an earlier copy stays, to save time.
copy_sources() {
  mkdir -p "$FAULTY"
  find "$FAULTY" -mindepth 1 -maxdepth 1 ! -name target -exec rm -rf {} +
  tar -c --exclude .git --exclude target --exclude node_modules . | tar -x --touch -C "$FAULTY"
}

# catches WHAT FILE EDIT COMPLAINT COMMAND...
# With the sed script EDIT applied to the copy's FILE, the command must fail there, and say why in
# words that match COMPLAINT: a fault that merely breaks the build shows nothing.
catches() {
  local what=$1 file=$2 edit=$3 complaint=$4 output
  shift 4
  sed -E "$edit" "$file" > "$FAULTY/$file"
  if cmp -s "$file" "$FAULTY/$file"; then fail "cannot plant '$what': $file has changed"; fi
  if output=$(cd "$FAULTY" && CARGO_TARGET_DIR=$FAULTY/target "$@" 2>&1); then
    fail "missed: $what"
  fi
  grep -Eq "$complaint" <<< "$output" || fail "$output"$'\n'"'$what' failed for another reason"
  cp "$file" "$FAULTY/$file"
  echo "caught: $what"
}
