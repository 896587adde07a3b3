//! A fit as its message.

use super::pb;
use super::tensor::{Form, indices};
use crate::fit::{Coefficient, Component, Fit, SubsetSearch, TableSize, TermTest, Warning};

/// A feature's name and its line of the summary, with its part of the formula, as structs.
const NAMED_FEATURE_BYTES: f64 = 768.0;

/// At most about how many bytes the reply for a table of this `size` takes up.
pub(super) fn reply_bytes(
    size: TableSize,
    covariance: bool,
    diagnostics: bool,
    named: bool,
) -> f64 {
    let (rows, side, outputs) = (size.rows as f64, size.features as f64 + 1.0, size.outputs as f64);
    let names = if named { NAMED_FEATURE_BYTES * (side + 1.0) } else { 0.0 };
    let plane = names + 16.0 * side * if covariance { side.min(rows) } else { 1.0 };
    1024.0 + outputs * plane + rows * if diagnostics { 32.0 + 32.0 * outputs } else { 24.0 }
}

pub(super) fn encode(fit: Fit, form: Form) -> pb::FitResponse {
    let classes = fit.model.classes().len();
    let mut reply = pb::FitResponse {
        model: Some(fit.model.into()),
        scale: fit.scale,
        standard_errors: fit.standard_errors,
        objective: fit.objective,
        outliers: indices(fit.outliers),
        outlier_threshold: fit.outlier_threshold,
        warnings: fit.warnings.into_iter().map(Into::into).collect(),
        components: fit.components.into_iter().map(component).collect(),
        clustered_by: fit.clustered_by.unwrap_or_default(),
        exact_fit: fit.exact_fit,
        iterations: fit.iterations,
        converged: fit.converged,
        skipped_rows: indices(fit.skipped_rows),
        r_squared: fit.r_squared,
        summary: fit.summary.into_iter().map(coefficient).collect(),
        tests: fit.tests.into_iter().map(test).collect(),
        quantiles: fit.quantiles.into_iter().map(|own| encode(own, form)).collect(),
        path: fit.path.map(|path| pb::Path {
            coefficients: (!path.intercepts.is_empty()).then(|| {
                let (count, width) = (path.penalties.len(), path.coefficients.ncols());
                let shape: &[usize] =
                    if classes == 0 { &[count, width] } else { &[count, classes, width] };
                form.tensor(shape, path.coefficients.into_raw_vec_and_offset().0)
            }),
            penalties: path.penalties,
            intercepts: path.intercepts,
            validation_loss: path.validation_loss,
            validation_error: path.validation_error,
            chosen: path.chosen as u32,
        }),
        sampling: fit.sampling.map(|sampling| pb::Sampling {
            chains: sampling.chains as u32,
            draws: sampling.draws as u32,
            divergences: indices(sampling.divergences),
            parameters: sampling.parameters.into_iter().map(coefficient).collect(),
        }),
        dispersion: fit.dispersion,
        duality_gap: fit.duality_gap,
        row_count: fit.row_count as u32,
        subset_search: match fit.subset_search {
            None => pb::SubsetSearch::Unspecified,
            Some(SubsetSearch::Exact) => pb::SubsetSearch::Exact,
            Some(SubsetSearch::Local) => pb::SubsetSearch::Local,
        }
        .into(),
        ..pb::FitResponse::default()
    };
    if let Some(diagnostics) = fit.diagnostics {
        reply.covariance =
            diagnostics.covariance.map(|covariance| form.array(covariance.into_dyn()));
        reply.draws = diagnostics.draws.map(|draws| form.array(draws.into_dyn()));
        reply.fitted = Some(form.rows_of(classes, diagnostics.fitted));
        reply.residuals = Some(form.rows_of(classes, diagnostics.residuals));
        reply.robust_weights = Some(form.column(diagnostics.robust_weights));
        reply.outlier_scores = diagnostics.outlier_scores.map(|scores| form.column(scores));
    }
    reply
}

impl From<Warning> for pb::Warning {
    fn from(warning: Warning) -> Self {
        Self {
            reason: warning.reason.name().to_owned(),
            message: warning.message,
            rows: indices(warning.rows),
            setting: warning.setting.unwrap_or_default().to_owned(),
        }
    }
}

fn component(
    Component { term, deviation, degrees_of_freedom, levels }: Component,
) -> pb::Component {
    pb::Component { term, deviation, degrees_of_freedom, levels: levels.map(|count| count as u32) }
}

fn coefficient(line: Coefficient) -> pb::Coefficient {
    pb::Coefficient {
        name: line.name,
        estimate: line.estimate,
        standard_error: line.standard_error,
        lower: line.interval.map(|[lower, _]| lower),
        upper: line.interval.map(|[_, upper]| upper),
        p_value: line.p_value,
        r_hat: line.convergence.map(|own| own.r_hat),
        effective_size: line.convergence.map(|own| own.effective_size),
        tail_effective_size: line.convergence.map(|own| own.tail_effective_size),
    }
}

fn test(test: TermTest) -> pb::TermTest {
    let TermTest { term, statistic, degrees_of_freedom, p_value } = test;
    pb::TermTest { term, statistic, degrees_of_freedom: degrees_of_freedom as u32, p_value }
}
