//! Expectations of a Pearson residual r and of psi, which is r clipped, under a fitted family.

use statrs::distribution::{Continuous, ContinuousCDF, Normal};
use statrs::function::gamma::{checked_gamma_lr, ln_gamma};

use super::family::Count;
use crate::numeric::{Elementary, Mask, Real, WIDEST};

/// From this variance on, an Edgeworth series is right to about five digits, which moves a
/// coefficient by a millionth of its standard error. Sums would take thousands of terms.
const MANY: f64 = 2_500.0;
/// The same for a gamma's shape, where the incomplete gamma function starts to lose digits.
const LARGE_SHAPE: f64 = 1e6;
/// Up to this mean, a sum from 0 has fewer terms than one from the mode.
const FEW: f64 = 100.0;
/// A sum from 0 multiplies its rounding by delta², which is harmless up to this delta.
const NARROW: f64 = 10.0;
/// A probability under this fraction of the mode's adds nothing to any sum.
const NEGLIGIBLE: f64 = 1e-17;

#[derive(Clone, Copy, Default)]
pub struct Expectations {
    pub psi: f64,
    pub psi_squared: f64,
    pub psi_times_r: f64,
    /// The chance that r is not clipped, and the mean of r where it is not, times that chance.
    pub inside: f64,
    pub r_inside: f64,
}

impl Expectations {
    /// For a distribution that is normal but for a slight `skewness`.
    pub fn nearly_normal(delta: f64, skewness: f64) -> Self {
        let normal = Normal::standard();
        let (tail, edge) = (normal.sf(delta), delta * normal.pdf(delta));
        Self {
            psi: -skewness * edge / 3.0,
            psi_squared: 1.0 - 2.0 * (tail + edge) + 2.0 * tail * delta * delta,
            psi_times_r: 1.0 - 2.0 * tail,
            inside: 1.0 - 2.0 * tail,
            r_inside: -skewness * edge * delta * delta / 3.0,
        }
    }

    /// For a gamma whose variance is `dispersion` times its squared mean.
    pub fn of_gamma(delta: f64, dispersion: f64) -> Self {
        let (shape, deviation) = (dispersion.recip(), dispersion.sqrt());
        if shape > LARGE_SHAPE {
            return Self::nearly_normal(delta, 2.0 * deviation);
        }
        // The integrals of 1, r and r² up to an edge.
        let below = |edge: f64| {
            let x = shape * edge.mul_add(deviation, 1.0);
            let Ok(mass) = checked_gamma_lr(shape, x) else {
                return [f64::from(edge > 0.0), 0.0, f64::from(edge > 0.0)];
            };
            let density = (shape * x.ln() - x - ln_gamma(shape)).exp() * deviation;
            [mass, -density, mass - density * (edge + deviation)]
        };
        let (low, high) = (below(-delta), below(delta));
        let [inside, r_inside, squares] = [0, 1, 2].map(|power| high[power] - low[power]);
        let outside = (1.0 - inside).max(0.0);
        Self {
            psi: r_inside + delta * (1.0 - high[0] - low[0]),
            psi_squared: squares + delta * (delta * outside),
            psi_times_r: squares - delta * (high[1] + low[1]),
            inside,
            r_inside,
        }
    }

    /// For up to a vector of Poisson or binomial `counts`, by summing their probabilities.
    #[inline(always)]
    pub fn of_counts<R: Real<Scalar = f64>>(
        simd: R::Simd,
        delta: f64,
        counts: &[Count],
        out: &mut [Self],
    ) {
        let [mut means, mut chances, mut modes] = [[1.0; WIDEST], [0.0; WIDEST], [1.0; WIDEST]];
        for (lane, count) in counts.iter().enumerate().filter(|(_, count)| count.variance() < MANY)
        {
            (means[lane], chances[lane], modes[lane]) =
                (count.mean, count.chance, count.mean.floor());
        }
        let (mean, chance) = (R::load(simd, &means), R::load(simd, &chances));
        let sums = if delta > NARROW || mean.gt(FEW).any() {
            MassSums::from_mode(mean, chance, R::load(simd, &modes), delta)
        } else {
            MassSums::from_zero(mean, chance, delta)
        };

        let mut lanes = [[0.0; WIDEST]; 5];
        let per_total = sums.0[0].recip();
        for (lanes, &sum) in lanes.iter_mut().zip(&sums.0[1..]) {
            (sum * per_total).store(&mut lanes[..R::LANES]);
        }
        for (lane, (out, count)) in out.iter_mut().zip(counts).enumerate() {
            let [psi, psi_squared, psi_times_r, inside, r_inside] =
                lanes.each_ref().map(|all| all[lane]);
            *out = match count.variance() {
                ..MANY => Self { psi, psi_squared, psi_times_r, inside, r_inside },
                variance => {
                    Self::nearly_normal(delta, (1.0 - 2.0 * count.chance) / variance.sqrt())
                }
            };
        }
    }
}

/// The total mass, and then the sums behind each field of [`Expectations`].
struct MassSums<R>([R; 6]);

// Each probability is a simple multiple of its neighbour's.
impl<R: Real> MassSums<R> {
    /// Outwards until the probabilities, which are relative to the mode's, are negligible.
    #[inline(always)]
    fn from_mode(mean: R, chance: R, mode: R, delta: f64) -> Self {
        let (rest, one) = (-chance + 1.0, mean.splat(1.0));
        let per_deviation = (mean * rest).sqrt().recip();
        let mut sums = Self([mean.splat(0.0); 6]);
        sums.add(one, (mode - mean) * per_deviation, delta);

        let (mut k, mut mass) = (mode, one);
        while mass.gt(NEGLIGIBLE).any() {
            mass = mass * ((mean - chance * k).max(0.0) / (rest * (k + 1.0)));
            k = k + 1.0;
            sums.add(mass, (k - mean) * per_deviation, delta);
            mass = R::select(mass.gt(NEGLIGIBLE), mass, 0.0);
        }
        (k, mass) = (mode, one);
        while (mass.gt(NEGLIGIBLE) & k.gt(0.0)).any() {
            mass = R::select(k.gt(0.0), mass * (rest * k / (mean - chance * (k - 1.0))), 0.0);
            k = k - 1.0;
            sums.add(mass, (k - mean) * per_deviation, delta);
            mass = R::select(mass.gt(NEGLIGIBLE), mass, 0.0);
        }
        sums
    }

    /// Upwards until r is clipped. The long tail beyond needs no terms, as the probabilities sum to
    /// 1 and r has the mean 0.
    #[inline(always)]
    fn from_zero(mean: R, chance: R, delta: f64) -> Self {
        let (rest, zero) = (-chance + 1.0, mean.splat(0.0));
        let per_deviation = (mean * rest).sqrt().recip();
        let log_mass = R::select(chance.gt(0.0), mean / chance * (-chance).ln_1p(), -mean);
        let (mut k, mut r, mut mass) = (zero, -mean * per_deviation, log_mass.exp_negative());
        let (mut sums, mut tail, mut r_in_tail) = (Self([zero; 6]), -log_mass.exp_m1(), zero);
        while mass.gt(0.0).any() {
            sums.add(mass, r, delta);
            r_in_tail = r_in_tail - mass * r;
            mass = mass * ((mean - chance * k).max(0.0) / (rest * (k + 1.0)));
            k = k + 1.0;
            r = (k - mean) * per_deviation;
            mass = R::select(r.le(delta), mass, 0.0);
            tail = tail - mass;
        }
        let [total, first, squares, products, ..] = &mut sums.0;
        *total = *total + tail;
        *first = tail.mul_add(delta, *first);
        *squares = tail.mul_add(delta * delta, *squares);
        *products = r_in_tail.mul_add(delta, *products);
        sums
    }

    #[inline(always)]
    fn add(&mut self, mass: R, r: R, delta: f64) {
        let [total, first, squares, products, inside, r_inside] = &mut self.0;
        let psi = r.clamp(-delta, delta);
        let (weighted, unclipped) = (mass * psi, R::select(psi.eq(r), mass, 0.0));
        (*total, *first, *inside) = (*total + mass, *first + weighted, *inside + unclipped);
        *squares = weighted.mul_add(psi, *squares);
        *products = weighted.mul_add(r, *products);
        *r_inside = unclipped.mul_add(r, *r_inside);
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, Discrete, Gamma, Poisson};

    use super::*;
    use crate::numeric::{Isa, dispatch_interleaved};

    const DELTA: f64 = 1.345;

    fn assert_agree(ours: Expectations, masses: impl Iterator<Item = (f64, f64)>, tolerance: f64) {
        let mut sums = [0.0; 3];
        for (mass, r) in masses {
            let psi = r.clamp(-DELTA, DELTA);
            sums = [sums[0] + mass * psi, sums[1] + mass * psi * psi, sums[2] + mass * psi * r];
        }
        for (ours, theirs) in [ours.psi, ours.psi_squared, ours.psi_times_r].into_iter().zip(sums) {
            assert!((ours - theirs).abs() < tolerance, "{ours} is not {theirs}");
        }
    }

    #[test]
    fn counts_agree_with_sums_of_their_probabilities_on_both_sides_of_the_series() {
        let cases = [
            (1e-9, 0.0),
            (0.7, 0.0),
            (31.0, 0.0),
            (99.5, 0.0),
            (100.5, 0.0),
            (2_499.0, 0.0),
            (2_501.0, 0.0),
            (0.5, 0.5),
            (2.1, 0.3),
            (99.5, 0.5),
            (100.5, 0.5),
            (6e3, 0.3),
        ];
        for ((mean, chance), isa) in itertools::iproduct!(cases, Isa::available()) {
            let (count, mut out) =
                (Count { mean, chance, ..Count::default() }, [Expectations::default()]);
            dispatch_interleaved!(isa, simd, R of f64 => Expectations::of_counts::<R>(simd, DELTA, &[count], &mut out));
            let mass = |k| match chance {
                0.0 => Poisson::new(mean).unwrap().pmf(k),
                _ => Binomial::new(chance, (mean / chance).round() as u64).unwrap().pmf(k),
            };
            let masses = (0..8_000).map(|k| (mass(k), (k as f64 - mean) / count.variance().sqrt()));
            assert_agree(out[0], masses, if count.variance() < MANY { 1e-10 } else { 5e-5 });
        }
    }

    #[test]
    fn a_rare_event_keeps_its_digits() {
        for (mean, chance) in [(1e-30_f64, 0.0), (1e-30, 1e-30)] {
            let (count, mut out) =
                (Count { mean, chance, ..Count::default() }, [Expectations::default()]);
            dispatch_interleaved!(Isa::best(), simd, R of f64 => Expectations::of_counts::<R>(simd, DELTA, &[count], &mut out));
            // r is -√mean but for the chance `mean`, when it is 1/√mean and clipped.
            let ratios = [
                out[0].psi / -mean.sqrt(),
                out[0].psi_squared / (mean * (1.0 + DELTA * DELTA)),
                out[0].psi_times_r / (mean.sqrt() * DELTA),
            ];
            assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-12), "{ratios:?}");
        }
    }

    #[test]
    fn a_gamma_agrees_with_its_integrals() {
        for shape in [1.0_f64, 4.0, 100.0] {
            let (gamma, step) = (Gamma::new(shape, shape).unwrap(), 1e-4);
            let points = (0..300_000).map(|place| (f64::from(place) + 0.5) * step);
            let masses = points.map(|y| (gamma.ln_pdf(y).exp() * step, (y - 1.0) * shape.sqrt()));
            assert_agree(Expectations::of_gamma(DELTA, shape.recip()), masses, 1e-6);
        }
    }
}
