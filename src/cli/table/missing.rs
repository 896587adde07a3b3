//! Which cells stand for no value.

/// What programs write for no value, in any case.
const USUAL: [&str; 5] = ["na", "n/a", "#n/a", "nan", "null"];

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Missing {
    /// Leave out rows with an empty or NA cell in a chosen column, instead of stopping
    #[arg(long)]
    pub skip_missing: bool,

    /// Another cell that stands for no value, such as ? or -999; may be given again
    #[arg(long = "missing", value_name = "MARKER", allow_hyphen_values = true)]
    markers: Vec<String>,

    /// Take NA, N/A, NaN and null for real labels, and not for missing values
    #[arg(long)]
    keep_na: bool,
}

impl Missing {
    /// Each flag, and whether it was given.
    pub fn flags(&self) -> [(&'static str, bool); 3] {
        [
            ("--skip-missing", self.skip_missing),
            ("--missing", !self.markers.is_empty()),
            ("--keep-na", self.keep_na),
        ]
    }

    pub fn keeping_na(&self) -> Self {
        Self { keep_na: true, ..self.clone() }
    }

    pub fn covers(&self, cell: &str) -> bool {
        // A spreadsheet writes -999 as -999.00 in a column of decimals.
        let is_marker = |marker: &String| {
            marker == cell
                || marker
                    .parse::<f64>()
                    .is_ok_and(|value| cell.replace(',', ".").parse() == Ok(value))
        };
        cell.is_empty() || self.is_usual(cell) || self.markers.iter().any(is_marker)
    }

    /// Whether `cell` is missing only by convention, so that it could be a label too.
    pub fn is_usual(&self, cell: &str) -> bool {
        !self.keep_na && USUAL.iter().any(|word| cell.eq_ignore_ascii_case(word))
    }
}
