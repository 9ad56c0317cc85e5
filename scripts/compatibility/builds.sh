# shellcheck shell=bash
# Builds a release and today's code in the same way, for scripts/check-compatibility and bench-gateway.

# Oldest first.
# shellcheck disable=SC2034 # The scripts use it.
readonly RELEASES=(cc4939193e046354548026bb052e7896cf03e770)

# unpack COMMIT: sets `release` to its short name, and puts its sources in `released`/source.
unpack() {
  # In the copy that --faults makes, this finds the original, and so the builds that it has.
  if ! repository=$(git rev-parse --show-toplevel) || ! git cat-file -e "$1" 2> /dev/null; then
    fail "release $1 is not in this clone's history; in a shallow clone, run: git fetch --unshallow"
  fi
  release=${1:0:7}
  released=$repository/target/releases/$release
  rm -rf "$released/source"
  mkdir -p "$released/source/tests/examples"
  git -C "$repository" archive "$1" | tar -x -C "$released/source"
  cp -pr "$repository/tests/examples/peer" "$released/source/tests/examples"
  # Cargo would take a crate of the same name, version and relative path for today's.
  sed -i -E "s/^(version = \"[^\"]+)/\1+$release/" "$released"/source/{.,node/boards}/Cargo.toml
  # With today's profiles, the dependencies that today's code has built serve the release too.
  local tables='/^\[/ { is_profile = /^\[profile/ }'
  awk "$tables !is_profile" "$released/source/Cargo.toml" > "$released/Cargo.toml"
  awk "$tables is_profile" "$repository/Cargo.toml" >> "$released/Cargo.toml"
  mv "$released/Cargo.toml" "$released/source"
}

# as_released WORKSPACE COMMAND...: runs the command in the release's sources. Cargo then shares
# intermediate files with today's WORKSPACE, but keeps its products apart.
as_released() (
  export CARGO_BUILD_BUILD_DIR=$repository/$1/target CARGO_TARGET_DIR=$released/target
  cd "$released/source" || exit
  # Only the versions of the workspace's own crates change.
  cargo update --quiet --workspace --manifest-path "$1/Cargo.toml"
  "${@:2}"
)

target_directory() { cargo metadata --format-version 1 --no-deps | jq -r .target_directory; }

# Builds `fyber` and `examples/peer` in the folders `todays_programs` and `released_programs`.
# shellcheck disable=SC2034 # The caller uses them.
build_programs() {
  # With an example among the targets, the dependencies have the features that they have in tests.
  local build=(cargo build --quiet --locked --bin fyber --example peer)
  "${build[@]}"
  as_released . "${build[@]}"
  todays_programs=$(target_directory)/debug released_programs=$released/target/debug
  [[ $("$released_programs/fyber" --version) == *"+$release" ]] || fail 'the builds are mixed up'
}

# build_image SUITE PORT: builds the emulated board as scripts/test-firmware does, and prints its path.
build_image() (
  cd node/boards/mps2-an386 || exit
  FYBER_GATEWAY=10.0.2.2:$2 cargo build --quiet --locked --release --no-default-features \
    --features "fyber-node/$1" --message-format json-render-diagnostics | jq -r '.executable // empty'
)

# The features that add to the API, as far as the sources in this folder have them.
api_features() {
  cargo metadata --format-version 1 --no-deps | jq -r '[.packages[] | select(.publish != []) |
    .name as $crate | .features | keys[] |
    select(IN("async-flash", "defmt", "embassy", "embassy-boot", "settings", "testing")) |
    "\($crate)/\(.)"] | join(",")'
}

# describe_api FOLDER FEATURES: writes rustdoc's JSON for each published crate, and `facts` about them all.
describe_api() {
  local published crates crate
  mkdir "$1"
  # The library of `fyber` was released as unstable. That package's interface is its command line.
  published=$(cargo metadata --format-version 1 --no-deps |
    jq '.packages[] | select(.publish != [] and .name != "fyber")')
  mapfile -t crates < <(jq -r .name <<< "$published")
  RUSTDOC=$HELPERS/rustdoc-json cargo doc --quiet --locked --lib --no-deps "${crates[@]/#/--package=}" \
    --features "$2"
  jq -r '.name as $crate | .features | (keys[] | "\($crate) has the feature \(.)"),
    (.default[]? | "\($crate) has \(.) by default")' <<< "$published" > "$1/facts"
  for crate in "${crates[@]//-/_}"; do
    mv "$(target_directory)/doc/$crate.json" "$1"
    jq -rf "$HELPERS/signatures.jq" "$1/$crate.json" >> "$1/facts"
  done
}
