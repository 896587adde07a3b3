//! Each pointwise loss of the catalogue equals its written form.

use lossd::grpc::catalogue;
use rand::RngExt;

use super::*;

const HUBER: &str = "ifelse(abs(r) <= 1, r^2 / 2, abs(r) - 0.5)";

/// With the catalogue's parameters, and `{huber}` for Huber's loss of r.
const FORMS: [(&str, &str, &str); 31] = [
    ("squared_error", "{}", "r^2"),
    ("absolute_error", "{}", "abs(r)"),
    ("huber", "{}", "{huber}"),
    ("smooth_l1", "{}", "{huber}"),
    ("pseudo_huber", "{}", "sqrt(1 + r^2) - 1"),
    ("log_cosh", "{}", "logaddexp(r, -r) - log(2)"),
    ("quantile", r#"{"tau": 0.8}"#, "max(0.2 * r, -0.8 * r)"),
    ("quantile_huber", r#"{"tau": 0.8}"#, "ifelse(r < 0, 0.8, 0.2) * {huber}"),
    ("expectile", r#"{"tau": 0.8}"#, "ifelse(r < 0, 0.8, 0.2) * r^2"),
    ("epsilon_insensitive", "{}", "max(0, abs(r) - 0.1)"),
    ("epsilon_huber", "{}", "ifelse(abs(r) <= 1.1, max(0, abs(r) - 0.1)^2 / 2, abs(r) - 0.6)"),
    (
        "generalized_huber",
        "{}",
        "ifelse(abs(ifelse(y < 0, -log1p(-y), log1p(y)) - f) <= 1, (y - ifelse(f < 0, -expm1(-(f)), expm1(f)))^2 * (1 / abs(ifelse(f + ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1) < 0, -expm1(-(f + ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))), expm1(f + ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))) - ifelse(f < 0, -expm1(-(f)), expm1(f))) + 1 / abs(y - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1) < 0, -expm1(-(ifelse(y < 0, -log1p(-y), log1p(y)) - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))), expm1(ifelse(y < 0, -log1p(-y), log1p(y)) - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))))), 4 * abs((y - ifelse(f < 0, -expm1(-(f)), expm1(f)))) - abs(ifelse(f + ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1) < 0, -expm1(-(f + ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))), expm1(f + ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))) - ifelse(f < 0, -expm1(-(f)), expm1(f))) - abs(y - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1) < 0, -expm1(-(ifelse(y < 0, -log1p(-y), log1p(y)) - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1))), expm1(ifelse(y < 0, -log1p(-y), log1p(y)) - ifelse(ifelse(y < 0, -log1p(-y), log1p(y)) >= f, 1, -1)))))",
    ),
    ("laplace_kl", "{}", "exp(-abs(r)) + abs(r) - 1"),
    ("squared_log_error", "{}", "(log1p(f) - log1p(y))^2"),
    ("tukey_biweight", r#"{"c": 3}"#, "1.5 * (1 - max(0, 1 - (r / 3)^2)^3)"),
    (
        "hampel",
        "{}",
        "ifelse(abs(r) <= 2, r^2 / 2, ifelse(abs(r) <= 4, 2 * abs(r) - 2, 10 - max(0, 8 - abs(r))^2 / 4))",
    ),
    ("cauchy", r#"{"c": 2}"#, "2 * log1p((r / 2)^2)"),
    ("welsch", r#"{"c": 2}"#, "-2 * expm1(-(r / 2)^2)"),
    ("barron", r#"{"alpha": 0.7}"#, "1.3 / 0.7 * ((r^2 / 1.3 + 1)^0.35 - 1)"),
    ("poisson", "{}", "exp(f) - y * f"),
    ("gamma", "{}", "f + y * exp(-f)"),
    ("tweedie", "{}", "2 * exp(f / 2) + 2 * y * exp(-f / 2)"),
    ("zero_one", "{}", "z <= 0"),
    ("hinge", "{}", "max(0, 1 - z)"),
    ("squared_hinge", "{}", "max(0, 1 - z)^2"),
    ("smooth_hinge", "{}", "ifelse(z <= 0, 0.5 - z, max(0, 1 - z)^2 / 2)"),
    ("huberized_hinge", "{}", "ifelse(z < -1, -z, max(0, 1 - z)^2 / 4)"),
    ("modified_huber", "{}", "ifelse(z >= -1, max(0, 1 - z)^2, -4 * z)"),
    ("exponential", "{}", "exp(-z)"),
    ("binary_cross_entropy", "{}", "softplus(-z)"),
    ("binary_focal", "{}", "sigmoid(-z)^2 * softplus(-z)"),
];

#[test]
fn each_pointwise_loss_equals_its_written_form() {
    let mut rng = seeded(1);
    for description in catalogue().iter().filter(|loss| loss.argument() != pb::Argument::Rows) {
        let name = &description.name;
        let (_, parameters, text) =
            FORMS.iter().find(|form| form.0 == name).unwrap_or_else(|| panic!("write {name}"));
        let mut draw = |domain: &str| -> Vec<f64> {
            let low = if domain.starts_with("above") || domain.starts_with("at least") {
                0.1
            } else {
                -6.0
            };
            let draws = (0..700).map(|_| rng.random_range(low..6.0_f32));
            draws
                .map(|x| if domain.starts_with("labels") { f64::from(x > 0.0) } else { x.into() })
                .collect()
        };
        let (prediction, target) = (draw(&description.prediction), draw(&description.target));
        let known = json!({name: serde_json::from_str::<Value>(parameters).unwrap()});
        let want = jets(&request(&known, &prediction, &target)).concat();
        let ours = request(&written(&text.replace("{huber}", HUBER)), &prediction, &target);
        assert_close(&jets(&ours).concat(), &want, 1e-11, 1e-12, name);
        assert_close(&jets(&in_float32(&ours)).concat(), &want, 2e-4, 2e-4, name);
    }
}
