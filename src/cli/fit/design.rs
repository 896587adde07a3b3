//! From the flags' names to the file's columns, and the formula that the fit is given.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;

use crate::api::pb;
use crate::cli::table::{FileTable, Frame, Reading, column_of_numbers};
use crate::cli::text::quoted;
use crate::expression::{Function, Syntax};
use crate::fit::Formula;

/// With more features than this, a formula that is made for them says `.`.
const MOST_SPELLED: usize = 30;

/// A formula in the file's own spelling of its names, and the columns of its table.
pub struct FileFormula {
    pub formula: String,
    /// The columns that it uses, with their names in it. The response's come first.
    pub used: Vec<(String, usize, Reading)>,
    /// How many of those are the response's.
    pub response_columns: usize,
    /// Columns that it names only to take them out again. They are not read.
    unused: Vec<String>,
}

impl FileFormula {
    /// For `--target` and `--features`. With no features, they are all the columns that are not `taken`.
    pub fn of_columns(
        table: &FileTable,
        target: &str,
        features: &[String],
        taken: &[usize],
    ) -> Result<Self> {
        let response = table.column(target)?;
        let features = match features.is_empty() {
            true => table.other_columns(&[taken, &[response]].concat()),
            false => table.columns(features)?,
        };
        ensure!(
            !features.contains(&response),
            "{} is both the target and a feature",
            quoted(target)
        );
        let columns = [response].into_iter().chain(features).collect_vec();
        let names = distinct_names(table, &columns);
        let mut spelled = names.iter().map(|name| Formula::spelled(name));
        let left = spelled.next().unwrap_or_default();
        let right = match spelled.join(" + ") {
            none if none.is_empty() => "1".to_owned(),
            long if names.len() > MOST_SPELLED || long.len() > Formula::MAX_LENGTH / 2 => {
                ".".to_owned()
            }
            short => short,
        };
        let used =
            names.into_iter().zip(columns).map(|(name, column)| (name, column, Reading::Either));
        Ok(Self {
            formula: format!("{left} ~ {right}"),
            used: used.collect(),
            response_columns: 1,
            unused: Vec::new(),
        })
    }

    /// For `--formula`, which was `typed` and has been `parsed`. Its `.` leaves out the `taken` columns.
    pub fn of_formula(
        table: &FileTable,
        typed: &str,
        parsed: &Formula,
        taken: &[usize],
    ) -> Result<Self> {
        let (formula, mut columns) = respelled(table, typed, parsed, |_| false)?;
        if parsed.has_dot() {
            columns.extend(table.other_columns(&[taken, &columns].concat()));
        }
        let columns = columns.into_iter().sorted().dedup().collect_vec();
        let names = distinct_names(table, &columns);
        let places: HashMap<&str, usize> = names.iter().map(String::as_str).zip(columns).collect();

        let parsed = Formula::parse(&formula)?;
        let used = parsed.columns(&names.iter().map(String::as_str).collect_vec())?;
        let readings = factor_readings(&parsed);
        let reading = |name| readings.get(name).copied().unwrap_or(Reading::Either);
        let named = parsed.names().into_iter().map(|(name, _)| name).unique();
        Ok(Self {
            unused: named
                .filter(|name| places.contains_key(name) && !used.contains(name))
                .map(str::to_owned)
                .collect(),
            response_columns: parsed
                .response()
                .columns()
                .into_iter()
                .filter(|name| places.contains_key(name))
                .count(),
            used: used.iter().map(|&name| (name.to_owned(), places[name], reading(name))).collect(),
            formula,
        })
    }

    /// For a curve's formula, in which the names that have a `start` are parameters.
    pub fn of_curve(
        table: &FileTable,
        typed: &str,
        parsed: &Formula,
        start: &HashMap<String, f64>,
    ) -> Result<Self> {
        let respelled = respelled(table, typed, parsed, |name| start.contains_key(name));
        let (formula, columns) = respelled.map_err(|error| match parsed.is_named_curve() {
            true => error,
            false => anyhow!("{error}. If it is a parameter, give it a value with --start"),
        })?;
        let used = columns
            .into_iter()
            .unique()
            .map(|column| (table.names()[column].clone(), column, Reading::Numbers));
        let is_column = |name: &&str| table.column(name).is_ok();
        let response_columns = parsed.response().columns().into_iter().filter(is_column).count();
        Ok(Self { formula, used: used.collect(), response_columns, unused: Vec::new() })
    }

    /// Lets a response that is one column hold any labels.
    pub fn take_response_as_factor(&mut self) {
        if let [(_, _, reading)] = &mut self.used[..self.response_columns] {
            *reading = Reading::Factor;
        }
    }

    /// Adds `offset(column)` to the formula.
    pub fn add_offset(&mut self, table: &FileTable, column: usize) {
        let name = &table.names()[column];
        let spelled = Formula::spelled(name);
        self.extend_terms(&format!(" + offset({spelled})"));
        if self.used.iter().all(|used| used.1 != column) {
            self.unused.retain(|unused| unused != name);
            self.used.push((name.clone(), column, Reading::Numbers));
            if Formula::parse(&self.formula).is_ok_and(|parsed| parsed.has_dot()) {
                self.extend_terms(&format!(" - {spelled}"));
            }
        }
    }

    /// Puts `text` after the last term, which is before any absorbed factors.
    fn extend_terms(&mut self, text: &str) {
        let bar =
            Formula::parse(&self.formula).ok().and_then(|parsed| match &parsed.right().kind {
                Syntax::Grouped { groups, .. } => {
                    self.formula[..groups.place.bytes.start].rfind('|')
                }
                _ => None,
            });
        let end = bar.map_or(self.formula.len(), |bar| {
            self.formula[..bar].trim_end_matches('|').trim_end().len()
        });
        self.formula.insert_str(end, text);
    }

    /// The table of these `rows`, with its columns in the order that `.` takes them in.
    pub fn table(&self, frame: &Frame, rows: &[usize]) -> pb::Table {
        let used =
            self.used.iter().map(|(name, column, _)| frame.column(*column).message(name, rows));
        let unused = self.unused.iter().map(|name| column_of_numbers(name, vec![0_u8; rows.len()]));
        pb::Table { columns: used.chain(unused).collect() }
    }
}

/// How to read each column that `formula` takes for a factor. Ids keep their spelling, so that 007
/// is not 7. But `factor(x)` goes by value, and so does a column that is used as a number too.
fn factor_readings(formula: &Formula) -> HashMap<&str, Reading> {
    let uses = formula.names().into_iter().map(|(name, _)| name).counts();
    let mut by_value = Vec::new();
    formula.right().visit(&mut |part| {
        if let Syntax::Call(Function::Factor, arguments) = &part.kind {
            by_value.extend(arguments.first().and_then(|argument| argument.value.as_name()));
        }
    });
    let reading = |(name, count)| match uses.get(name) == Some(&count) && !by_value.contains(&name)
    {
        true => (name, Reading::Ids),
        false => (name, Reading::Factor),
    };
    formula.factor_names().into_iter().counts().into_iter().map(reading).collect()
}

/// Whether `formula` has an absorbed factor or a random term.
pub fn has_groups(formula: &Formula) -> bool {
    let mut found = false;
    formula.right().visit(&mut |part| found |= matches!(part.kind, Syntax::Grouped { .. }));
    found
}

/// The `typed` formula in the file's spelling of each name that is no parameter, and those names' columns.
fn respelled(
    table: &FileTable,
    typed: &str,
    parsed: &Formula,
    is_parameter: impl Fn(&str) -> bool,
) -> Result<(String, Vec<usize>)> {
    let (mut formula, mut end, mut columns) = (String::new(), 0, Vec::new());
    for (name, bytes) in parsed.names().into_iter().filter(|(name, _)| !is_parameter(name)) {
        let column = match table.column(name) {
            Err(_) if Formula::is_constant(name) => continue,
            found => found?,
        };
        formula.extend([&typed[end..bytes.start], &Formula::spelled(&table.names()[column])]);
        end = bytes.end;
        columns.push(column);
    }
    Ok((formula + &typed[end..], columns))
}

/// The names of `columns`. One that comes again gets a number, as in R and pandas.
fn distinct_names(table: &FileTable, columns: &[usize]) -> Vec<String> {
    let mut seen = HashMap::new();
    let names = columns.iter().map(|&column| {
        let name = &table.names()[column];
        match *seen.entry(name).and_modify(|count| *count += 1).or_insert(0) {
            0 => name.clone(),
            count => format!("{name}.{count}"),
        }
    });
    names.collect()
}
