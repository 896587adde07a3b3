//! Absorbed factors, random terms and smooth terms.

use std::fs;

use itertools::{Itertools, izip};
use serde_json::json;

use super::{LEAST_SQUARES, Saved, assert_refused, cells, json, lossd, terms, texts};
use crate::support::{Process, assert_close, fit, formula_request, numbers_named};

const CHICKS: &str = include_str!("../../../examples/chicks.csv");

/// Fits with `flags`, the last of which takes a file to write. Gives that file's text.
#[track_caller]
fn written(flags: &str, table: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let ran = lossd(&format!("fit - {flags} {}", file.path().display()), table);
    assert!(ran.succeeded, "{}", ran.errors);
    fs::read_to_string(file).unwrap()
}

/// Exactly on 2x, plus 10 for each place that the id has among `ids`.
fn parallel_lines(ids: &[&str]) -> String {
    let rows = ids.iter().enumerate().cartesian_product(1..5);
    let lines = rows.map(|((place, id), x)| format!("{id},{x},{}\n", 2 * x + 10 * place));
    format!("id,x,y\n{}", lines.format(""))
}

#[test]
fn a_random_term_has_the_deviations_and_effects_of_lmer() {
    let flags = format!("--formula grams~day+(1|chick) {LEAST_SQUARES}");
    let summary = json(&format!("fit - {flags}"), CHICKS);
    let components = summary["fits"][0]["components"].as_array().unwrap();
    let deviations = components.iter().map(|own| own["deviation"].as_f64().unwrap()).collect_vec();
    assert_close(&deviations, &[26.792_741, 28.274_044], 1e-4, 0.0, "deviations");
    assert_eq!(components[0]["levels"], 50);

    let sheet = lossd(&format!("fit - {flags} --summary-csv"), CHICKS).out;
    assert_eq!(cells(&sheet, "(1 | chick)_deviation"), deviations[..1]);
    let text = lossd(&format!("fit - {flags}"), CHICKS).out;
    assert!(text.lines().any(|line| line.starts_with("(1 | chick)") && line.contains(" 26.79")));

    let effects = written(&format!("{flags} --effects"), CHICKS);
    assert_eq!(cells(&effects, "chick"), (1..=50).map(f64::from).collect_vec());
    let want = [-10.466_620, -2.917_224, -6.653_794];
    assert_close(&cells(&effects, "effect")[..3], &want, 1e-4, 0.0, "effects");
}

#[test]
fn an_absorbed_factor_gives_the_slope_of_dummies_and_names_the_clusters() {
    let command = format!("fit - --formula grams~day|chick {LEAST_SQUARES}");
    let fit = &json(&command, CHICKS)["fits"][0];
    // From R's lm(grams ~ day + factor(chick)).
    assert_close(&terms(fit, "estimate"), &[8.715_193_2], 1e-8, 0.0, "slope");
    assert_eq!(fit["absorbed"], json!([{"term": "chick", "levels": 50}]));
    assert_eq!(fit["clustered_by"], "chick");
    let text = lossd(&command, CHICKS).out;
    assert!(text.contains("Absorbed: chick (50 levels)\nErrors clustered by: chick"), "{text}");
}

#[test]
fn an_offset_goes_beside_absorbed_factors() {
    let fit = json("fit - --formula y~x|id --offset x", parallel_lines(&["a", "b", "c"]));
    assert_close(&terms(&fit["fits"][0], "estimate"), &[1.0], 1e-9, 0.0, "2 less 1");
}

#[test]
fn two_columns_of_clusters_reach_the_fit_as_two_kinds() {
    let [chick, day, grams] = ["chick", "day", "grams"].map(|name| cells(CHICKS, name));
    let columns = [numbers_named("day", &day), numbers_named("grams", &grams)];
    let mut request = formula_request("grams ~ day", &columns);
    let ids = izip!(&chick, &day).flat_map(|(&chick, &day)| [chick, day]).collect();
    request.cluster = Some(lossd::grpc::pb::Tensor::listed(&[day.len(), 2], ids));
    for flags in ["--cluster chick,day", "--cluster chick --cluster day"] {
        let summary = json(&format!("fit - --formula grams~day {flags}"), CHICKS);
        let errors = terms(&summary["fits"][0], "standard_error");
        assert_close(&errors, &fit(&request).standard_errors, 1e-9, 0.0, flags);
        assert_eq!(summary["fits"][0]["clustered_by"], "chick and day");
    }
    assert_refused("fit - --formula grams~day --cluster chick,day,grams", CHICKS, "or two");
}

#[test]
fn ids_keep_their_spelling_from_the_fit_to_the_prediction() {
    let ids = ["007", "7", "1e5", "100000", "12345678901234567890", "12345678901234567891"];
    let table = parallel_lines(&ids);
    let effects = written("--formula y~x|id --effects", &table);
    assert_eq!(
        texts(&effects, "id").iter().sorted().collect_vec(),
        ids.iter().sorted().collect_vec()
    );
    let model = Saved::fit("--formula y~x|id", &table);
    let fitted = cells(&model.predict("", &table).out, "fitted");
    assert_close(&fitted, &cells(&table, "y"), 1e-9, 0.0, "each id's own line");
    for unseen in ["07", "12345678901234567892"] {
        assert_refused(&model.command(""), format!("id,x\n7,1\n{unseen},1\n"), "line 3");
    }
}

#[test]
fn a_year_that_gained_a_decimal_is_still_its_level() {
    let model = Saved::fit("--formula y~x|id", &parallel_lines(&["2019", "2020", "2021"]));
    let ran = model.predict("", "id,x\n2020.0,1\n2020,2\n2021.0,1\n");
    assert_close(&cells(&ran.out, "fitted"), &[12.0, 14.0, 22.0], 1e-9, 0.0, "years");
    assert!(ran.errors.contains(r#"is taken for the level "2020""#), "{}", ran.errors);
}

#[test]
fn a_saved_model_predicts_the_fitted_values_of_each_kind_of_term() {
    let rows = CHICKS.lines().skip(1).map(|line| {
        let chick: usize = line.split(',').next().unwrap().parse().unwrap();
        format!("{line},{},0{}\n", ["north", "south"][chick % 2], chick % 3)
    });
    let table = format!("chick,day,grams,barn,feed\n{}", rows.format(""));
    for flags in [
        "grams~s(day,k=5)+(1|chick) --group barn",
        "grams~day+(1|day)+(day||chick)",
        "grams~cut(day,c(-Inf,7,Inf))+I(feed=='01')+(1|barn:chick)",
        "grams~day+relevel(feed,ref='02')|barn",
    ] {
        let flags = format!("--formula {flags} {LEAST_SQUARES}");
        let want = cells(&written(&format!("{flags} --rows"), &table), "fitted");
        let got = cells(&Saved::fit(&flags, &table).predict("", &table).out, "fitted");
        assert_close(&got, &want, 1e-9, 1e-9, flags);
    }
}

#[test]
fn new_levels_get_one_note_however_many_requests_they_take() {
    let model = Saved::fit(&format!("--formula grams~day+(1|chick) {LEAST_SQUARES}"), CHICKS);
    let ran = model.predict("", &format!("chick,day\n{}", "1,0\nnew,0\n".repeat(20_000)));
    // From lmer's intercept, and its effect of the first chick.
    assert_close(&cells(&ran.out, "fitted")[..2], &[17.378_484, 27.845_104], 1e-4, 0.0, "levels");
    let note = ran.errors.lines().exactly_one().ok().unwrap();
    assert!(note.contains("never saw") && note.contains("20000 (lines 3, 5,"), "{note}");
}

#[test]
fn a_label_in_the_effects_is_no_formula_to_a_spreadsheet() {
    let effects = written("--formula y~x|id --effects", &parallel_lines(&["=1+1", "b"]));
    assert_eq!(texts(&effects, "id"), ["'=1+1", "b"]);
    assert_close(&cells(&effects, "effect"), &[-5.0, 5.0], 1e-9, 0.0, "centred");
    assert_refused("fit - --formula grams~day --effects unwritten.csv", CHICKS, "--effects needs");
}

/// The points of each of a picture's `element`s, in pixels.
fn outlines(picture: &str, element: &str) -> Vec<Vec<(f64, f64)>> {
    let point =
        |pair: &str| pair.split(',').map(|own| own.parse().unwrap()).collect_tuple().unwrap();
    let outline = |rest: &str| {
        let list = rest.split_once(" points=\"").unwrap().1.split('"').next().unwrap();
        list.split(' ').map(point).collect()
    };
    picture.split(&format!("<{element}")).skip(1).map(outline).collect()
}

#[test]
fn each_smooth_curve_has_a_panel_of_its_own_shape() {
    // A hill in x at the site "a", a valley at "b", and a rise in z. The last term stands for noise.
    let rows = (0..300).map(|row| {
        let (x, z) = (f64::from(row) / 150.0 - 1.0, f64::from(row * 37 % 101) / 101.0);
        let (site, sign) = [("a", -1.0), ("b", 1.0)][row as usize % 2];
        format!("{x},{z},{site},{}\n", sign * x * x + z * z + 0.05 * f64::from(row * row).sin())
    });
    let table = format!("x,z,site,y\n{}", rows.format(""));
    let picture = written("--formula y~s(x,by=site)+s(z) --plot", &table);
    assert_eq!(outlines(&picture, "polygon").len(), 3, "bands");
    // Pixels count downwards.
    let rises = |curve: &Vec<(f64, f64)>| {
        let [left, middle, right] = [0, curve.len() / 2, curve.len() - 1].map(|at| curve[at].1);
        [middle < left, right < middle]
    };
    let shapes = outlines(&picture, "polyline").iter().map(rises).sorted().collect_vec();
    assert_eq!(shapes, [[false, true], [true, false], [true, true]]);
    assert!(picture.contains("s(x) where site is b"));
}

#[test]
fn many_random_levels_are_drawn_about_the_typical_line() {
    let picture = written("--formula grams~day+(1|chick) --plot", CHICKS);
    assert_eq!(outlines(&picture, "polyline").len(), 1);
    assert!(picture.contains("random effects at 0"));
}

#[test]
fn a_server_takes_more_labels_than_fit_in_a_message() {
    let server = Process::start(&["--max-message-mib=1"], &[]);
    let rows = (0..24_000_u32).map(|row| {
        let (id, x) = (row * 7 % 12_000, f64::from(row).sin());
        format!("id{id:0>100},{},{x},{}\n", row % 11, x + f64::from(id % 5) + f64::from(row).cos())
    });
    let table = format!("id,day,x,y\n{}", rows.format(""));
    let command = format!("fit - --formula y~x|id --cluster id,day {LEAST_SQUARES} --json");
    let remote = lossd(&format!("{command} --server {}", server.logged("grpc")), &table);
    assert!(remote.succeeded, "{}", remote.errors);
    assert!(remote.out == lossd(&command, &table).out);
}
