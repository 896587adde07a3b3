//! `baseline`, `compare` and `inverse`.

use super::*;

fn summary_of(pair: &pb::Comparison) -> [f64; 4] {
    [pair.estimate, pair.standard_error(), pair.lower(), pair.upper()]
}

#[test]
fn pairs_of_levels_are_those_of_emmeans() {
    let reply =
        like_r("yield ~ nitrogen + variety + (1 | block / variety)", &example("oats"), &squares());
    let pairs = predict(&pb::PredictRequest {
        model: reply.model,
        compare: "variety".to_owned(),
        ..Default::default()
    })
    .comparisons;
    assert_eq!((pairs.len(), &*pairs[2].level, &*pairs[2].baseline), (3, "Victory", "Marvellous"));
    assert_close(
        &summary_of(&pairs[2]),
        &[-12.166_666_67, 7.078_903_84, -31.572_031_2, 7.238_697_91],
        2e-4,
        0.0,
        "Tukey's interval",
    );
    assert_close(
        &pairs.iter().map(pb::Comparison::p_value).collect_vec(),
        &[0.7419, 0.6104, 0.2458],
        0.0,
        1e-4,
        "p-values",
    );
}

#[test]
fn with_endless_degrees_of_freedom_one_pair_has_the_normal_interval() {
    let columns =
        [numbers_named("y", &[1.0, 2.0, 4.0, 7.0]), labels_named("arm", ["a", "a", "b", "b"])];
    let mut model = like_r("y ~ arm", &columns, &squares()).model.unwrap();
    model.uncertainty.as_mut().unwrap().degrees_of_freedom = f64::MAX;
    let request =
        pb::PredictRequest { model: Some(model), compare: "arm".to_owned(), ..Default::default() };
    let [estimate, error, _, upper] = summary_of(&predict(&request).comparisons[0]);
    assert_close(&[(upper - estimate) / error], &[1.959_963_985], 1e-6, 0.0, "quantile");
}

#[test]
fn pairs_in_an_interaction_are_means_over_the_table() {
    let columns = example("chicks");
    let reply = like_r("grams ~ day * cut(chick, c(0, 20, 30, 40, 50))", &columns, &squares());
    let request =
        pb::PredictRequest { compare: "chick".to_owned(), ..of_rows(&reply, &columns[1..2]) };
    let pair = &predict(&request).comparisons[4];
    assert_close(
        &summary_of(pair),
        &[14.004_363_7, 4.417_642_77, 2.621_752_38, 25.386_975],
        1e-5,
        0.0,
        "emmeans",
    );
    assert_eq!(refusal(&pb::PredictRequest { table: None, ..request.clone() }).0, "table");
    assert_eq!(refusal(&pb::PredictRequest { compare: "day".to_owned(), ..request }).0, "compare");
}

#[test]
fn a_step_of_one_from_the_baseline_has_the_interval_of_the_coefficient() {
    let columns = Panel::new(&mut seeded(1), 12, 6).counted(&mut seeded(2)).columns();
    let at = |x: f64, treated: f64| {
        [numbers_named("x", &[x]), numbers_named("treated", &[treated]), labels_named("firm", [3])]
    };
    for (formula, place, rows) in [
        ("y ~ x", 1, at(3.0, 0.0)),
        ("y ~ x | firm", 0, at(3.0, 0.0)),
        ("y ~ x + treated + (1 | firm)", 1, at(3.0, 0.0)),
        ("y ~ x + treated + (1 | firm)", 2, at(2.0, 1.0)),
    ] {
        let reply = fit(&request(formula, &columns, &poisson()));
        let found = predict(&pb::PredictRequest {
            baseline: table(&at(2.0, 0.0)),
            ..of_rows(&reply, &rows)
        });
        let line = &reply.summary[place];
        let got = [values(&found.score), ends(&found.score_confidence).concat()].concat();
        assert_close(&got, &[line.estimate, line.lower(), line.upper()], 1e-7, 0.0, formula);
        let [ours, theirs] =
            [&rows, &at(2.0, 0.0)].map(|own| values(&predict(&of_rows(&reply, own)).response)[0]);
        assert_close(&values(&found.response), &[ours - theirs], 1e-12, 0.0, formula);
    }
}

#[test]
fn the_interval_of_a_difference_of_means_covers() {
    let (mut rng, mut hits) = (seeded(3), 0);
    for _ in 0..400 {
        let mut panel = Panel::new(&mut rng, 2, 50);
        panel.y.clone_from(&panel.x);
        let reply = fit(&request("y ~ x", &panel.counted(&mut rng).columns(), &poisson()));
        let request = pb::PredictRequest {
            baseline: table(&[numbers_named("x", &[-1.0])]),
            ..of_rows(&reply, &[numbers_named("x", &[1.0])])
        };
        let [lower, upper] = ends(&predict(&request).confidence)[0];
        hits += usize::from((lower..=upper).contains(&(2.0 * 0.5_f64.sinh())));
    }
    assert_coverage(hits, 400, "the difference");
}

#[test]
fn a_baseline_has_one_row_or_as_many_and_is_blamed_by_its_own_name() {
    let columns = example("whiteside");
    let rows = of_rows(&fit(&request("Gas ~ Insul * Temp", &columns, &json!({}))), &columns);
    let same = predict(&pb::PredictRequest { baseline: table(&columns), ..rows.clone() });
    assert_eq!(ends(&same.confidence), vec![[0.0; 2]; 56]);
    let two = [labels_named("Insul", ["After"; 2]), numbers_named("Temp", &[1.0, 2.0])];
    assert_eq!(
        refusal(&pb::PredictRequest { baseline: table(&two), ..rows.clone() }).0,
        "baseline"
    );
    let unknown = [labels_named("Insul", ["Never"]), numbers_named("Temp", &[1.0])];
    assert_eq!(
        refusal(&pb::PredictRequest { baseline: table(&unknown), ..rows }).0,
        "baseline[0].Insul"
    );
}

#[test]
fn the_inverse_interval_of_a_line_ends_where_the_lines_own_reaches_the_response() {
    let reply = fit(&request("Gas ~ Temp", &example("whiteside"), &json!({})));
    let found = predict(&pb::PredictRequest {
        model: reply.model.clone(),
        inverse: column(&[3.0]),
        ..Default::default()
    });
    let at = |xs: &[f64]| predict(&of_rows(&reply, &[numbers_named("Temp", xs)]));
    assert_close(&values(&at(&values(&found.score)).score), &[3.0], 1e-12, 0.0, "the response");
    // The line falls, so its lower end is met first.
    let (band, wide) = (
        ends(&at(&ends(&found.confidence)[0]).confidence),
        ends(&at(&ends(&found.prediction)[0]).prediction),
    );
    assert_close(
        &[band[0][0], band[1][1], wide[0][0], wide[1][1]],
        &[3.0; 4],
        1e-10,
        0.0,
        "the ends",
    );
}

#[test]
fn a_line_that_may_be_flat_has_an_inverse_with_no_bounds() {
    let columns = [
        numbers_named("x", &[1.0, 2.0, 3.0, 4.0, 5.0]),
        numbers_named("y", &[1.0, 3.0, 0.0, 2.0, 2.0]),
    ];
    let model = fit(&request("y ~ x", &columns, &squares())).model;
    let found =
        predict(&pb::PredictRequest { model, inverse: column(&[1.5]), ..Default::default() });
    assert_eq!(
        (ends(&found.confidence), &*found.warnings[0].reason),
        (vec![[f64::MIN, f64::MAX]], "UNDETERMINED")
    );
    let model = fit(&request("y ~ log(x)", &columns, &squares())).model;
    assert_eq!(
        refusal(&pb::PredictRequest { model, inverse: column(&[1.5]), ..Default::default() }).0,
        "inverse"
    );
}
