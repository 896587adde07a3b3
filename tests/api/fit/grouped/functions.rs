//! The functions of a formula that choose levels, knots and units. The answers are from R's `lm`.

use super::*;

fn of_whiteside(formula: &str) -> pb::FitResponse {
    let columns = example("whiteside");
    let reply = fit(&request(formula, &columns, &squares()));
    assert_close(
        &values(&predict(&of_rows(&reply, &columns)).score),
        &values(&reply.fitted),
        1e-12,
        0.0,
        formula,
    );
    reply
}

#[test]
fn given_knots_are_rs() {
    for (formula, want) in [
        ("Gas ~ bs(Temp, knots = c(5, 2), degree = 2)", [6.518_460_34, 3.452_563_11, 2.248_646_08]),
        (
            "Gas ~ ns(Temp, knots = 4, Boundary.knots = c(1, 8))",
            [5.720_886_46, 3.309_956_38, 2.673_161_76],
        ),
    ] {
        let fitted = values(&of_whiteside(formula).fitted);
        assert_close(&[0, 19, 55].map(|row| fitted[row]), &want, 1e-8, 0.0, formula);
    }
}

#[test]
fn intervals_units_and_comparisons_are_rs() {
    let reply = of_whiteside("Gas ~ cut(Temp, c(-Inf, 3.9, 7, Inf), right = FALSE)");
    assert_eq!(reply.summary[2].name, "cut(Temp, c(-Inf, 3.9, 7, Inf), right = FALSE)[7,Inf)");
    assert_close(&parameters(&reply), &[5.0, -0.934_782_609, -1.906_25], 1e-8, 0.0, "breaks");
    let thirds = parameters(&of_whiteside("Gas ~ cut(Temp, 3)"));
    assert_close(&thirds, &[4.969_230_769, -0.730_769_231, -1.839_819_005], 1e-8, 0.0, "thirds");
    let reply =
        of_whiteside("Gas ~ scale(Temp) + pmin(Temp, 4) + (Temp > 6) + I(Insul == 'Before')");
    let want =
        [3.064_286_193_7, -1.000_069_088_2, 0.090_129_649_8, -0.070_494_263_8, 1.589_428_672_5];
    assert_close(&parameters(&reply), &want, 1e-8, 0.0, "arithmetic");
}

#[test]
fn what_r_would_read_otherwise_or_drop_is_refused() {
    for (formula, field, words) in [
        ("Gas ~ bs(Temp, 6, 2)", "formula", "degree = 2"),
        ("Gas ~ s(Temp, 10)", "formula", "k, by"),
        ("Gas ~ ns(Temp, knots = c(3, 60))", "table.Temp", "within"),
        ("Gas ~ cut(Temp, c(0, 5, 20))", "table[0].Temp", "-Inf"),
        ("Gas ~ relevel(Insul, 2)", "formula", "quotes"),
        ("Gas ~ relevel(Insul, 'before')", "table.Insul", "\"Before\""),
        ("Gas ~ I(Temp == '3')", "table.Temp", "quotes"),
        ("Gas ~ \"Temp\"", "formula", "backticks"),
        ("Gas ~ Temp > 3 + Insul", "formula", "parentheses"),
    ] {
        let (blamed, message) = refusal(&request(formula, &example("whiteside"), &squares()));
        assert!(blamed == field && message.contains(words), "{formula}: {message}");
    }
}

#[test]
fn knots_that_skipped_rows_would_move_are_reported() {
    let mut columns = example("whiteside");
    columns[2]["numbers"]["values"][0] = json!("NaN");
    let warned = |formula| {
        concerns(&fit(&pb::FitRequest {
            skip_missing: true,
            ..request(formula, &columns, &squares())
        }))
        .contains(&"SKIPPED_ROWS")
    };
    assert!(warned("Gas ~ ns(Temp, 3)") && warned("Gas ~ scale(Temp)"));
    assert!(
        !warned("Gas ~ ns(Temp, knots = 4, Boundary.knots = c(1, 8))") && !warned("Gas ~ Temp")
    );
}
