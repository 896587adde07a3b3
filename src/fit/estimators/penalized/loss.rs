//! The losses that `penalized` takes, and what each asks of the target.

use itertools::{Itertools, izip};

use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::Problem;
use crate::fit::estimators::TargetKind;
use crate::fit::limits::{MAX_CLASSES, require_class_room};
use crate::fit::model::{ClassPlane, Classes, Model, ModelKind};
use crate::fit::solve::iterative::Datafit;
use crate::loss::domain::Domain;
use crate::loss::pointwise::LossVariable;
use crate::loss::{Cox, CrammerSinger, CrossEntropy, Link, PointwiseLoss, WestonWatkins};
use crate::numeric::linear_algebra::dot;

/// A loss that a linear model can be fitted under. Each of these losses converts into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum LinearLoss {
    /// A convex loss, a written one or a sum, with its parameters in the target's units.
    Pointwise(PointwiseLoss),
    /// Softmax regression. The target of a loss of classes holds their indices, from 0.
    CrossEntropy(CrossEntropy),
    /// The hinge loss against the best rival class.
    CrammerSinger(CrammerSinger),
    /// The hinge loss against every rival class.
    WestonWatkins(WestonWatkins),
    /// Proportional hazards, with a time and an event in each row of the target.
    Cox(Cox),
}

impl<L: Into<PointwiseLoss>> From<L> for LinearLoss {
    fn from(loss: L) -> Self {
        Self::Pointwise(loss.into())
    }
}

macro_rules! converts {
    ($($name:ident),*) => {$(
        impl From<$name> for LinearLoss {
            fn from(loss: $name) -> Self {
                Self::$name(loss)
            }
        }
    )*};
}
converts!(CrossEntropy, CrammerSinger, WestonWatkins, Cox);

impl LinearLoss {
    fn name(&self) -> &'static str {
        match self {
            Self::Pointwise(loss) => loss.name(),
            Self::CrossEntropy(_) => "cross_entropy",
            Self::CrammerSinger(_) => "crammer_singer",
            Self::WestonWatkins(_) => "weston_watkins",
            Self::Cox(_) => "cox",
        }
    }

    pub(super) fn as_pointwise(&self) -> Option<&PointwiseLoss> {
        match self {
            Self::Pointwise(loss) => Some(loss),
            _ => None,
        }
    }

    pub(super) fn variable(&self) -> LossVariable {
        let apart = LossVariable::Both { prediction: Domain::Any, target: Domain::Any };
        self.as_pointwise().map_or(apart, PointwiseLoss::variable)
    }

    pub(super) fn target_kind(&self) -> TargetKind {
        match self {
            Self::Pointwise(_) => TargetKind::Numbers,
            Self::Cox(_) => TargetKind::Survival,
            _ => TargetKind::Classes,
        }
    }

    pub(super) fn has_kinks(&self) -> bool {
        match self {
            Self::Pointwise(loss) => loss.kinks().is_some(),
            Self::CrammerSinger(_) | Self::WestonWatkins(_) => true,
            Self::CrossEntropy(_) | Self::Cox(_) => false,
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.within(self.name()).within("loss")
    }

    /// Refuses a loss, or a setting of it, that cannot be fitted.
    pub(super) fn check(&self, is_penalized: bool) -> Result<()> {
        let why = match self {
            Self::CrossEntropy(loss) => {
                return loss.check_for_fit(None).map_err(|error| self.blame(error));
            }
            Self::CrammerSinger(_) | Self::WestonWatkins(_) if !is_penalized => {
                "without a penalty it has no one minimum; set l2 or l1 above 0"
            }
            Self::CrammerSinger(_) | Self::WestonWatkins(_) | Self::Cox(_) => return Ok(()),
            Self::Pointwise(loss) => match loss.variable().prediction() {
                Domain::Any if loss.is_convex() || loss.composition().is_some() => return Ok(()),
                Domain::Probability => {
                    "a linear score is not a probability; leave from_probabilities unset"
                }
                Domain::NonNegative => "a linear score is not a rate; leave from_rates unset",
                _ => "penalized takes convex losses; for a redescending one, use mm or m",
            },
        };
        Err(self.blame(Error::unsuitable(why)))
    }

    /// Refuses an input that it has no use for.
    pub(super) fn check_inputs(&self, data: &Data<'_>) -> Result<()> {
        let why =
            &format!("scales residuals, and {} is not a function of the residual", self.name());
        refuse_if(
            self.as_pointwise().is_none() && data.per_row.precision.is_some(),
            "precision",
            why,
        )?;
        let why = "is set, but one number added to the scores of all classes changes nothing";
        refuse_if(
            self.target_kind() == TargetKind::Classes && data.per_row.offset.is_some(),
            "offset",
            why,
        )?;
        let why = "is required under cox, which has no intercept to fit";
        match self {
            Self::Cox(_) if data.feature_count() == 0 => {
                Err(Error::new(Reason::MissingField, "features", why))
            }
            _ => Ok(()),
        }
    }

    /// Refuses targets that it does not take.
    pub(super) fn datafit(&self, rows: &Rows<'_>) -> Result<Datafit<'_>> {
        Ok(match self {
            Self::Pointwise(loss) => rows.check_targets(loss).map(|()| Datafit::Pointwise(loss))?,
            Self::CrossEntropy(loss) => {
                let classes = count_classes(rows)?;
                loss.check_for_fit(Some(classes))
                    .map_err(|error| self.blame(error).within("penalized"))?;
                Datafit::Softmax(loss, classes)
            }
            Self::CrammerSinger(loss) => Datafit::CrammerSinger(*loss, count_classes(rows)?),
            Self::WestonWatkins(loss) => Datafit::WestonWatkins(*loss, count_classes(rows)?),
            Self::Cox(_) if rows.kept.iter().all(|&row| rows.target.get(row) < 0.0) => {
                let problem = "has no event, so there is nothing to fit. An event is 1, and a censored time 0";
                return Err(Error::new(Reason::NoMinimum, "target", problem));
            }
            Self::Cox(loss) => Datafit::Cox(*loss),
        })
    }
}

fn count_classes(rows: &Rows<'_>) -> Result<usize> {
    let mut is_present = Vec::new();
    for &row in &rows.kept {
        let class = rows.target.integer(row).and_then(|class| usize::try_from(class).ok());
        let Some(class) = class.filter(|&class| class < MAX_CLASSES) else {
            let allowed = format_args!("a class is a whole number from 0, and below {MAX_CLASSES}");
            return Err(rows.target.refuse("target", row, allowed));
        };
        is_present.resize(is_present.len().max(class + 1), false);
        is_present[class] = true;
    }
    let problem = match is_present.iter().position(|is_present| !is_present) {
        Some(class) => format!(
            "has no row of class {class}, whose intercept would fall without bound. Number the classes from 0, with no gaps"
        ),
        None if is_present.len() == 1 => "has one class only; there must be two or more".to_owned(),
        None => {
            require_class_room(is_present.len(), rows.data.row_count(), rows.data.feature_count())?;
            return Ok(is_present.len());
        }
    };
    Err(Error::new(Reason::NoMinimum, "target", problem))
}

/// The model that these working `coefficients` stand for.
pub(super) fn model_of(
    problem: &Problem,
    datafit: Datafit<'_>,
    coefficients: &[f64],
) -> Result<Model> {
    let standardization = &problem.standardization;
    let linear = |working, link| Model { link, ..Model::linear(standardization.original(working)) };
    Ok(match datafit {
        Datafit::Pointwise(loss) => linear(coefficients, loss.link()),
        Datafit::Cox(_) => {
            // The likelihood leaves the intercept free. It is set so that the mean subject's score is 0.
            let mut centred = coefficients.to_vec();
            if standardization.intercept {
                let means = problem.design.transposed_times(&problem.weights)?;
                centred[0] = -dot(&means[1..], &coefficients[1..]) / means[0];
            }
            linear(&centred, Link::Log)
        }
        _ => {
            let classes = datafit.outputs();
            let of_class =
                |class| coefficients.iter().copied().skip(class).step_by(classes).collect_vec();
            let (intercepts, slopes): (Vec<f64>, Vec<_>) =
                (0..classes).map(|class| standardization.original(&of_class(class))).unzip();
            let mean = intercepts.iter().sum::<f64>() / classes as f64;
            let planes = izip!(intercepts, slopes).map(|(own, coefficients)| ClassPlane {
                intercept: own - mean,
                coefficients,
                label: String::new(),
            });
            let is_softmax = matches!(datafit, Datafit::Softmax(..));
            Model::of_kind(ModelKind::Classes(Classes { planes: planes.collect(), is_softmax }))
        }
    })
}
