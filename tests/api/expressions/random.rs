//! Random formulas, against differences of their values in 512-bit arithmetic.

use astro_float::{BigFloat, Consts, RoundingMode};
use rand::RngExt;

use super::*;

const BITS: usize = 512;
const NEAREST: RoundingMode = RoundingMode::ToEven;
/// A second difference over this step is good to 60 digits, and loses 60 of its 154.
const STEP: f64 = 1e-30;

/// Each takes any numbers, with {} for its arguments in turn.
const FORMS: [&str; 19] = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} / (1 + {}^2))",
    "(-{})",
    "sin({})",
    "cos({})",
    "atan({})",
    "tanh({})",
    "sigmoid({})",
    "softplus({})",
    "logaddexp({}, {})",
    "expm1(cos({}))",
    "log(2 + sin({}))",
    "sqrt(1 + {}^2)",
    "((1 + {}^2)^sin({}))",
    "abs({})",
    "max({}, {})",
    "ifelse({} < 0.3, {}, {})",
];

enum Tree {
    Variable(usize),
    Number(f64),
    Form(usize, Vec<Tree>),
}

impl Tree {
    fn random(rng: &mut Rng, depth: u32) -> Self {
        if depth == 0 {
            let variable = rng.random_range(0..4);
            return if variable < 3 {
                Self::Variable(variable)
            } else {
                Self::Number(rng.random_range(0.1..2.0))
            };
        }
        let form = rng.random_range(0..FORMS.len());
        Self::Form(form, FORMS[form].matches("{}").map(|_| Self::random(rng, depth - 1)).collect())
    }

    fn text(&self, names: [&str; 3]) -> String {
        match self {
            Self::Variable(place) => names[*place].to_owned(),
            Self::Number(value) => value.to_string(),
            Self::Form(form, parts) => parts.iter().fold(FORMS[*form].to_owned(), |text, part| {
                text.replacen("{}", &part.text(names), 1)
            }),
        }
    }

    fn at(&self, point: &[BigFloat; 3], cache: &mut Consts) -> BigFloat {
        let (form, x) = match self {
            Self::Variable(place) => return point[*place].clone(),
            Self::Number(value) => return big(*value),
            Self::Form(form, parts) => {
                (*form, parts.iter().map(|part| part.at(point, cache)).collect_vec())
            }
        };
        let plus = |by: f64, x: &BigFloat| x.add(&big(by), BITS, NEAREST);
        let hump = |x: &BigFloat| plus(1.0, &x.mul(x, BITS, NEAREST));
        let mut exp = |x: &BigFloat| x.exp(BITS, NEAREST, cache);
        match form {
            0 => x[0].add(&x[1], BITS, NEAREST),
            1 => x[0].sub(&x[1], BITS, NEAREST),
            2 => x[0].mul(&x[1], BITS, NEAREST),
            3 => x[0].div(&hump(&x[1]), BITS, NEAREST),
            4 => x[0].neg(),
            5 => x[0].sin(BITS, NEAREST, cache),
            6 => x[0].cos(BITS, NEAREST, cache),
            7 => x[0].atan(BITS, NEAREST, cache),
            8 => x[0].tanh(BITS, NEAREST, cache),
            9 => plus(1.0, &exp(&x[0].neg())).reciprocal(BITS, NEAREST),
            10 => plus(1.0, &exp(&x[0])).ln(BITS, NEAREST, cache),
            11 => exp(&x[0]).add(&exp(&x[1]), BITS, NEAREST).ln(BITS, NEAREST, cache),
            12 => plus(-1.0, &x[0].cos(BITS, NEAREST, cache).exp(BITS, NEAREST, cache)),
            13 => plus(2.0, &x[0].sin(BITS, NEAREST, cache)).ln(BITS, NEAREST, cache),
            14 => hump(&x[0]).sqrt(BITS, NEAREST),
            15 => {
                let (log, power) =
                    (hump(&x[0]).ln(BITS, NEAREST, cache), x[1].sin(BITS, NEAREST, cache));
                log.mul(&power, BITS, NEAREST).exp(BITS, NEAREST, cache)
            }
            16 => x[0].abs(),
            17 => x[0].max(&x[1]),
            _ => x[if x[0] < big(0.3) { 1 } else { 2 }].clone(),
        }
    }

    /// The central difference along each of the `axes` in turn.
    fn derivative(&self, point: &[BigFloat; 3], axes: &[usize], cache: &mut Consts) -> BigFloat {
        let Some((&axis, rest)) = axes.split_first() else { return self.at(point, cache) };
        let [above, below] = [STEP, -STEP].map(|by| {
            let mut moved = point.clone();
            moved[axis] = moved[axis].add(&big(by), BITS, NEAREST);
            self.derivative(&moved, rest, cache)
        });
        above.sub(&below, BITS, NEAREST).div(&big(2.0 * STEP), BITS, NEAREST)
    }
}

fn big(value: f64) -> BigFloat {
    BigFloat::from_f64(value, BITS)
}

#[test]
fn random_formulas_have_the_derivatives_of_high_precision_differences() {
    let mut cache = Consts::new().unwrap();
    for seed in 0..150 {
        let mut rng = seeded(seed);
        let (tree, at) = (Tree::random(&mut rng, 3), [(); 3].map(|()| rng.random_range(-2.0..2.0)));
        let axes: [&[usize]; 6] = [&[], &[0], &[1], &[0, 0], &[0, 1], &[1, 1]];
        let [value, by_a, by_b, aa, ab, bb] = axes.map(|axes| {
            tree.derivative(&at.map(big), axes, &mut cache).to_string().parse::<f64>().unwrap()
        });

        // Forwards, with the second prediction as a parameter. Adding 0 times each name uses it.
        let text = format!("{} + 0 * (f + b)", tree.text(["f", "b", "y"]));
        let loss = json!({"expression": {"text": text, "parameters": {"b": at[1]}}});
        assert_close(
            &jets(&request(&loss, &[at[0]], &[at[2]])).concat(),
            &[value, by_a, aa],
            1e-11,
            1e-13,
            &text,
        );

        let loss = json!({"expression": {"text": text, "predictions": ["f", "b"]}});
        let rows = pb::EvaluateRequest {
            prediction: Some(pb::Tensor::listed(&[1, 2], at[..2].to_vec())),
            hessian: pb::Hessian::Block.into(),
            ..request(&loss, &[], &[at[2]])
        };
        assert_close(
            &jets(&rows).concat(),
            &[value, by_a, by_b, aa, ab, ab, bb],
            1e-11,
            1e-13,
            &text,
        );
    }
}
