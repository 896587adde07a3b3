//! Joins alarms into events, so that one incident is one page.

use bytemuck::{Pod, Zeroable};

use super::Side;

/// An event closes after this many points with no alarm: an hour of five-minute points.
const QUIET_POINTS: u64 = 12;

pub struct Event {
    pub start: f64,
    pub end: f64,
    pub side: Side,
    pub size: f64,
    pub is_open: bool,
}

/// The latest run of alarms.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct AlarmRun {
    start: f64,
    end: f64,
    /// The largest of its alarms, as the value less what was expected.
    departure: f64,
    /// How many more points could join it. It is closed at 0.
    points_left: u64,
}

impl AlarmRun {
    pub fn alarm(&mut self, time: f64, departure: f64) {
        if self.points_left == 0 {
            (self.start, self.departure) = (time, departure);
        } else if departure.abs() > self.departure.abs() {
            self.departure = departure;
        }
        (self.end, self.points_left) = (time, QUIET_POINTS);
    }

    pub fn is_sound(&self) -> bool {
        [self.start, self.end, self.departure].iter().all(|number| number.is_finite())
    }

    /// Counts a point that did not alarm. Gives the event that it closes, if any.
    pub fn pass(&mut self) -> Option<Event> {
        let event = self.event()?;
        self.points_left -= 1;
        (self.points_left == 0).then_some(Event { is_open: false, ..event })
    }

    /// The event that is still open, if any.
    pub fn event(&self) -> Option<Event> {
        let Self { start, end, departure, points_left } = *self;
        let side = Side::of(departure);
        (points_left > 0).then_some(Event {
            start,
            end,
            side,
            size: departure.abs(),
            is_open: true,
        })
    }
}
