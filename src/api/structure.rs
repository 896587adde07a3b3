//! `Complete`, `Barycenter` and `Center`.

use itertools::Itertools;

use super::call::{Answer, Call, Job};
use super::pb;
use super::tensor::{Form, decoded_bytes, indices, optional, required};
use crate::error::Result;
use crate::structure::barycenter::Averaging;
use crate::structure::center::Centering;
use crate::structure::complete::Completion;

fn size(count: Option<u32>) -> Option<usize> {
    count.map(|count| count as usize)
}

impl Call for pb::CompleteRequest {
    type Reply = pb::CompleteResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let Self {
            shape,
            rows,
            columns,
            values,
            query_rows,
            query_columns,
            penalty,
            delta,
            smoothed_rank,
            step,
            max_rank,
            seed,
            outlier_threshold,
        } = self;
        let (form, decoded) = (
            Form::of(&values),
            decoded_bytes([&rows, &columns, &values, &query_rows, &query_columns]),
        );
        let request = Completion {
            shape: shape.iter().map(|&side| side as usize).collect(),
            places: [required("rows", rows)?, required("columns", columns)?],
            values: required("values", values)?,
            queries: [
                optional("query_rows", query_rows)?,
                optional("query_columns", query_columns)?,
            ],
            penalty,
            delta,
            smoothed_rank,
            step,
            max_rank: size(max_rank),
            seed,
            outlier_threshold,
        };
        Ok(Job::new(request.cost()?.plus_bytes(decoded), move |context| {
            let found = request.solve(context)?;
            let [left, right] = found.factors;
            let reply = pb::CompleteResponse {
                offset: found.offset,
                left: Some(form.tensor(&[request.shape[0], found.rank], left)),
                right: Some(form.tensor(&[request.shape[1], found.rank], right)),
                rank: found.rank as u32,
                predictions: found.predictions.map(|values| form.column(values)),
                outliers: indices(found.outliers),
                penalty: found.penalty,
                delta: found.delta,
                width: found.width,
                objective: found.objective,
                outlier_threshold: found.threshold,
                units: found.units.map(|units| form.column(units)),
            };
            Ok(Answer::new(reply, []))
        }))
    }
}

impl Call for pb::BarycenterRequest {
    type Reply = pb::BarycenterResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let Self { series, weight, length, gamma, divergence, band } = self;
        let series = series.into_iter().map(Some).collect_vec();
        let (form, decoded) = (
            Form::of(series.first().unwrap_or(&None)),
            decoded_bytes(series.iter().chain([&weight])),
        );
        let series = series
            .into_iter()
            .enumerate()
            .map(|(place, own)| required(&format!("series[{place}]"), own));
        let request = Averaging {
            series: series.collect::<Result<_>>()?,
            weight: optional("weight", weight)?,
            length: size(length),
            gamma,
            divergence,
            band: size(band),
        };
        Ok(Job::new(request.cost()?.plus_bytes(decoded), move |context| {
            let found = request.solve(context)?;
            let barycenter = Some(form.tensor(&found.shape, found.values));
            Ok(Answer::new(
                pb::BarycenterResponse {
                    barycenter,
                    gamma: found.gamma,
                    objective: found.objective,
                },
                [],
            ))
        }))
    }
}

impl Call for pb::CenterRequest {
    type Reply = pb::CenterResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let Self { data, geometric_median, l1, seed, outlier_threshold } = self;
        let (form, decoded) = (Form::of(&data), decoded_bytes([&data]));
        let request = Centering {
            data: required("data", data)?,
            geometric_median,
            l1,
            seed,
            outlier_threshold,
        };
        Ok(Job::new(request.cost()?.plus_bytes(decoded), move |context| {
            let found = request.solve(context)?;
            let (shape, reach) =
                ([found.center.len(); 2], found.threshold.unwrap_or(f64::INFINITY));
            let edges = found.edges.iter().map(|&(first, second, partial_correlation)| pb::Edge {
                first: first as u32,
                second: second as u32,
                partial_correlation,
            });
            let reply = pb::CenterResponse {
                center: Some(form.column(found.center)),
                covariance: found.covariance.map(|entries| form.tensor(&shape, entries)),
                outliers: indices(found.distances.iter().positions(|&distance| distance > reach)),
                distances: Some(form.column(found.distances)),
                precision: found.precision.map(|entries| form.tensor(&shape, entries)),
                edges: edges.collect(),
                objective: found.objective,
                outlier_threshold: found.threshold,
            };
            Ok(Answer::new(reply, []))
        }))
    }
}
