//! Holds the crate's modules to one order, which the compiler does not.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use only those before it. `docs/architecture.md` says what they are for.
const ORDER: [&str; 18] = [
    "time", "latest", "value", "tag", "info", "error", "name", "sys", "package", "patch", "core",
    "config", "folder", "store", "manage", "server", "outputs", "testing",
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// Documentation may link to anything.
fn without_comments(source: &str) -> String {
    source.lines().filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name in each branch of the path that `text` starts with: `a` and `d` for
/// `{a::{b, c}, d}`.
fn first_names(text: &str) -> Vec<&str> {
    fn name(text: &str) -> Option<&str> {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && !"_*".contains(c)).next()
    }
    let (mut names, mut depth) = (Vec::from_iter(name(text)), 0);
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (c, depth) {
            (_, ..=0) => break,
            ('{' | ',', 1) => names.extend(name(&text[at + 1..])),
            _ => (),
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The place in [`ORDER`] of a module, or of the module from which `lib.rs` re-exports `name`.
fn rank(name: &str, lib: &str) -> usize {
    let mut exports = lib.split("pub use ").skip(1).filter_map(|it| it.split_once("::"));
    let export = exports.find(|(_, items)| first_names(items).contains(&name));
    match export.map_or(name, |(module, _)| module) {
        "fyber_proto" => 0,
        module => ORDER.iter().position(|&it| it == module).unwrap_or_else(|| {
            panic!("`{module}` has no place in the order of the modules");
        }),
    }
}

/// The names that `source`, which is `src/{file}`, takes from modules after its own.
fn upward_uses(file: &Path, source: &str) -> Vec<String> {
    let lib = without_comments(&fs::read_to_string(src().join("lib.rs")).unwrap());
    let file = file.with_extension("");
    let modules: Vec<_> =
        file.iter().filter_map(|it| it.to_str()).filter(|&it| it != "mod").collect();
    let own = rank(modules[0], &lib);

    let source = without_comments(source);
    // Inside a file's own tests, `super` reaches one level less far.
    let (code, tests) = source.split_once("\nmod tests {").unwrap_or((&source, ""));
    let to_root = |depth| "super::".repeat(depth);
    let paths = (source.split("crate::").skip(1))
        .chain(code.split(&to_root(modules.len())).skip(1).collect::<Vec<_>>())
        .chain(tests.split(&to_root(modules.len() + 1)).skip(1).collect::<Vec<_>>());
    paths.flat_map(first_names).filter(|name| rank(name, &lib) > own).map(str::to_owned).collect()
}

#[test]
fn no_module_uses_one_that_comes_after_it() {
    let files = rust_files(&src());
    assert!(files.len() > ORDER.len());
    let mut faults = Vec::new();
    for path in files.iter().filter(|path| !path.ends_with("src/lib.rs")) {
        let file = path.strip_prefix(src()).unwrap();
        let names = upward_uses(file, &fs::read_to_string(path).unwrap());
        faults.extend(names.iter().map(|name| format!("{} uses {name}", file.display())));
    }
    assert!(faults.is_empty(), "move what is shared to an earlier module: {faults:#?}");
}

#[test]
fn an_upward_use_is_found_however_it_is_spelt() {
    for (file, source, expected) in [
        ("store/jobs.rs", "use crate::server::Handle;", "server"),
        ("store/jobs.rs", "use crate::{\n    core::{Job, Report},\n    Gateway,\n};", "Gateway"),
        ("config/mod.rs", "struct A(crate::outputs::http::HttpServer);", "outputs"),
        ("config/mod.rs", "use super::Store;", "Store"),
        ("core/keys.rs", "fn f() { super::super::folder::write() }", "folder"),
        ("time.rs", "\nmod tests {\n use super::*;\n use super::super::Error; }", "Error"),
    ] {
        assert_eq!(upward_uses(Path::new(file), source), [expected], "{source}");
    }
}
