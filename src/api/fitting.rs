//! One fit as a job. It is costed from its request, and again once its table has been looked at.

use std::sync::Arc;

use super::batch::Charge;
use super::call::{Answer, Work};
use super::estimator::Chosen;
use super::fit_reply::{encode, reply_bytes};
use super::tensor::Form;
use super::{method, pb};
use crate::error::Result;
use crate::fit::{
    DEFAULT_LEVEL, Data, Estimator, Expanded, Extent, Formula, Options, TableData, TableSize, fit,
};
use crate::numeric::Context;

/// While a fit runs, its names and its formula's tree are held this many times beside those in its result.
const WORKING_COPIES: f64 = 4.0;
/// Making a byte of a name, or copying one of a tree, takes about this long.
const NANOSECONDS_A_BYTE: f64 = 1.0;

pub(super) enum Input {
    Matrix(Box<Data<'static>>),
    Table(Box<TableData<'static>>),
}

/// A fit's whole request, in domain types.
pub(super) struct Fitting {
    pub input: Input,
    pub chosen: Option<Arc<Chosen>>,
    /// That of the table, or of a curve that is fitted to a matrix.
    pub formula: Option<Arc<Formula>>,
    pub options: Options,
    pub form: Form,
    /// The memory that decoding it has taken beyond the message's own bytes.
    pub decoded: f64,
    /// The memory of a matrix's names.
    pub name_bytes: usize,
}

/// A fit whose size is known.
pub(super) struct Survey<'a> {
    pub charge: Charge,
    fitting: &'a Fitting,
    estimator: Estimator,
    rows: SurveyedRows<'a>,
}

enum SurveyedRows<'a> {
    Matrix(&'a Data<'a>),
    Table(Box<Expanded<'a>>),
}

impl Fitting {
    /// Whether its reply has a summary.
    fn is_named(&self) -> bool {
        let is_bayes = self.chosen.as_deref().is_some_and(Chosen::is_bayes);
        self.formula.is_some() || self.name_bytes > 0 || self.options.level.is_some() || is_bayes
    }

    pub fn least_extent(&self) -> Extent {
        match &self.input {
            Input::Table(data) => data.least_extent(),
            Input::Matrix(data) => Extent {
                size: TableSize::of(data),
                // The model and the summary each have the names.
                text_bytes: 2 * self.name_bytes,
                effect_bytes: 0,
                levels: 0,
            },
        }
    }

    pub fn charge(&self, estimator: &Estimator, extent: Extent) -> Result<Charge> {
        let size = extent.size;
        let cost = match &self.input {
            Input::Matrix(data) => {
                estimator.check_shapes(data).and_then(|()| estimator.cost(size))?
            }
            Input::Table(data) => estimator.cost_of_formula(&data.formula, size)?,
        };
        let (width, (fits, planes)) =
            (estimator.reported_width(size.features), estimator.reported_fits(size));
        let (fits, named) = (fits as f64, self.is_named());
        let (curve, tree) = self.formula.as_ref().map_or((0, 0), |formula| {
            let is_curve = matches!(estimator, Estimator::Curve(_));
            (if is_curve { 4 * formula.text_bytes() } else { 0 }, formula.tree_bytes())
        });
        let (text, tree) = (extent.text_bytes as f64 + curve as f64, tree as f64);
        // A reply is held as a message and as its bytes.
        let texts = (fits + 1.0) * (text + extent.effect_bytes as f64);
        let path = 16.0 * planes as f64 * (width + 4) as f64;
        let draws =
            2.0 * estimator.reported_draw_bytes(width, extent.levels, self.options.diagnostics);
        let reply = |rows, diagnostics| {
            reply_bytes(
                TableSize { rows, features: width, ..size },
                estimator.may_report_covariance(),
                diagnostics,
                named,
            )
        };
        let one_fit = reply(size.rows, self.options.diagnostics);
        let copies = texts + fits * tree + WORKING_COPIES * (text + tree);
        // The rows of one fit's reply take the place of its working memory.
        let replies = reply(0, false) + (fits - 1.0) * one_fit + path + draws;
        Ok(Charge {
            cost: (cost.plus_time(NANOSECONDS_A_BYTE * copies))
                .plus_bytes(self.decoded + replies + copies),
            held: self.decoded + fits * one_fit + path + draws + texts,
        })
    }

    /// Expands its formula and counts its folds and classes, to find what it will really take.
    pub fn survey(&self, context: &Context) -> Result<Survey<'_>> {
        let estimator = Chosen::estimator(self.chosen.as_deref(), self.formula.as_ref())?;
        let (extent, rows) = match &self.input {
            Input::Matrix(data) => {
                let (mut extent, outputs) = (self.least_extent(), estimator.outputs(data));
                (extent.size.outputs, extent.text_bytes) = (outputs, extent.text_bytes * outputs);
                (extent, SurveyedRows::Matrix(data))
            }
            Input::Table(data) => {
                let expanded = Expanded::new(data, &estimator, context)?;
                (expanded.extent(), SurveyedRows::Table(expanded.into()))
            }
        };
        Ok(Survey { charge: self.charge(&estimator, extent)?, fitting: self, estimator, rows })
    }
}

impl Survey<'_> {
    pub fn answer(self, context: &Context) -> Result<Answer<pb::FitResponse>> {
        let Fitting { chosen, options, form, .. } = self.fitting;
        let fit = match self.rows {
            SurveyedRows::Matrix(data) => fit(data, &self.estimator, options, context)?,
            SurveyedRows::Table(expanded) => expanded.fit(&self.estimator, options, context)?,
        };
        let loss = fit.width_scale.and_then(|scale| chosen.as_ref()?.loss_at(scale));
        let work = [Work::Iterations(fit.iterations)];
        let mut reply = pb::FitResponse { loss, ..encode(fit, *form) };
        if self.fitting.is_named() {
            let message = chosen.as_ref().map(|chosen| &chosen.message);
            method::label(&mut reply, message, options.level.unwrap_or(DEFAULT_LEVEL));
        }
        Ok(Answer::new(reply, work))
    }
}
