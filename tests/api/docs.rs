//! The manual says what the product does.

use std::fmt::Write;
use std::path::Path;

use itertools::Itertools;
use lossd::grpc::catalogue;

use crate::support::*;

const MARKER: &str =
    "<!-- Generated from proto/lossd/v1/loss.proto by `LOSSD_UPDATE_DOCS=1 cargo test docs`. -->\n";

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
        .unwrap()
        .replace("\r\n", "\n")
}

fn loss_reference() -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for (family, losses) in &catalogue().iter().chunk_by(|loss| &loss.family) {
        write!(text, "\n## {family}\n")?;
        for loss in losses {
            write!(text, "\n### `{}`\n\n{}\n\n", loss.name, loss.summary)?;
            writeln!(text, "- Value: `{}`", loss.formula)?;
            writeln!(text, "- Prediction: {}. Target: {}.", loss.prediction, loss.target)?;
            for parameter in &loss.parameters {
                let default = if parameter.default_value.is_empty() {
                    String::new()
                } else {
                    format!(" (default {})", parameter.default_value)
                };
                writeln!(text, "- `{}`{default}: {}", parameter.name, parameter.summary)?;
            }
            writeln!(
                text,
                "- {}. Source: {}.",
                if loss.convex { "Convex" } else { "Not convex" },
                loss.source
            )?;
            if !loss.departure.is_empty() {
                writeln!(text, "- Departure: {}", loss.departure)?;
            }
        }
    }
    Ok(text)
}

#[test]
fn the_loss_reference_matches_the_proto_comments() {
    let page = read("docs/losses.md");
    let wanted = [page.split_once(MARKER).unwrap().0, MARKER, &loss_reference().unwrap()].concat();
    if std::env::var_os("LOSSD_UPDATE_DOCS").is_some() {
        std::fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/losses.md"), &wanted)
            .unwrap();
    }
    assert!(read("docs/losses.md") == wanted, "run LOSSD_UPDATE_DOCS=1 cargo test docs");
}

#[test]
fn the_catalogue_keeps_each_family_together() {
    assert!(catalogue().iter().map(|loss| &loss.family).dedup().all_unique());
}

#[test]
fn the_stackloss_example_gives_statsmodels_answer() {
    let reply = fit(&message(serde_json::from_str(&read("examples/stackloss.json")).unwrap()));
    assert_close(&parameters(&reply), &[-41.026, 0.829, 0.926, -0.128], 0.0, 5e-4, "stackloss");
}

#[tokio::test]
async fn the_operations_page_has_every_flag_and_metric() {
    let page = read("docs/operations.md");
    let help = std::process::Command::new(env!("CARGO_BIN_EXE_lossd"))
        .args(["serve", "--help"])
        .output()
        .unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    let words = help.lines().filter_map(|line| line.split_whitespace().next());
    let flags: Vec<_> = words.filter(|word| word.starts_with("--")).collect();
    assert!(flags.contains(&"--listen"), "{help}");
    for flag in flags {
        assert!(page.contains(&format!("`{flag}`")), "{flag}");
    }
    for metric in Process::start(&[], &[])
        .scrape()
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(page.contains(&format!("`{metric}")), "{metric}");
    }
}

#[test]
fn every_package_has_the_crates_version_and_licence() {
    let (version, licence) = (env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_LICENSE"));
    for (file, line) in [
        ("CHANGELOG.md", format!("## {version}")),
        ("bindings/python/Cargo.toml", format!("version = \"{version}\"")),
        ("bindings/python/Cargo.toml", format!("license = \"{licence}\"")),
        ("clients/python/src/lossd/__init__.py", format!("__version__ = \"{version}\"")),
        ("clients/python/pyproject.toml", format!("license = \"{licence}\"")),
        ("clients/go/client.go", format!("const Version = \"{version}\"")),
        ("clients/java/pom.xml", format!("<version>{version}</version>")),
        ("clients/java/pom.xml", format!("<name>{licence}</name>")),
        ("clients/node/package.json", format!("\"version\": \"{version}\",")),
        ("clients/node/package.json", format!("\"license\": \"{licence}\",")),
        ("deploy/kubernetes/kustomization.yaml", format!("- {{ name: lossd, newTag: {version} }}")),
    ] {
        assert!(read(file).lines().any(|own| own.trim() == line), "{file} lacks {line}");
    }
}
