//! A folder of `src` imports only from those below it.

use std::path::{Path, PathBuf};

/// From the top down.
const LAYERS: [&str; 10] =
    ["cli", "server", "grpc", "engine", "api", "structure", "fit", "loss", "numeric", "error"];
const TRANSPORT_CRATES: [&str; 3] = ["tonic", "tokio", "tower"];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn violations(layer: &str, code: &str) -> Vec<String> {
    let depth = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    let own = depth(layer).unwrap_or_else(|| panic!("{layer} has no place among the layers"));
    let mut found = Vec::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let named = line
            .split("crate::")
            .skip(1)
            .map(|path| path.split(|c: char| !c.is_alphanumeric()).next().unwrap());
        // `crate::{a, b}` names no layer here, and is refused so that it cannot hide one.
        let upward = named.into_iter().any(|name| depth(name).is_none_or(|other| other < own));
        let escapes = LAYERS[..own].iter().any(|above| line.contains(&format!("super::{above}::")));
        let transport = line.split(|c: char| !c.is_alphanumeric()).any(|word| {
            Some(own) >= depth("api") && TRANSPORT_CRATES.contains(&word)
                || Some(own) > depth("api") && word == "prost"
        });
        if upward || escapes || transport {
            found.push(line.to_owned());
        }
    }
    found
}

#[test]
fn imports_point_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in sources(root.clone()) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        if !["lib.rs", "main.rs"].contains(&top) {
            let found =
                violations(top.trim_end_matches(".rs"), &std::fs::read_to_string(&file).unwrap());
            assert!(found.is_empty(), "{}: {found:?}", file.display());
        }
    }
}

#[test]
fn within_fit_too_imports_point_down() {
    let parts =
        ["estimators", "inference", "solve", "design", "robust", "model", "formula", "data"];
    for (depth, part) in parts.into_iter().enumerate() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/fit").join(part);
        for file in sources(folder).into_iter().filter(|file| file.exists()) {
            let code = std::fs::read_to_string(&file).unwrap();
            for above in &parts[..depth] {
                assert!(
                    !code.contains(&format!("crate::fit::{above}")),
                    "{}: {above}",
                    file.display()
                );
            }
        }
    }
}

#[test]
fn the_check_sees_each_kind_of_violation() {
    for line in [
        "use crate::fit::Model;",
        "use crate::{grpc, numeric};",
        "use super::super::fit::Model;",
        "use tokio::sync;",
    ] {
        assert_eq!(violations("loss", line), [line]);
    }
    assert!(violations("loss", "use crate::numeric::Real;").is_empty());
}
