//! Prints the header. In `node/c`: `cargo run --package fyber-c-header > include/fyber.h`.

use cbindgen::{Builder, Config};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let library = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let config = Config::from_file(format!("{library}/cbindgen.toml"))?;
    let builder = Builder::new().with_config(config).with_src(format!("{library}/src/lib.rs"));
    builder.generate()?.write(std::io::stdout());
    Ok(())
}
