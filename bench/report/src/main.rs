//! Rewrites the figures of docs/performance.md. `scripts/bench-kem --update-docs` runs it.

#![forbid(unsafe_code)]

mod chart;
mod results;
mod tables;

use std::path::PathBuf;
use std::{env, fs};

use results::{PLATFORMS, Results, read};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Replaces what stands between `<!-- name -->` and the next `<!-- end -->`.
fn fill(page: &mut String, name: &str, content: &str) -> Result<()> {
    let marker = format!("<!-- {name} -->\n");
    let start =
        page.find(&marker).ok_or_else(|| format!("the page lacks {marker}"))? + marker.len();
    let length = page[start..].find("<!-- end -->").ok_or_else(|| format!("{name} has no end"))?;
    page.replace_range(start..start + length, &format!("\n{content}\n"));
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [run, docs] = &arguments[..] else {
        return Err("usage: bench-report RUN_FOLDER DOCS_FOLDER".into());
    };
    let results = Results::read(&run.join("results"))?;
    let small = Results::read(&run.join("results-small"))?;

    let path = docs.join("performance.md");
    let mut page = read(&path)?;
    fill(&mut page, "ratios", &tables::ratios(&results)?)?;
    fill(&mut page, "keccak", &tables::keccak_shares(run)?)?;
    for (platform, _, unit) in PLATFORMS {
        fill(&mut page, platform, &tables::costs(&results, platform, unit))?;
    }
    fill(&mut page, "firmware", &tables::firmware(&results, &small))?;
    fill(&mut page, "x25519", &tables::x25519(&results, &small)?)?;
    fill(&mut page, "mldsa", &tables::mldsa(&results, &small)?)?;
    fill(&mut page, "machine", &read(&run.join("machine"))?)?;
    fs::write(docs.join("performance.svg"), chart::draw(&results)?)?;
    Ok(fs::write(path, page)?)
}
