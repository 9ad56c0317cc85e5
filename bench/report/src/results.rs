//! The benchmark's output, read back.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use crate::Result;

/// Each platform's name in the output, its title, and its unit in tables and charts.
pub const PLATFORMS: [(&str, &str, &str); 4] = [
    ("avx2", "AVX2", "µs"),
    ("portable", "Portable", "µs"),
    ("neon", "NEON", "thousand instructions"),
    ("cortex-m4", "Cortex-M4", "thousand instructions"),
];

/// Each ML-KEM, after the smallest set of Fyber that is at least as strong.
pub const LIKE_PAIRS: [[&str; 2]; 3] =
    [["fyber576", "mlkem512"], ["fyber768", "mlkem768"], ["fyber1152", "mlkem1024"]];

/// The sets that the default classes prefer, which are charted and profiled, each beside an ML-KEM.
pub const PAIRS: [[&str; 2]; 3] =
    [["fyber576", "mlkem512"], ["fyber768", "mlkem768"], ["fyber864", "mlkem1024"]];

pub struct Line(Map<String, Value>);

impl Line {
    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn figure(&self, key: &str) -> Option<f64> {
        self.0.get(key)?.as_f64()
    }

    /// The figures for keygen, encaps and decaps whose keys end in `suffix`.
    pub fn figures(&self, suffix: &str) -> Option<[f64; 3]> {
        let figure = |operation| self.figure(&format!("{operation}{suffix}"));
        Some([figure("keygen")?, figure("encaps")?, figure("decaps")?])
    }

    /// Like [`Self::figures`], in the platform's unit.
    pub fn costs(&self, suffix: &str) -> Option<[f64; 3]> {
        let unit = if self.is_count() { 1000.0 } else { 1.0 };
        Some(self.figures(suffix)?.map(|figure| figure / unit))
    }

    pub fn total(&self) -> f64 {
        self.costs("").iter().flatten().sum()
    }

    pub fn show(&self, cost: f64) -> String {
        format!("{cost:.*}", if self.is_count() && cost >= 100.0 { 0 } else { 1 })
    }

    pub fn is_fyber(&self) -> bool {
        self.text("set").starts_with("fyber")
    }

    /// Whether it is this project's code, which Fyber is not compared with.
    pub fn is_ours(&self) -> bool {
        self.text("implementation") == "fyber"
    }

    pub fn title(&self) -> String {
        let set = set_title(self.text("set"));
        match (self.is_fyber(), self.is_ours()) {
            (true, _) => set,
            (false, true) => format!("our {set}"),
            (false, false) => format!("{} {set}", self.text("implementation")),
        }
    }

    fn is_count(&self) -> bool {
        self.text("unit") == "instructions"
    }
}

pub fn set_title(set: &str) -> String {
    set.replace("fyber", "Fyber-").replace("mlkem", "ML-KEM-").replace("mldsa", "ML-DSA-")
}

pub struct Results(Vec<Line>);

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let lines = read(path)?.lines().map(serde_json::from_str).collect::<Vec<_>>();
        Ok(Self(lines.into_iter().map(|line| Ok(Line(line?))).collect::<Result<_>>()?))
    }

    /// The lines of the KEMs on one platform.
    pub fn on(&self, platform: &str) -> impl Iterator<Item = &Line> {
        let kems = self.0.iter().filter(|line| line.figures("").is_some());
        kems.filter(move |line| line.text("platform") == platform)
    }

    pub fn x25519(&self) -> impl Iterator<Item = &Line> {
        self.0.iter().filter(|line| line.text("set") == "x25519")
    }

    pub fn mldsa(&self) -> impl Iterator<Item = &Line> {
        self.0.iter().filter(|line| line.text("set").starts_with("mldsa"))
    }

    /// Fyber's line, then its peers' from the fastest. There is at least one peer.
    pub fn contest(&self, platform: &str, pair: [&str; 2]) -> Result<Vec<&Line>> {
        let mut lines: Vec<_> =
            self.on(platform).filter(|l| pair.contains(&l.text("set"))).collect();
        lines.retain(|line| line.is_fyber() || !line.is_ours());
        lines.sort_by(|a, b| b.is_fyber().cmp(&a.is_fyber()).then(a.total().total_cmp(&b.total())));
        match lines[..] {
            [fyber, peer, ..] if fyber.is_fyber() && !peer.is_fyber() => Ok(lines),
            _ => Err(format!("the results lack one of {pair:?} on {platform}").into()),
        }
    }
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()).into())
}
