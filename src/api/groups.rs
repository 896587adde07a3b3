//! The effects of a model's absorbed factors and random terms, to and from their message.

use std::sync::Arc;

use itertools::Itertools;

use super::formula::{ExpressionReader, damaged};
use super::pb;
use crate::error::Result;
use crate::fit::{Basis, GroupCovariance, GroupEffects, Grouping, GroupingFactor, Variable};

impl From<GroupEffects> for pb::GroupEffects {
    fn from(group: GroupEffects) -> Self {
        let GroupEffects { grouping, deviation, effects, errors, covariances, centers, sets } =
            group;
        let Grouping { term, factors, cells, slope } = Arc::unwrap_or_clone(grouping);
        let factor = |GroupingFactor { argument, levels }| {
            Variable {
                name: argument.label(),
                argument,
                basis: Basis::Levels(levels),
                intervals: None,
            }
            .into()
        };
        let covariance =
            |GroupCovariance { term, values }| pb::GroupCovariance { term: term as u32, values };
        Self {
            term,
            factors: factors.into_iter().map(factor).collect(),
            cells,
            slope: slope.map(|slope| slope.to_string()).unwrap_or_default(),
            deviation,
            effects,
            errors,
            covariances: covariances.into_iter().map(covariance).collect(),
            centers,
            sets,
        }
    }
}

pub(super) fn group_effects(
    message: pb::GroupEffects,
    reader: &mut ExpressionReader,
) -> Result<GroupEffects> {
    let pb::GroupEffects {
        term,
        factors,
        cells,
        slope,
        deviation,
        effects,
        errors,
        covariances,
        centers,
        sets,
    } = message;
    let slope = (!slope.is_empty()).then(|| reader.parse("groups", &slope)).transpose()?;
    let factor = |message| match reader.variable("groups", message)? {
        Variable { argument, basis: Basis::Levels(levels), intervals: None, .. } => {
            Ok(GroupingFactor { argument, levels })
        }
        _ => Err(damaged("groups", "has a factor with no levels")),
    };
    let covariance =
        |pb::GroupCovariance { term, values }| GroupCovariance { term: term as usize, values };
    Ok(GroupEffects {
        grouping: Arc::new(Grouping {
            term,
            factors: factors.into_iter().map(factor).try_collect()?,
            cells,
            slope,
        }),
        deviation,
        effects,
        errors,
        covariances: covariances.into_iter().map(covariance).collect(),
        centers,
        sets,
    })
}
