//! The stated ulp bounds, against 128-bit arithmetic.

use astro_float::{BigFloat, Consts, RoundingMode::ToEven};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::Elementary;
use crate::numeric::{Float, Isa, Real, WIDEST, dispatch};

#[derive(Clone, Copy, Debug)]
enum Tested {
    Exp,
    ExpNegative,
    ExpM1,
    ExpM1Negative,
    Ln,
    Ln1p,
    Ln1pUnit,
    Ln1pAndSlope,
    TwiceAtanh,
}
use Tested::*;

const PRECISION: usize = 128;

impl Tested {
    fn bound(self) -> f64 {
        match self {
            Exp | ExpNegative | Ln | TwiceAtanh => 1.5,
            Ln1p | Ln1pUnit | Ln1pAndSlope => 2.0,
            ExpM1 | ExpM1Negative => 2.5,
        }
    }

    fn takes(self, x: f64) -> bool {
        match self {
            Exp | ExpM1 => x.abs() < 800.0,
            ExpNegative | ExpM1Negative => (-800.0..=0.0).contains(&x),
            Ln => x > 0.0,
            Ln1p => x > -1.0,
            Ln1pUnit => (0.0..=1.0).contains(&x),
            Ln1pAndSlope => x >= 0.0,
            TwiceAtanh => (0.0..=3.0 - 8_f64.sqrt()).contains(&x),
        }
    }

    fn in_double(self, x: f64) -> f64 {
        match self {
            Exp | ExpNegative => x.exp(),
            ExpM1 | ExpM1Negative => x.exp_m1(),
            TwiceAtanh => 2.0 * x.atanh(),
            Ln => x.ln(),
            Ln1p | Ln1pUnit | Ln1pAndSlope => x.ln_1p(),
        }
    }

    fn exact(self, x: f64, constants: &mut Consts) -> BigFloat {
        let (big, one) = (widen(x), widen(1.0));
        match self {
            // The next term, x^2/2, is below a thousandth of an ulp.
            ExpM1 | ExpM1Negative | Ln1p | Ln1pUnit | Ln1pAndSlope if x.abs() < 1e-19 => big,
            Exp | ExpNegative => big.exp(PRECISION, ToEven, constants),
            TwiceAtanh if x < 1e-19 => widen(2.0 * x),
            TwiceAtanh => {
                big.atanh(PRECISION, ToEven, constants).mul(&widen(2.0), PRECISION, ToEven)
            }
            ExpM1 | ExpM1Negative => {
                big.exp(2 * PRECISION, ToEven, constants).sub(&one, PRECISION, ToEven)
            }
            Ln => big.ln(PRECISION, ToEven, constants),
            Ln1p | Ln1pUnit | Ln1pAndSlope => {
                big.add(&one, 2 * PRECISION, ToEven).ln(PRECISION, ToEven, constants)
            }
        }
    }

    fn apply<T: Float>(self, isa: Isa, inputs: &[T]) -> Vec<T> {
        let mut values = inputs.to_vec();
        values.resize(inputs.len().next_multiple_of(WIDEST), T::from_f64(1.0));
        dispatch!(isa, simd => self.overwrite(simd, &mut values));
        values.truncate(inputs.len());
        values
    }

    #[inline(always)]
    fn overwrite<S: fearless_simd::Simd, T: Float>(self, simd: S, values: &mut [T]) {
        for chunk in values.chunks_exact_mut(T::Lanes::<S>::LANES) {
            let x = T::Lanes::<S>::load(simd, chunk);
            let y = match self {
                Exp => x.exp(),
                ExpNegative => x.exp_negative(),
                ExpM1 => x.exp_m1(),
                Ln => x.ln(),
                Ln1p => x.ln_1p(),
                Ln1pUnit => x.ln_1p_unit(),
                ExpM1Negative => x.exp_m1_negative(),
                Ln1pAndSlope => x.ln_1p_and_slope().0,
                TwiceAtanh => x.twice_atanh(),
            };
            y.store(chunk);
        }
    }
}

/// Exact for subnormals too, which are lifted into the normal range first.
fn widen(x: f64) -> BigFloat {
    let lift = if x.is_subnormal() { 2_f64.powi(100) } else { 1.0 };
    BigFloat::from_f64(x * lift, PRECISION).div(
        &BigFloat::from_f64(lift, PRECISION),
        PRECISION,
        ToEven,
    )
}

fn ulp<T: Float>(x: f64) -> f64 {
    let binade = f64::from_bits(x.abs().max(T::MIN_POSITIVE).to_bits() & (0x7ff << 52));
    binade * 0.5_f64.powi(T::FRACTION_BITS as i32)
}

const FUNCTIONS: [Tested; 9] =
    [Exp, ExpNegative, ExpM1, ExpM1Negative, Ln, Ln1p, Ln1pUnit, Ln1pAndSlope, TwiceAtanh];

#[test]
fn float32_stays_within_its_bounds_over_every_binade() {
    for function in FUNCTIONS {
        let inputs: Vec<f32> = (0..=u32::MAX)
            .step_by(2_039)
            .map(f32::from_bits)
            .chain([f32::MAX, f32::MIN_POSITIVE, (-1.0_f32).next_up(), 1.0, 88.722_83])
            .filter(|&x| x.is_finite() && function.takes(x.into()))
            .collect();
        for &isa in Isa::available() {
            for (&x, got) in inputs.iter().zip(function.apply(isa, &inputs)) {
                let want = function.in_double(x.into());
                let error = (f64::from(got) - want).abs() / ulp::<f32>(want);
                assert!(
                    got == want as f32 || error <= function.bound(),
                    "{function:?}({x:e}) on {} is off by {error} ulp",
                    isa.name()
                );
            }
        }
    }
}

#[test]
fn float64_stays_within_its_bounds_over_the_whole_range() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut constants = Consts::new().unwrap();
    let mut candidates =
        vec![f64::MAX, f64::MIN_POSITIVE, 5e-324, (-1.0_f64).next_up(), 1.0, 709.782_712_893_383];
    for _ in 0..500 {
        candidates.extend([
            f64::from_bits(rng.random()),
            f64::from_bits(rng.random_range(1..1 << 52)),
            rng.random_range(-1.0..3.0),
            rng.random_range(-750.0..710.0),
            rng.random_range(-746.0..-708.0),
            2_f64.powf(rng.random_range(-60.0..60.0)),
            2_f64.powf(rng.random_range(-53.0..0.0)) - 1.0,
        ]);
    }
    for function in FUNCTIONS {
        let finite =
            |&x: &f64| x.is_finite() && function.takes(x) && function.in_double(x).is_finite();
        let inputs: Vec<f64> = candidates.iter().copied().filter(finite).collect();
        let exact: Vec<_> = inputs.iter().map(|&x| function.exact(x, &mut constants)).collect();
        for &isa in Isa::available() {
            for ((&x, got), want) in inputs.iter().zip(function.apply(isa, &inputs)).zip(&exact) {
                let allowed = widen(ulp::<f64>(function.in_double(x))).mul(
                    &widen(function.bound()),
                    PRECISION,
                    ToEven,
                );
                let error = widen(got).sub(want, PRECISION, ToEven).abs();
                assert!(
                    error <= allowed,
                    "{function:?}({x:e}) on {} is {got:e}, not {want}",
                    isa.name()
                );
            }
        }
    }
}

#[test]
fn limits_are_exact() {
    const INFINITY: f64 = f64::INFINITY;
    let cases = [
        (Exp, [-INFINITY, -1e30, 0.0, 1e30, INFINITY], [0.0, 0.0, 1.0, INFINITY, INFINITY]),
        (ExpM1, [-INFINITY, -1e30, 0.0, 1e30, INFINITY], [-1.0, -1.0, 0.0, INFINITY, INFINITY]),
        (Ln, [0.0, -0.0, 1.0, 1.0, INFINITY], [-INFINITY, -INFINITY, 0.0, 0.0, INFINITY]),
        (Ln1p, [-1.0, -0.0, 0.0, 0.0, INFINITY], [-INFINITY, 0.0, 0.0, 0.0, INFINITY]),
    ];
    for &isa in Isa::available() {
        for (function, inputs, want) in cases {
            assert_eq!(function.apply(isa, &inputs), want, "{function:?}");
            let single = |values: [f64; 5]| values.map(|x| x as f32);
            assert_eq!(function.apply(isa, &single(inputs)), single(want), "{function:?}");
        }
    }
}
