//! `Fit`: its request to data and an estimator, and a fit to its reply.

use super::pb::{self, fit_request, loss::Kind};
use super::tensor::{Form, optional, required};
use super::{known, loss};
use crate::error::{Error, Result};
use crate::fit::{Data, Estimator, Fit, MEstimator, Norm, Options, fit};
use crate::loss::{Huber, TukeyBiweight};
use crate::numeric::Context;

impl pb::FitRequest {
    /// Roughly how many nanoseconds of one core it will take.
    pub(super) fn work(&self) -> Result<u64> {
        Ok(self.estimator()?.work(&self.data()?))
    }

    /// Computes the reply in this process.
    pub fn answer(&self, context: &Context) -> Result<pb::FitResponse> {
        let options =
            Options { diagnostics: self.diagnostics, max_iterations: self.max_iterations };
        Ok(encode(
            fit(&self.data()?, &self.estimator()?, &options, context)?,
            Form::of(&self.target),
        ))
    }

    fn data(&self) -> Result<Data<'_>> {
        Ok(Data {
            features: optional("features", &self.features)?,
            target: required("target", &self.target)?,
            weight: optional("weight", &self.weight)?,
            precision: optional("precision", &self.precision)?,
            intercept: !self.no_intercept,
            skip_missing: self.skip_missing,
        })
    }

    fn estimator(&self) -> Result<Estimator> {
        let Some(fit_request::Estimator::M(m)) = &self.estimator else {
            return Err(Error::missing("m"));
        };
        let (pb::Scale::Unspecified | pb::Scale::Mad) = known("m.scale", "Scale", m.scale)?;
        let norm = match &m.loss {
            None => Norm::default(),
            loss => loss::with_kind("m.loss", loss, norm)?,
        };
        Ok(Estimator::M(MEstimator { norm }))
    }
}

fn norm(kind: &Kind) -> Result<Norm> {
    Ok(match kind {
        Kind::Huber(p) => Norm::Huber(Huber::new(p.delta.unwrap_or(Norm::HUBER_DELTA))?),
        Kind::TukeyBiweight(p) => {
            Norm::TukeyBiweight(TukeyBiweight::new(p.c.unwrap_or(Norm::TUKEY_C))?)
        }
        Kind::Hampel(p) => Norm::Hampel(loss::hampel(p)?),
        _ => return Err(Error::unsuitable("m takes huber, tukey_biweight or hampel")),
    })
}

fn encode(fit: Fit, form: Form) -> pb::FitResponse {
    let indices = |rows: Vec<usize>| rows.into_iter().map(|row| row as u32).collect();
    let mut reply = pb::FitResponse {
        model: Some(pb::Model {
            intercept: fit.model.intercept,
            coefficients: fit.model.coefficients,
        }),
        scale: fit.scale,
        standard_errors: fit.standard_errors,
        objective: fit.objective,
        outliers: indices(fit.outliers),
        exact_fit: fit.exact_fit,
        iterations: fit.iterations,
        converged: fit.converged,
        skipped_rows: indices(fit.skipped_rows),
        ..pb::FitResponse::default()
    };
    if let Some(diagnostics) = fit.diagnostics {
        reply.fitted = Some(form.column(diagnostics.fitted));
        reply.residuals = Some(form.column(diagnostics.residuals));
        reply.robust_weights = Some(form.column(diagnostics.robust_weights));
    }
    reply
}
