//! The search for a scale that reproduces itself.

use crate::error::Result;

/// A bracket this narrow, relative to its ends, is a few hundred roundings wide and has closed.
const CLOSED: f64 = 1e-13;

/// How a fit and its scale take turns. A round's gap is the relative change of scale that it asks for.
#[derive(Clone, Copy)]
pub struct Alternation {
    /// While the scale closes in fast, a fit need only settle to this fraction of the last gap.
    pub roughness: f64,
    /// No gap counts for more than this there, and the first round assumes `first_gap`.
    pub largest_gap: f64,
    pub first_gap: f64,
    /// The scale closes in fast while each gap is under this fraction of the last, or is over `wide`.
    pub closing: f64,
    pub wide: f64,
    pub most_rounds: usize,
}

/// How a fit at one scale ended.
pub enum Round<T> {
    /// The alternation is over.
    Done(T),
    /// The fit at `scale` has left residuals of the scale `found`.
    Left { scale: f64, found: f64, next: NextScale },
}

/// Where the next round's scale comes from.
pub enum NextScale {
    Same,
    Found,
    /// From the search for a fixed point, whose bracket only a fit that `is_exact` may narrow.
    Searched {
        is_exact: bool,
    },
}

impl Alternation {
    /// Calls `fit` with one scale after another, from `scale` and never below `floor`, and with how far
    /// from settled it may stop. `None` if no scale was found that reproduces itself.
    pub fn run<T>(
        self,
        mut scale: f64,
        floor: f64,
        mut fit: impl FnMut(f64, f64) -> Result<Round<T>>,
    ) -> Result<Option<T>> {
        let (mut search, mut gap, mut is_rough) = (ScaleSearch::new(), self.first_gap, true);
        for _ in 0..self.most_rounds {
            let slack = if is_rough { self.roughness * gap.min(self.largest_gap) } else { 0.0 };
            let (found, next);
            (scale, found, next) = match fit(scale, slack)? {
                Round::Done(outcome) => return Ok(Some(outcome)),
                Round::Left { scale, found, next } => (scale, found, next),
            };
            let last_gap = std::mem::replace(&mut gap, relative_gap(found, scale));
            is_rough &= gap < self.closing * last_gap || gap > self.wide;
            scale = match next {
                NextScale::Same => scale,
                NextScale::Found => found,
                NextScale::Searched { is_exact } => match search.next(scale, found, is_exact) {
                    Some(next) => next.max(floor),
                    None => break,
                },
            };
        }
        Ok(None)
    }
}

/// By what fraction of `scale` the one that was `found` differs from it.
pub fn relative_gap(found: f64, scale: f64) -> f64 {
    (found / scale - 1.0).abs()
}

/// Finds a scale s at which the fit's residuals have scale s.
///
/// Taking the residuals' scale as the next s can crawl or cycle. This goes the same way, but by
/// secant steps, and once the root is bracketed it cannot lose it.
struct ScaleSearch {
    /// The last scale tried, and its residuals' scale minus it.
    last: Option<(f64, f64)>,
    /// The length of the last step, in units of the plain step to the residuals' scale.
    stride: f64,
    low: f64,
    high: f64,
    /// The bracket's width two steps and one step ago.
    widths: [f64; 2],
}

impl ScaleSearch {
    fn new() -> Self {
        Self { last: None, stride: 1.0, low: 0.0, high: f64::INFINITY, widths: [f64::INFINITY; 2] }
    }

    /// The next scale to try, given that a fit at `scale` left residuals of scale `found`. Only an
    /// `exact` fit may narrow the bracket. `None` if it has closed on a jump instead of a root.
    fn next(&mut self, scale: f64, found: f64, exact: bool) -> Option<f64> {
        let gap = found - scale;
        if exact {
            *(if gap > 0.0 { &mut self.low } else { &mut self.high }) = scale;
        }
        if let Some((last_scale, last_gap)) = self.last.replace((scale, gap)) {
            // Strides grow gradually, so as not to leap over the nearest of several roots.
            let (secant, most) =
                ((scale - last_scale) / (last_gap - gap), 2.0 * self.stride.max(1.0));
            self.stride = if secant > 0.0 { secant.min(most) } else { most };
        }
        let next =
            (scale + self.stride * gap).clamp(found.min(scale / 16.0), found.max(scale * 4.0));
        let width = self.high - self.low;
        let stalled = self.low > 0.0 && width > 0.5 * self.widths[0];
        self.widths = [self.widths[1], width];
        if self.low < next && next < self.high && !stalled {
            return Some(next);
        }
        (width > CLOSED * self.high)
            .then(|| self.low.midpoint(self.high.min(4.0 * scale.max(found))))
    }
}
