//! A part of the crate imports only from the parts below it, so there are no circles among them.

use std::path::{Path, PathBuf};

use itertools::Itertools;

/// The modules of the crate, from the top down.
const LAYERS: &[&str] = &[
    "cli",
    "server",
    "text_file",
    "grpc",
    "engine",
    "api",
    "series",
    "structure",
    "checks",
    "fit",
    "loss",
    "expression",
    "numeric",
    "error",
];
/// The modules of `fit`, from the top down.
const PARTS_OF_FIT: &[&str] = &[
    "table_fit",
    "matrix_fit",
    "linear_objective",
    "verification",
    "report",
    "estimators",
    "inference",
    "solve",
    "design",
    "model",
    "formula",
    "curve",
    "robust",
    "options",
    "data",
    "warning",
    "limits",
];
const TRANSPORT_CRATES: [&str; 3] = ["tonic", "tokio", "tower"];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// Each file's module, such as `fit::data`, with its code. Comments and unit tests are left out.
fn modules() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |file: PathBuf| {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let names = path.iter().map(|name| name.to_str().unwrap());
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        (
            names.filter(|name| !["lib", "main", "mod"].contains(name)).join("::"),
            lines.filter(|line| !line.trim_start().starts_with("//")).join("\n"),
        )
    };
    sources(root.clone()).into_iter().map(read).collect()
}

fn words(code: &str, also: char) -> impl Iterator<Item = &str> {
    code.split(move |c: char| !(c.is_alphanumeric() || c == '_' || c == also))
}

/// The paths in the `code` of `module` that lead to a module of `parent` above its own, or to one
/// that `order` does not know. A re-export or a list in braces could hide either, and counts too.
fn upward<'a>(parent: &[&str], order: &[&str], module: &str, code: &'a str) -> Vec<&'a str> {
    let here = module.split("::").filter(|name| !name.is_empty()).collect_vec();
    let Some([own, ..]) = here.strip_prefix(parent) else { return Vec::new() };
    let depth = |name: &str| order.iter().position(|known| *known == name);
    let own = depth(own).unwrap_or_else(|| panic!("{module} has no place among the layers"));
    let leads_up = |path: &&str| {
        let names = path.split("::").collect_vec();
        let supers = names.iter().take_while(|name| **name == "super").count();
        let target = match names[..] {
            ["crate", _, ..] => names[1..].to_vec(),
            ["super", _, ..] => [&here[..here.len() - supers], &names[supers..]].concat(),
            _ => return false,
        };
        matches!(target.strip_prefix(parent), Some([to, ..]) if depth(to) < Some(own))
    };
    words(code, ':').filter(leads_up).collect()
}

#[test]
fn imports_point_down() {
    for (module, code) in modules() {
        for (parent, order) in [(&[][..], LAYERS), (&["fit"], PARTS_OF_FIT)] {
            assert_eq!(upward(parent, order, &module, &code), [""; 0], "in {module}");
        }
    }
}

#[test]
fn the_library_knows_no_transport_and_only_its_top_knows_protobuf() {
    let depth = |name: &str| LAYERS.iter().position(|known| *known == name);
    for (module, code) in modules() {
        let own = depth(module.split("::").next().unwrap());
        let is_foreign = |word: &&str| {
            own >= depth("api") && TRANSPORT_CRATES.contains(word)
                || own > depth("api") && *word == "prost"
        };
        assert_eq!(words(&code, '_').find(is_foreign), None, "in {module}");
    }
}

#[test]
fn a_type_name_has_one_meaning() {
    let declared = |line: &str| {
        let is_nested = line.starts_with(' ');
        let mut words = line.split(['(', ')', '<', ' ', ':', ';']);
        let keyword = words.position(|word| ["struct", "enum", "trait", "type"].contains(&word));
        words.next().filter(|_| keyword.is_some() && !is_nested).map(str::to_owned)
    };
    let code = modules().into_iter().map(|(_, code)| code).join("\n");
    // Each command of the command line has its own arguments.
    assert_eq!(code.lines().filter_map(declared).duplicates().collect_vec(), ["Arguments"]);
}

#[test]
fn the_check_sees_each_way_of_importing_upward() {
    let in_fit = |line| upward(&["fit"], PARTS_OF_FIT, "fit::curve::start", line).len();
    for line in [
        "use crate::fit::formula::Basis;",
        "use super::super::formula::Basis;",
        "use crate::fit::Model;",
        "use crate::fit::{formula, robust};",
        "use crate::fit::unheard_of::Thing;",
    ] {
        assert_eq!(in_fit(line), 1, "{line}");
    }
    assert_eq!(in_fit("use crate::fit::robust::Norm; use super::scan; use crate::api;"), 0);
    assert_eq!(upward(&[], LAYERS, "loss::batch", "use crate::fit::Model;"), ["crate::fit::Model"]);
}

#[test]
#[should_panic(expected = "has no place")]
fn a_module_that_is_not_listed_fails_the_check() {
    upward(&["fit"], PARTS_OF_FIT, "fit::unheard_of", "");
}
