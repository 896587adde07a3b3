//! What `Watch` carries from call to call, and what it refuses.

use itertools::{Itertools, izip};
use lossd::Reason;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use prost::Message;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::json;

use super::watch::{day_and_week, ends, eventful, request, weekly};
use super::{answer, assert_refused};
use crate::support::*;

fn hours(range: std::ops::Range<usize>) -> Vec<f64> {
    range.map(|hour| hour as f64).collect()
}

fn going_on(state: &Option<pb::WatchState>, series: &[f64]) -> pb::WatchRequest {
    pb::WatchRequest { state: state.clone(), ..request(series, day_and_week()) }
}

fn timed(times: &[f64], request: pb::WatchRequest) -> pb::WatchRequest {
    pb::WatchRequest { time: column(times), ..request }
}

/// Each point's expected value and ends as bits, and whether it alarmed or was too early.
fn verdicts(reply: &pb::WatchResponse) -> Vec<([u64; 3], [bool; 2])> {
    let [lower, upper] = ends(reply);
    let verdict = |(place, expected, lower, upper): (u32, f64, f64, f64)| {
        let flags = [&reply.alarms, &reply.warmup].map(|places| places.contains(&place));
        ([expected, lower, upper].map(f64::to_bits), flags)
    };
    izip!(0.., values(&reply.expected), lower, upper).map(verdict).collect()
}

#[test]
fn any_split_into_calls_gives_the_same_bits_events_and_state() {
    let series = eventful();
    for (has_times, longest) in [(false, 1), (true, 3), (true, 300)] {
        let call = |state: &Option<pb::WatchState>, range: std::ops::Range<usize>| {
            let request = going_on(state, &series[range.clone()]);
            answer(&if has_times { timed(&hours(range), request) } else { request })
        };
        let (whole, mut rng) = (call(&None, 0..series.len()), seeded(1));
        let (mut last, mut points, mut closed) = (call(&None, 0..0), Vec::new(), Vec::new());
        while points.len() < series.len() {
            let end = series.len().min(points.len() + rng.random_range(0..=longest));
            let reply = call(&last.state, points.len()..end);
            if let Some(open) = last.events.last().filter(|event| event.open) {
                assert_eq!(reply.events[0].start, open.start);
            }
            points.extend(verdicts(&reply));
            closed.extend(reply.events.iter().filter(|event| !event.open).copied());
            last = reply;
        }
        closed.extend(last.events.iter().filter(|event| event.open));
        assert!(whole.events.len() >= 3);
        assert_eq!((points, closed), (verdicts(&whole), whole.events));
        assert_eq!((last.state, last.seasons), (whole.state, whole.seasons));
    }
}

#[test]
fn points_that_are_sent_again_are_skipped() {
    let series = eventful();
    let call = |state, range: std::ops::Range<usize>| {
        answer(&timed(&hours(range.clone()), going_on(state, &series[range])))
    };
    let (whole, first) = (call(&None, 0..1200), call(&None, 0..600));
    let again = call(&first.state, 400..1200);
    assert_eq!(again.skipped, (0..200).collect_vec());
    assert_eq!(values(&again.expected)[..200], series[400..600]);
    assert!(again.alarms[0] >= 200);
    assert_eq!(verdicts(&again)[200..], verdicts(&whole)[600..]);
    assert_eq!(again.state, whole.state);
}

#[test]
fn a_gap_at_the_end_can_be_filled_by_the_next_call() {
    let first = answer(&timed(&[0.0, 1.0], going_on(&None, &[5.0, f64::NAN])));
    assert_eq!(first.state.as_ref().unwrap().last_time, Some(0.0));
    let second = answer(&timed(&[0.0, 1.0], going_on(&first.state, &[5.0, 6.0])));
    assert_eq!((second.skipped, second.state.unwrap().last_time), (vec![0], Some(1.0)));
}

#[test]
fn a_call_is_judged_in_order_of_time_and_the_first_of_a_repeated_time_counts() {
    let series = eventful();
    let sorted = answer(&timed(&hours(0..1200), going_on(&None, &series)));
    let mut order = (0..1200).collect_vec();
    order.shuffle(&mut seeded(2));
    let points = order.iter().map(|&hour| (hour as f64, series[hour])).chain([(600.0, 1e9)]);
    let (times, shuffled): (Vec<_>, Vec<_>) = points.unzip();
    let reply = answer(&timed(&times, going_on(&None, &shuffled)));
    let wanted = verdicts(&sorted);
    assert_eq!(verdicts(&reply)[..1200], order.iter().map(|&hour| wanted[hour]).collect_vec());
    assert_eq!(
        (reply.skipped, reply.events, reply.state),
        (vec![1200], sorted.events, sorted.state)
    );
}

#[test]
fn the_state_stays_under_ten_kilobytes_with_a_week_of_fifteen_second_scrapes() {
    let seasons = json!({"seasons": [{"period": 5760}, {"period": 40_320}]});
    let [young, old] = [20, 5000].map(|count| {
        answer(&request(&normals(&mut seeded(3), count), seasons.clone())).state.unwrap()
    });
    assert!(old.encoded_len() < 10_000 && old.learnt.len() == young.learnt.len());
}

#[test]
fn a_state_of_version_1_opens_and_goes_on() {
    // It has seen `weekly` for 1,000 hours, of which the last 3 were an outage.
    let stored = serde_json::from_str(include_str!("../../data/watch-state-1.json")).unwrap();
    let truth = hours(1000..1200).into_iter().map(weekly).collect_vec();
    let mut series = truth.clone();
    (series[0], series[160]) = (0.0, 0.7 * truth[160]);
    let reply = answer(&going_on(&Some(message(stored)), &series));
    let spans = reply.events.iter().map(|event| (event.start, event.end)).collect_vec();
    assert_eq!(spans, [(997.0, 1000.0), (1160.0, 1160.0)]);
    assert_close(&values(&reply.expected)[10..150], &truth[10..150], 0.05, 0.0, "expected");
}

#[test]
fn a_damaged_or_foreign_state_is_refused() {
    let sound = answer(&going_on(&None, &eventful())).state.unwrap();
    let flipped = (0..sound.learnt.len()).step_by(97).map(|place| {
        let mut learnt = sound.learnt.to_vec();
        learnt[place] ^= 1 << (place % 8);
        pb::WatchState { learnt: learnt.into(), ..sound.clone() }
    });
    let others = [
        pb::WatchState::default(),
        pb::WatchState { version: 2, ..sound.clone() },
        pb::WatchState { last_time: Some(5.0), ..sound.clone() },
        pb::WatchState { last_time: None, ..sound.clone() },
        pb::WatchState { learnt: sound.learnt.slice(8..), ..sound.clone() },
        forged(&sound, Vec::new()),
        forged(&sound, sound.learnt[..sound.learnt.len() - 1].to_vec()),
        forged(&sound, [&sound.learnt[..], &[0]].concat()),
    ];
    for state in flipped.chain(others) {
        assert_refused(&going_on(&Some(state), &[1.0]), Reason::InvalidValue, "state");
    }
}

/// `state` with other contents, and the checksum that goes with them.
fn forged(state: &pb::WatchState, learnt: Vec<u8>) -> pb::WatchState {
    let head = [&state.version.to_le_bytes()[..], &state.last_time().to_le_bytes()].concat();
    let checksum = crc32fast::hash(&[head, learnt.clone()].concat());
    pb::WatchState { learnt: learnt.into(), checksum, ..state.clone() }
}

#[test]
fn a_forged_state_causes_no_panic_and_no_reply_that_is_not_finite() {
    let sound = answer(&going_on(&None, &eventful()[..720])).state.unwrap();
    let hostile =
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324, 0.0, -1.0, 15.0];
    let (mut rng, mut answered) = (seeded(4), 0);
    for round in 0..600 {
        let mut learnt = sound.learnt.to_vec();
        for word in learnt.chunks_mut(8) {
            if rng.random_bool([0.003, 0.03, 0.2][round % 3]) {
                word.copy_from_slice(&hostile.choose(&mut rng).unwrap().to_le_bytes());
            }
        }
        let state = Some(forged(&sound, learnt));
        match (pb::WatchRequest { state, ..request(&hours(0..20), json!({})) })
            .answer(&Context::default())
        {
            Ok(reply) => {
                let events =
                    reply.events.iter().flat_map(|event| [event.start, event.end, event.size]);
                let points = ends(&reply).concat().into_iter().chain(values(&reply.expected));
                assert!(points.chain(events).all(f64::is_finite), "round {round}");
                answered += 1;
            }
            Err(error) => assert_ne!(error.reason(), Reason::Internal),
        }
    }
    assert!(answered > 300, "only {answered} states were opened");
}

#[test]
fn seasons_and_the_use_of_times_must_be_those_of_the_state() {
    let numbered = answer(&going_on(&None, &[1.0; 20])).state;
    let dated = answer(&timed(&[5.0], going_on(&None, &[1.0]))).state;
    let with = |settings| pb::WatchRequest { state: numbered.clone(), ..request(&[1.0], settings) };
    let wanted = answer(&with(day_and_week()));
    assert_eq!(answer(&with(json!({}))), wanted);
    assert_eq!(answer(&with(json!({"seasons": [{"period": 168}, {"period": 24}]}))), wanted);
    assert_refused(&with(json!({"seasons": [{"period": 24}]})), Reason::InvalidParameter, "state");
    assert_refused(&timed(&[30.0], with(json!({}))), Reason::InvalidParameter, "time");
    assert_refused(&going_on(&dated, &[1.0]), Reason::MissingField, "time");
}

#[test]
fn a_bad_request_is_refused_by_its_field() {
    use Reason::{InvalidParameter, InvalidValue, LimitExceeded, MissingField, ShapeMismatch};
    let five = (1..=5).map(|period| json!({"period": period})).collect_vec();
    for (settings, reason, field) in [
        (
            json!({"seasons": [{"period": 24, "harmonics": 2}]}),
            InvalidParameter,
            "seasons[0].harmonics",
        ),
        (json!({"seasons": [{}]}), InvalidParameter, "seasons[0].period"),
        (json!({"seasons": [{"period": 7}, {"period": 7}]}), InvalidParameter, "seasons[1].period"),
        (json!({"seasons": five}), LimitExceeded, "seasons"),
        (json!({"sensitivity": 0}), InvalidParameter, "sensitivity"),
        (json!({"min_change": -1}), InvalidParameter, "min_change"),
        (json!({"time": {"values": [1]}}), ShapeMismatch, "time"),
        (json!({"time": {"values": [1, "NaN"]}}), InvalidValue, "time[1]"),
    ] {
        assert_refused(&request(&[1.0, 2.0], settings), reason, field);
    }
    assert_refused(&request(&[1.0, f64::INFINITY], json!({})), InvalidValue, "series[1]");
    assert_refused(&pb::WatchRequest::default(), MissingField, "series");
    let row = json!({"series": {"shape": [1, 2], "values": [1, 2]}});
    assert_refused(&message::<pb::WatchRequest>(row), ShapeMismatch, "series");
    let series = Some(pb::Tensor::raw(&[], vec![0_u8; 10_000_001]));
    assert_refused(&pb::WatchRequest { series, ..Default::default() }, LimitExceeded, "series");
}

#[test]
fn a_long_call_stops_when_it_is_cancelled() {
    let series = Some(pb::Tensor::raw(&[], vec![0_u8; 1_000_000]));
    let (request, context) =
        (pb::WatchRequest { series, ..message(day_and_week()) }, Context::default());
    let outcome = std::thread::scope(|scope| {
        let call = scope.spawn(|| request.answer(&context));
        std::thread::sleep(std::time::Duration::from_millis(20));
        context.cancel();
        call.join().unwrap()
    });
    assert_eq!(outcome.err().map(|error| error.reason()), Some(Reason::Cancelled));
}

#[test]
fn a_batch_fills_its_items_from_common_and_fails_item_by_item() {
    use pb::watch_result::Outcome;
    let (series, times) = (eventful(), hours(5..1205));
    let shared = json!({"seasons": [{"period": 24}], "direction": "DIRECTION_UP", "min_change": 9, "sensitivity": 2});
    let requests = vec![
        request(&series, json!({})),
        request(&series, json!({"state": {}})),
        request(&series, json!({"direction": "DIRECTION_BOTH"})),
    ];
    let common = Some(timed(&times, message(shared.clone())));
    let results = answer(&pb::WatchBatchRequest { requests, common }).results;
    let [first, second, third] = results.try_into().unwrap();
    let mut alone = timed(&times, request(&series, shared));
    assert_eq!(first.outcome, Some(Outcome::Response(answer(&alone))));
    assert!(
        matches!(second.outcome, Some(Outcome::Error(status)) if status.message.starts_with("state "))
    );
    alone.set_direction(pb::Direction::Both);
    assert_eq!(third.outcome, Some(Outcome::Response(answer(&alone))));
}

#[test]
fn a_point_from_a_wrong_clock_cannot_silence_the_later_ones() {
    let series = &eventful()[..200];
    let sound = answer(&timed(&hours(0..200), going_on(&None, series))).state;
    let replayed = answer(&timed(&hours(0..1), going_on(&sound, &series[..1])));
    assert_eq!(replayed.skipped, [0]);
    let leapt = answer(&timed(&[1e9], going_on(&sound, &[1.0]))).state;
    assert_refused(&timed(&[200.0], going_on(&leapt, &[1.0])), Reason::InvalidValue, "time");
}
