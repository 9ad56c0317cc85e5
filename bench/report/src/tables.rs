//! The Markdown tables.

use std::path::Path;

use crate::Result;
use crate::results::{LIKE_PAIRS, Line, PAIRS, PLATFORMS, Results, read, set_title};

const BY_OPT_LEVEL: [&str; 5] = ["", "opt-level 3", "stack", "opt-level \"s\"", "stack"];

/// A table whose first column names the row and whose others hold figures.
fn table(header: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: Vec<_> = header.iter().map(AsRef::as_ref).collect();
    let mut text =
        format!("| {} |\n|---|{}\n", header.join(" | "), "--:|".repeat(header.len() - 1));
    text.extend(rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))));
    text
}

/// A row for each platform and a column for each compared pair of sets.
fn by_platform_and_pair(
    pairs: [[&str; 2]; 3],
    heading: impl Fn([&str; 2]) -> String,
    cell: impl Fn(&str, [&str; 2]) -> Result<String>,
) -> Result<String> {
    let header = [vec!["back end".to_owned()], pairs.map(heading).to_vec()].concat();
    let row = |(platform, title, _): (&str, &str, &str)| {
        [Ok(title.to_owned())].into_iter().chain(pairs.map(|pair| cell(platform, pair))).collect()
    };
    Ok(table(&header, PLATFORMS.into_iter().map(row).collect::<Result<Vec<_>>>()?))
}

pub fn ratios(results: &Results) -> Result<String> {
    by_platform_and_pair(
        LIKE_PAIRS,
        |pair| pair.map(set_title).join(" / "),
        |platform, pair| {
            let lines = results.contest(platform, pair)?;
            let ratio = lines[0].total() / lines[1].total();
            Ok(format!("{ratio:.2} of {}", lines[1].text("implementation")))
        },
    )
}

/// From the profiles in `folder`, whose lines are a percentage and a function's name.
/// Every back end keeps its permutation in functions whose names say so.
pub fn keccak_shares(folder: &Path) -> Result<String> {
    by_platform_and_pair(
        PAIRS,
        |[set, _]| set_title(set),
        |platform, [set, _]| {
            let mut share = 0.0;
            for line in read(&folder.join(format!("{platform}.{set}")))?.lines() {
                if line.contains("keccak") || line.contains("permute") {
                    share += line.split_whitespace().next().unwrap_or_default().parse::<f64>()?;
                }
            }
            if share == 0.0 {
                return Err(format!("no Keccak in the profile of {set} on {platform}").into());
            }
            Ok(format!("{share:.0}%"))
        },
    )
}

pub fn costs(results: &Results, platform: &str, unit: &str) -> String {
    let row = |line: &Line| {
        let cached = line.costs("_cached");
        let costs = line.costs("").into_iter().flatten().chain([line.total()]).map(Some);
        let costs = costs.chain([1, 2].map(|i| cached.map(|costs| costs[i])));
        let cells = costs.map(|cost| cost.map(|cost| line.show(cost)).unwrap_or_default());
        [line.title()].into_iter().chain(cells).collect()
    };
    let header = [unit, "keygen", "encaps", "decaps", "sum", "encaps, cached", "decaps, cached"];
    table(&header, results.on(platform).map(row))
}

/// What a node pays: our KEMs from a seed key, built for speed and for size, beside the peers.
pub fn firmware(fast: &Results, small: &Results) -> String {
    let cells = |line: &Line| {
        let form = if line.is_ours() { "_seed" } else { "" };
        let costs = line.costs(form).into_iter().flatten().map(|cost| line.show(cost));
        let stack =
            line.figures(&format!("{form}_stack")).into_iter().flatten().fold(0.0, f64::max);
        [costs.collect::<Vec<_>>().join(" / "), format!("{stack}")]
    };
    let row = |(fast, small): (&Line, &Line)| {
        [fast.title()].into_iter().chain(cells(fast)).chain(cells(small)).collect()
    };
    table(&BY_OPT_LEVEL, fast.on("cortex-m4").zip(small.on("cortex-m4")).map(row))
}

/// Each X25519 on Cortex-M4, built for speed and for size.
pub fn x25519(fast: &Results, small: &Results) -> Result<String> {
    let cells = |line: &Line| -> Result<_> {
        let figure = |key| line.figure(key).ok_or_else(|| format!("X25519 lacks {key}"));
        let [public_key, agree] =
            [figure("public_key")?, figure("agree")?].map(|n| line.show(n / 1000.0));
        let stack = figure("public_key_stack")?.max(figure("agree_stack")?);
        Ok([format!("{public_key} / {agree}"), format!("{stack}")])
    };
    let row = |(fast, small): (&Line, &Line)| {
        let name = fast.text("implementation").to_owned();
        Ok([name].into_iter().chain(cells(fast)?).chain(cells(small)?).collect())
    };
    let rows = fast.x25519().zip(small.x25519()).map(row).collect::<Result<Vec<_>>>()?;
    Ok(table(&BY_OPT_LEVEL, rows))
}

/// The verification of each set of ML-DSA on Cortex-M4, built for speed and for size.
pub fn mldsa(fast: &Results, small: &Results) -> Result<String> {
    let cells = |line: &Line| -> Result<_> {
        let figure = |key| line.figure(key).ok_or_else(|| format!("ML-DSA lacks {key}"));
        Ok([line.show(figure("verify")? / 1000.0), figure("verify_stack")?.to_string()])
    };
    let row = |(fast, small): (&Line, &Line)| {
        let name = set_title(fast.text("set"));
        Ok([name].into_iter().chain(cells(fast)?).chain(cells(small)?).collect())
    };
    let rows = fast.mldsa().zip(small.mldsa()).map(row).collect::<Result<Vec<_>>>()?;
    Ok(table(&BY_OPT_LEVEL, rows))
}
