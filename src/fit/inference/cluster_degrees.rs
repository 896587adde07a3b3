//! How many clusters each coefficient really rests on.
//!
//! With two treated sites among thirty, the treatment's error is judged from two. With one, the fit
//! passes through that site's own noise. No residual then shows how large such noise is.

use faer::{Mat, MatRef};
use itertools::{Itertools, izip};

use super::Clusters;
use crate::error::Result;
use crate::fit::design::Problem;
use crate::numeric::linear_algebra::{Cholesky, dot, invert_upper};

/// A cluster has a direction to itself if its leverage there is 1 but for rounding.
const WHOLE: f64 = 1.0 - 1e-7;
/// A coefficient rests on lone clusters if this share of its variance lies in such directions.
const HIDDEN_SHARE: f64 = 0.01;

/// The degrees of freedom of each of the caller's coefficients. `None`
/// for one that could not be estimated without some one cluster.
pub fn find(problem: &Problem, gram: &Cholesky, clusters: &Clusters) -> Result<Vec<Option<f64>>> {
    let contrasts = problem.standardization.contrasts();
    let (is_lone, shares) =
        (rest_on_lone_clusters(problem, gram, &contrasts, clusters)?, problem.variance_weights());
    let directions = gram.solve_columns(contrasts.transpose());
    problem.context().map(is_lone.into_iter().enumerate(), |(place, is_lone)| {
        if is_lone {
            return Ok(None);
        }
        let (sways, length) = (
            problem.design.times(directions.col_as_slice(place))?,
            directions.col(place).norm_l2(),
        );
        let variances = clusters
            .sums(izip!(&*shares, &sways).map(|(share, sway)| share * (sway / length).powi(2)));
        let (sum, squares) = (variances.iter().sum::<f64>(), dot(&variances, &variances));
        // The effective number of clusters of Carter, Schnepel and Steigerwald (2017), less one.
        Ok(Some((sum * sum / squares - 1.0).max(1.0)))
    })
}

fn rest_on_lone_clusters(
    problem: &Problem,
    gram: &Cholesky,
    contrasts: &Mat<f64>,
    clusters: &Clusters,
) -> Result<Vec<bool>> {
    let (design, columns) = (&problem.design, problem.design.columns());
    let whitening = invert_upper(gram.lower().transpose());
    let (norms, contrasts) = (design.row_norms_after(whitening.as_ref())?, contrasts * &whitening);
    let mut hidden = vec![0.0; contrasts.nrows()];
    // The leverages add up to the number of columns, so few clusters have a whole one.
    let leverages =
        clusters.sums(izip!(&problem.weights, &norms).map(|(weight, norm)| weight * norm));
    let suspects = leverages.iter().positions(|&own| own >= WHOLE).collect_vec();
    let all = (!suspects.is_empty()).then(|| clusters.members());
    for members in izip!(suspects, all.iter().cycle()).map(|(cluster, all)| all.of(cluster)) {
        problem.context().proceed()?;
        let _memory = problem.context().claim(4 * members.len() * columns)?;
        let entry = |i: usize, j| problem.weights[members[i]].sqrt() * design.get(members[i], j);
        let rows = Mat::from_fn(members.len(), columns, entry) * &whitening;
        let Ok(parts) = rows.thin_svd() else { continue };
        let own =
            parts.S().column_vector().iter().take_while(|value| value.powi(2) >= WHOLE).count();
        let shares = &contrasts * parts.V().subcols(0, own);
        izip!(&mut hidden, squares(shares.as_ref())).for_each(|(sum, share)| *sum += share);
    }
    Ok(izip!(hidden, squares(contrasts.as_ref()))
        .map(|(part, all)| part > HIDDEN_SHARE * all)
        .collect_vec())
}

fn squares(matrix: MatRef<'_, f64>) -> impl Iterator<Item = f64> {
    matrix.row_iter().map(|row| row.squared_norm_l2())
}
