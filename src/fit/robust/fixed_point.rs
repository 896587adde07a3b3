//! The search for a scale that reproduces itself.

/// A bracket this narrow, relative to its ends, is a few hundred roundings wide and has closed.
const CLOSED: f64 = 1e-13;

/// Finds a scale s at which the fit's residuals have scale s.
///
/// Taking the residuals' scale as the next s can crawl or cycle. This goes the same way, but by
/// secant steps, and once the root is bracketed it cannot lose it.
pub struct ScaleSearch {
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
    pub fn new() -> Self {
        Self { last: None, stride: 1.0, low: 0.0, high: f64::INFINITY, widths: [f64::INFINITY; 2] }
    }

    /// The next scale to try, given that a fit at `scale` left residuals of scale `found`. Only an
    /// `exact` fit may narrow the bracket. `None` if it has closed on a jump instead of a root.
    pub fn next(&mut self, scale: f64, found: f64, exact: bool) -> Option<f64> {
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
