//! One season: its shape, and how far the series has strayed from that.

use bytemuck::{Pod, Zeroable};

use super::band::Band;
use super::envelope::Envelope;
use super::means::{Means, Window, average};
use super::pace::{Stride, WARMUP};
use super::soft_log::SoftLog;
use super::statistic::{Definition, Statistic};

/// A shape has a bin for each step, up to a week of half-hours. Beyond that, steps share bins.
pub const MOST_BINS: usize = 336;
/// A shape is the mean of about this many cycles.
const CYCLES: f64 = 4.0;
/// The level under a shape is the mean of one cycle, or of this many points if that is more.
const LEVEL_WINDOW: f64 = 64.0;
/// The means of the ratio to the shape that are judged.
const JUDGED: [Window; 3] = [Window::Of1, Window::Of4, Window::Of16];
/// A shape that errs by this share of the series' range is spoilt, and is learnt again.
const SPOILT: f64 = 0.5;

#[derive(Clone)]
pub struct LearntCycle {
    pub head: CycleHead,
    /// The usual value in each bin, or NaN if none has come. Empty if the season is not learnt.
    pub shape: Vec<f64>,
}

/// The part of a [`LearntCycle`] whose size is fixed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CycleHead {
    pub period: f64,
    /// When the shape began to be learnt, as a time since the first point.
    start: f64,
    /// The log of the ratio of the series' level to the shape's.
    lift: f64,
    /// The points since `lift` was last moved into the shape.
    lifted: f64,
    /// The bin of the latest point, the mean of what it has yet to learn, and of how many points.
    /// An empty bin learns values, and any other the logs of ratios.
    bin: f64,
    lesson: f64,
    lesson_count: f64,
    /// The mean of the shape, in logs.
    flat: f64,
    /// The mean absolute errors of `flat` and of the shape, both lifted, and of how many points.
    flat_error: f64,
    shape_error: f64,
    count: f64,
    /// Of the log of each point's ratio to the lifted shape.
    ratios: Means,
    envelopes: [Envelope; JUDGED.len()],
}

/// What a season says of the next point.
#[derive(Clone, Copy)]
pub struct CycleOutlook {
    soft_log: SoftLog,
    /// The log of the lifted shape.
    baseline: f64,
    /// The log of the ratio to it that is expected.
    ratio: f64,
    statistics: [Statistic; JUDGED.len()],
}

impl CycleOutlook {
    /// The value whose ratio to the shape has this log.
    fn value(&self, ratio: f64) -> f64 {
        self.soft_log.undo(self.baseline + ratio)
    }

    pub fn expected(&self) -> f64 {
        self.value(self.ratio)
    }

    pub fn band(&self) -> Band {
        let bands = self.statistics.iter().map(Statistic::band);
        bands.fold(Band::ALL, Band::intersection).map(|ratio| self.value(ratio))
    }
}

/// Mean absolute errors.
#[derive(Clone, Copy)]
pub struct CycleErrors {
    /// Of a shape with no season in it.
    pub flat: f64,
    /// Of the shape alone.
    pub shape: f64,
    /// Of the shape times the best mean of the latest ratios.
    pub forecast: f64,
}

impl CycleHead {
    /// Learns from how `value` differs from the shape. Gives the log of the ratio that its bin learns.
    fn compare(&mut self, value: f64, step: &Stride, usual: Band, outlook: &CycleOutlook) -> f64 {
        let error_of = |forecast: f64| (value - forecast).abs().min(usual.width());
        let flat = outlook.soft_log.raise(self.flat, self.lift);
        self.count += 1.0;
        for (error, forecast) in
            [(&mut self.flat_error, flat), (&mut self.shape_error, outlook.value(0.0))]
        {
            average(error, error_of(forecast), self.count.min(step.error_window));
            *error = error.min(usual.width());
        }
        let ratio = outlook.soft_log.of(value) - outlook.baseline;
        let mut is_incident = false;
        for (statistic, envelope) in outlook.statistics.iter().zip(&mut self.envelopes) {
            is_incident |= statistic.teach(envelope, ratio, step);
        }
        let tamed = outlook.statistics[0].tamed(ratio);
        self.ratios.learn(ratio, tamed, step, |ratio| error_of(outlook.value(ratio)));
        self.ratios.cap_errors(usual.width());
        // An incident must not come back as an echo in the next cycle.
        let lesson = if is_incident { 0.0 } else { ratio };
        self.lift += lesson / LEVEL_WINDOW.max(self.period / step.usual);
        self.lifted += 1.0;
        lesson
    }
}

impl LearntCycle {
    pub fn new(period: f64) -> Self {
        let head =
            CycleHead { period, envelopes: [Envelope::new(); JUDGED.len()], ..CycleHead::zeroed() };
        Self { head, shape: Vec::new() }
    }

    /// Makes its bins, once the usual `step` is known. A period of less than two steps gets none.
    pub fn divide(&mut self, step: f64) {
        let steps = (self.head.period / step).round();
        let bins = (steps / (steps / MOST_BINS as f64).ceil()).round() as usize;
        self.shape = vec![f64::NAN; if bins < 2 { 0 } else { bins.min(MOST_BINS) }];
    }

    /// `None` until a whole cycle has been predicted.
    pub fn errors(&self, elapsed: f64) -> Option<CycleErrors> {
        let CycleHead { period, start, flat_error, shape_error, count, ref ratios, .. } = self.head;
        let errors = CycleErrors { flat: flat_error, shape: shape_error, forecast: ratios.error() };
        (elapsed - start >= 2.0 * period && count >= WARMUP as f64).then_some(errors)
    }

    pub fn forecast_error(&self) -> f64 {
        self.head.ratios.error()
    }

    /// The nearest bin, and how many bins past its middle the time is.
    fn locate(&self, elapsed: f64) -> Option<(usize, f64)> {
        let (period, bins) = (self.head.period, self.shape.len());
        let place = elapsed.rem_euclid(period) / period * bins as f64;
        Some(((place.round() as usize).checked_rem(bins)?, place - place.round()))
    }

    /// `None` at a time of the cycle that has had no point yet.
    pub fn outlook(&self, step: &Stride, soft_log: SoftLog) -> Option<CycleOutlook> {
        let (head, bins) = (&self.head, self.shape.len());
        let (bin, past) = self.locate(step.elapsed)?;
        let neighbour = self.shape[(bin + if past > 0.0 { 1 } else { bins - 1 }) % bins];
        // With one step to a bin, a time that is off its middle is only jitter.
        let is_shared = head.period / bins as f64 > 1.5 * step.usual && !neighbour.is_nan();
        let slant = if is_shared { past.abs() * (neighbour - self.shape[bin]) } else { 0.0 };
        let usual = Some(self.shape[bin] + slant).filter(|usual| !usual.is_nan())?;
        let statistics = std::array::from_fn(|place| {
            let definition = Definition::mean(JUDGED[place]);
            Statistic::new(definition, &head.ratios, &head.envelopes, place, step)
        });
        let (baseline, ratio) = (soft_log.of(usual) + head.lift, head.ratios.forecast(step));
        Some(CycleOutlook { soft_log, baseline, ratio, statistics })
    }

    /// `usual` is the usual range of the series, whose width is the most that an error counts for.
    pub fn learn(&mut self, value: f64, step: &Stride, usual: Band, outlook: Option<CycleOutlook>) {
        let Some((bin, _)) = self.locate(step.elapsed) else { return };
        let soft_log = SoftLog::new(usual);
        if bin as f64 != self.head.bin {
            self.leave_bin(step, soft_log);
        }
        let is_due = self.head.count == 0.0 || self.head.lifted >= self.shape.len() as f64;
        if is_due && outlook.is_some() {
            self.settle(soft_log);
        }
        let head = &mut self.head;
        let lesson = outlook.map_or(value, |outlook| head.compare(value, step, usual, &outlook));
        (head.bin, head.lesson_count) = (bin as f64, head.lesson_count + 1.0);
        average(&mut head.lesson, lesson, head.lesson_count);
        if head.count >= step.error_window && head.shape_error > SPOILT * usual.width() {
            *head = CycleHead { start: step.elapsed, ..Self::new(head.period).head };
            self.shape.fill(f64::NAN);
        }
    }

    /// Moves the lift into the shape, which must stay near the level because the knee follows that.
    fn settle(&mut self, soft_log: SoftLog) {
        let (mut mean, mut count) = (0.0, 0.0);
        for usual in self.shape.iter_mut().filter(|usual| !usual.is_nan()) {
            *usual = soft_log.raise(*usual, self.head.lift);
            count += 1.0;
            average(&mut mean, soft_log.of(*usual), count);
        }
        (self.head.flat, self.head.lift, self.head.lifted) = (soft_log.undo(mean), 0.0, 0.0);
    }

    /// A bin learns once its points have all come, so that they are judged by earlier cycles alone.
    fn leave_bin(&mut self, step: &Stride, soft_log: SoftLog) {
        let CycleHead { period, start, lift, bin, lesson, lesson_count, .. } = self.head;
        if let Some(usual) = self.shape.get_mut(bin as usize).filter(|_| lesson_count > 0.0) {
            let cycles = ((step.elapsed - start) / period).ceil().clamp(1.0, CYCLES);
            *usual = match usual.is_nan() {
                true => soft_log.raise(lesson, -lift),
                false => soft_log.raise(*usual, lesson / cycles),
            };
        }
        self.head.lesson_count = 0.0;
    }
}
