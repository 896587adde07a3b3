//! The files that release 0.2 saved predict what that release predicted from them.

use itertools::{Itertools, izip};

use super::lossd;
use crate::support::assert_close;

fn rows(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().map(|line| line.split(',').collect()).collect()
}

#[test]
fn each_kind_of_saved_model_gives_the_same_predictions_and_intervals() {
    // Each with how many of its table's columns are inputs.
    for (name, inputs) in
        [("formula", 3), ("by-group", 3), ("curve", 2), ("quantiles", 4), ("counts", 4)]
    {
        let path = format!("tests/data/format-2/{name}");
        let stored = std::fs::read_to_string(format!("{path}.csv")).unwrap();
        let wanted = rows(&stored);
        let table = wanted.iter().map(|row| row[..inputs].join(",")).join("\n");
        let ran = lossd(&format!("predict {path}.json -"), table);
        let found = rows(&ran.out);
        assert_eq!((found.first(), found.len()), (wanted.first(), wanted.len()), "{}", ran.errors);
        for (found, wanted) in izip!(&found[1..], &wanted[1..]) {
            let [found, wanted] = [found, wanted]
                .map(|row| row[inputs..].iter().map(|cell| cell.parse().unwrap()).collect_vec());
            assert_close(&found, &wanted, 1e-12, 0.0, name);
        }
    }
}
