//! Splitting a problem into the rows that a fit is trained on and those that judge it.

use itertools::{Itertools, izip};

use super::standardized::{deviations, deviations_from};
use crate::error::Result;
use crate::fit::design::{Problem, SecondMoments};
use crate::fit::solve::iterative::Datafit;
use crate::numeric::Context;

/// With more columns, a lasso that visits only the few in use is quicker than their second moments.
const MOST_CONDENSED: usize = 600;
/// The rows are condensed only if they have this many times the entries of the folds' second moments.
const LEAST_SAVING: usize = 4;
/// A fold's rows are copied so many at a time, which stay in cache.
const COPIED_ROWS: usize = 2_048;

/// A problem, with the folds that are held out of it in turn.
pub struct FoldSplitter<'a> {
    whole: &'a Problem,
    datafit: Datafit<'a>,
    /// What the rows were multiplied by for their precision.
    roots: Option<&'a [f64]>,
    folds: &'a [Vec<usize>],
    /// Each fold's fraction of the weight.
    pub shares: Vec<f64>,
    /// Each fold's, where those stand for its rows. Then the table is read once for all the fits.
    moments: Option<Vec<SecondMoments>>,
    /// Each split is solved on one thread.
    context: Context,
}

/// The rows of one fit.
pub struct FoldSplit<'a> {
    pub training: Problem,
    /// Those of the training rows' columns.
    pub deviations: Vec<f64>,
    held_out: HeldOut<'a>,
}

enum HeldOut<'a> {
    Nothing,
    Rows(Box<Problem>),
    Moments(&'a SecondMoments),
}

impl<'a> FoldSplitter<'a> {
    pub fn new(
        whole: &'a Problem,
        datafit: Datafit<'a>,
        roots: Option<&'a [f64]>,
        folds: &'a [Vec<usize>],
    ) -> Result<Self> {
        let (columns, context) = (whole.design.columns(), whole.context().clone().serial());
        let may_condense = matches!(datafit, Datafit::Pointwise(loss) if loss.name() == "squared_error")
            && roots.is_none()
            && whole.offset.is_none()
            && columns <= MOST_CONDENSED
            && whole.design.entries() >= LEAST_SAVING * folds.len() * (columns + 1).pow(2);
        let shares = folds.iter().map(|fold| whole.weight_of(fold)).collect_vec();
        let of_fold = |(fold, share): (&Vec<usize>, &f64)| {
            let mut sum = SecondMoments::empty(columns);
            for rows in fold.chunks(COPIED_ROWS) {
                let part = SecondMoments::of(&whole.part(rows, &context)?)?;
                sum.add(whole.weight_of(rows) / share, &part);
            }
            Ok(sum)
        };
        let moments = may_condense.then(|| whole.context().map(izip!(folds, &shares), of_fold));
        let moments = moments.transpose()?.filter(|all| all.iter().all(SecondMoments::is_finite));
        Ok(Self { whole, datafit, roots, folds, shares, moments, context })
    }

    /// The split that holds out this `fold`, or none.
    pub fn split(&self, fold: Option<usize>) -> Result<FoldSplit<'_>> {
        self.by_moments(fold)?.map_or_else(|| self.by_rows(fold), Ok)
    }

    fn by_moments(&self, fold: Option<usize>) -> Result<Option<FoldSplit<'_>>> {
        let Some(moments) = &self.moments else { return Ok(None) };
        // Taking one fold from the total would leave the rounding of a wild row in it.
        let others = || izip!(0.., &self.shares, moments).filter(|own| Some(own.0) != fold);
        let share: f64 = others().map(|(_, share, _)| share).sum();
        let mut sum = SecondMoments::empty(self.whole.design.columns());
        others().for_each(|(_, own, moments)| sum.add(own / share, moments));
        Ok(sum.condensed(self.whole, &self.context)?.map(|training| FoldSplit {
            deviations: deviations_from(
                &training.standardization,
                sum.means.clone(),
                sum.squares(),
            ),
            training: Problem { count: self.whole.count * share, ..training },
            held_out: fold.map_or(HeldOut::Nothing, |fold| HeldOut::Moments(&moments[fold])),
        }))
    }

    fn by_rows(&self, fold: Option<usize>) -> Result<FoldSplit<'_>> {
        let held_out = fold.map_or(&[][..], |fold| &self.folds[fold]);
        let places = (0..self.whole.design.rows())
            .filter(|place| held_out.binary_search(place).is_err())
            .collect_vec();
        let training = self.whole.part(&places, &self.context)?;
        let roots = self.roots.map(|roots| places.iter().map(|&place| roots[place]).collect_vec());
        Ok(FoldSplit {
            deviations: deviations(&training, roots.as_deref())?,
            training,
            held_out: match fold {
                Some(_) => HeldOut::Rows(self.whole.part(held_out, &self.context)?.into()),
                None => HeldOut::Nothing,
            },
        })
    }

    /// The mean loss of the rows that `split` holds out, if it does, at these `coefficients`.
    pub fn held_out_loss(
        &self,
        split: &FoldSplit<'_>,
        coefficients: &[f64],
    ) -> Result<Option<f64>> {
        let mean = |rows: &Problem| self.datafit.value(rows, coefficients);
        Ok(Some(match (&split.held_out, self.datafit) {
            (HeldOut::Nothing, _) => return Ok(None),
            (HeldOut::Moments(moments), _) => moments.mean_squared_residual(coefficients),
            // A few rows' own partial likelihood says little (Verweij and van Houwelingen 1993).
            (HeldOut::Rows(rows), Datafit::Cox(_)) => {
                let (whole, training) = (self.whole, &split.training);
                (mean(whole)? * whole.count - mean(training)? * training.count) / rows.count
            }
            (HeldOut::Rows(rows), _) => mean(rows)?,
        }))
    }
}
