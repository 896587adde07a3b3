//! Coordinates in which a bounded parameter moves freely, as in MINUIT (James and Roos 1975).
//!
//! The parameter folds back at a bound, like a square at 0. So a bound that holds it is an ordinary
//! minimum of the loss, and one that does not is a maximum, which the search leaves.

/// A parameter's value as a function of a shift from where it is now. Either bound may be infinite.
#[derive(Clone, Copy)]
pub struct Folded {
    pub value: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Folded {
    /// The roots of its distances from the two bounds.
    fn rooms(self) -> [f64; 2] {
        [(self.value - self.lower).sqrt(), (self.upper - self.value).sqrt()]
    }

    /// The parameter after a `shift`, and its slope by the shift.
    pub fn shifted(self, shift: f64) -> (Self, f64) {
        // As changes of the value, so that a distant bound takes none of its digits.
        let (change, slope) = match self.rooms().map(|room| room.is_finite().then_some(room)) {
            [None, None] => (shift, 1.0),
            [Some(below), None] => (shift * (2.0 * below + shift), 2.0 * (below + shift)),
            [None, Some(above)] => (shift * (2.0 * above - shift), 2.0 * (above - shift)),
            [Some(below), Some(above)] => {
                let (cross, lean) = (2.0 * below * above, (above - below) * (above + below));
                let ((sin, cos), (sin_twice, cos_twice)) =
                    (shift.sin_cos(), (2.0 * shift).sin_cos());
                (sin * (cross * cos + lean * sin), cross * cos_twice + lean * sin_twice)
            }
        };
        (Self { value: (self.value + change).clamp(self.lower, self.upper), ..self }, slope)
    }

    /// The nearer bound, and the size of the shift that reaches it.
    pub fn nearest_bound(self) -> (f64, f64) {
        let [below, above] = self.rooms();
        let (near, far) = (below.min(above), below.max(above));
        let shift = if far.is_finite() { near.atan2(far) } else { near };
        (if below <= above { self.lower } else { self.upper }, shift)
    }

    /// A shift that changes it by about its own size, or by 1 from 0, and passes no bound.
    pub fn natural_shift(self) -> f64 {
        let size = if self.value == 0.0 { 1.0 } else { self.value.abs() };
        (size / self.shifted(0.0).1).min(self.nearest_bound().1)
    }
}
