//! What a fitted model makes of each of a table's columns.

use std::collections::{HashMap, HashSet};

use crate::api::pb::{self, variable};
use crate::expression::Expr;

/// The columns that some models use, by their names.
#[derive(Default)]
pub(super) struct ColumnRoles<'a> {
    /// Those that go into arithmetic or a basis. They may be factors too.
    numeric: HashSet<String>,
    /// Those that are compared with a label.
    tested: HashSet<String>,
    /// The lists of levels of those that are factors as they stand.
    levels: HashMap<&'a str, Vec<&'a [String]>>,
    /// Those that rows are grouped by, in absorbed factors and random terms.
    grouping: HashSet<String>,
}

impl<'a> ColumnRoles<'a> {
    pub fn new(models: &[&'a pb::Model]) -> Self {
        let mut roles = Self::default();
        for model in models {
            if let Some(formula) = &model.formula {
                formula.variables.iter().for_each(|variable| roles.add_variable(variable));
                formula.offsets.iter().for_each(|offset| roles.add_arithmetic(offset));
            }
            for group in &model.groups {
                group.factors.iter().for_each(|factor| roles.add_variable(factor));
                roles.add_arithmetic(&group.slope);
                roles.grouping.extend(group.factors.iter().flat_map(columns_of));
            }
        }
        roles
    }

    fn add_variable(&mut self, variable: &'a pb::Variable) {
        match (&variable.argument, as_factor(variable)) {
            (_, Some((name, levels))) => self.levels.entry(name).or_default().push(levels),
            (Some(variable::Argument::Column(name)), _) => _ = self.numeric.insert(name.clone()),
            (Some(variable::Argument::Expression(text)), _) => self.add_arithmetic(text),
            (None, _) => {}
        }
    }

    /// Text that does not parse is left for `Predict` to refuse.
    fn add_arithmetic(&mut self, text: &str) {
        let Ok(whole) = Expr::parse(text) else { return };
        let mut pending = vec![&whole];
        while let Some(part) = pending.pop() {
            match (part.as_label_test(), part.as_name()) {
                (Some((name, ..)), _) => _ = self.tested.insert(name.to_owned()),
                (_, Some(name)) => _ = self.numeric.insert(name.to_owned()),
                _ => pending.extend(part.parts()),
            }
        }
    }

    pub fn is_used(&self, name: &str) -> bool {
        self.numeric.contains(name) || self.takes_labels(name)
    }

    /// Whether the column is only ever taken for labels.
    pub fn takes_labels(&self, name: &str) -> bool {
        !self.numeric.contains(name)
            && (self.levels.contains_key(name) || self.tested.contains(name))
    }

    pub fn is_grouping(&self, name: &str) -> bool {
        self.grouping.contains(name)
    }

    /// The column's levels in any of the models.
    pub fn levels(&self, name: &str) -> HashSet<&'a str> {
        let lists = self.levels.get(name).into_iter().flatten();
        lists.copied().flatten().map(String::as_str).collect()
    }
}

/// The column and its levels, if `variable` is a column that is a factor as it stands.
pub(super) fn as_factor(variable: &pb::Variable) -> Option<(&str, &[String])> {
    match (&variable.argument, &variable.basis, &variable.intervals) {
        (Some(variable::Argument::Column(name)), Some(variable::Basis::Factor(factor)), None) => {
            Some((name, &factor.levels))
        }
        _ => None,
    }
}

/// The columns that `variable` is made of.
pub(super) fn columns_of(variable: &pb::Variable) -> Vec<String> {
    match &variable.argument {
        Some(variable::Argument::Column(name)) => vec![name.clone()],
        Some(variable::Argument::Expression(text)) => Expr::parse(text)
            .map(|parsed| parsed.columns().into_iter().map(str::to_owned).collect())
            .unwrap_or_default(),
        None => Vec::new(),
    }
}
