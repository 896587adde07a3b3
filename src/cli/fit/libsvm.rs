//! Fitting a LIBSVM file.

use std::io::Write;

use anyhow::{Result, anyhow, bail, ensure};
use itertools::{Itertools, izip};

use super::arguments::{Arguments, FitDefaults};
use super::results::{FitOrigin, Results};
use super::task::{FitTask, has_penalty};
use crate::api::method;
use crate::api::pb::{self, fit_request::Estimator, loss::Kind};
use crate::cli::backend::Backend;
use crate::cli::libsvm::{LibsvmCoding, LibsvmFile};
use crate::cli::table::Frame;
use crate::cli::text::note;
use crate::error::listed;
use crate::fit::DEFAULT_LEVEL;

const IF_A_TABLE: &str = "The file is read as LIBSVM; for a table, name the column to explain with --target, or give --formula";
/// No fit without a penalty takes this many features, so a wider file is refused before they are named.
const MOST_SUMMARISED: usize = 10_000;
/// From here on a double no longer tells one whole number from the next.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    if let Some(flag) = arguments.table_flag() {
        bail!(
            "{flag} is for tables, and needs --target or --formula; a LIBSVM file has no use for it"
        );
    }
    let mut file = LibsvmFile::read(&arguments.source, IF_A_TABLE)?;
    let (first_index, columns) = numbering(&file, arguments.first_index)?;
    if let Some(row) = file.labels.iter().position(|label| label.is_nan()) {
        bail!("line {} has no label; each row of a fit needs exactly one", file.lines[row]);
    }
    let classes = whole_labels(&file.labels);
    let options =
        arguments.options(None, defaults(arguments, classes.as_deref().ok(), file.lines.len())?)?;
    let task = FitTask::of(&options);
    let classes = classes_of(task, classes, &file)?;
    let options = arguments.with_diagnostics(options, classes.is_some())?;

    let target = match &classes {
        None => file.labels.clone(),
        Some(classes) => {
            let place =
                |&label: &f64| classes.partition_point(|&class| class < label as i64) as f64;
            file.labels.iter().map(place).collect()
        }
    };
    // A summary has a line for every coefficient, which is too much where a penalty allows millions.
    let is_summarised = !has_penalty(&options) && columns <= MOST_SUMMARISED;
    let names = (usize::from(first_index)..).take(if is_summarised { columns } else { 0 });
    let request = pb::FitRequest {
        sparse_features: Some(file.take_matrix(first_index, columns).0),
        target: Some(pb::Tensor::raw(&[target.len()], target)),
        feature_names: names.map(|index| index.to_string()).collect(),
        level: options.level.filter(|_| is_summarised),
        ..options
    };
    let outcome = Backend::new(&arguments.remote, 1)?.fit(&request, file.lines.len());
    let mut reply = outcome.map_err(|refusal| anyhow!(file.explain(&refusal, 0)))?;
    if !is_summarised {
        method::label(&mut reply, request.estimator.as_ref(), DEFAULT_LEVEL);
        reply.level = None;
    }
    let planes = reply.model.iter_mut().flat_map(|model| &mut model.classes);
    izip!(planes, classes.iter().flatten())
        .for_each(|(plane, label)| plane.label = label.to_string());

    let labels =
        classes.filter(|_| task == FitTask::TwoClasses).and_then(|own| own.try_into().ok());
    let frame = Frame::of_labels(file.labels, &file.lines);
    let results = Results {
        origin: FitOrigin::Libsvm { coding: LibsvmCoding { first_index, labels }, columns },
        frame: &frame,
        request: &request,
        level: arguments.level,
        has_trials: false,
        outcomes: vec![(&frame.groups[0], Ok(reply))],
        comparisons: Default::default(),
    };
    super::write(arguments, &results, out)
}

/// The index of the file's first feature, which may be `given`, and how many features there are.
fn numbering(file: &LibsvmFile, given: Option<u8>) -> Result<(u8, usize)> {
    let Some((highest, _)) = file.highest else {
        bail!("no row has an index:value pair. {IF_A_TABLE}");
    };
    let first = given.unwrap_or(file.line_of_zero.is_none().into());
    if let Some(line) = file.line_of_zero.filter(|_| first == 1) {
        bail!("line {line} has the index 0, but --first-index is 1");
    }
    Ok((first, highest + 1 - usize::from(first)))
}

/// The distinct `labels`, rising, or else the first row whose label is not a whole number.
fn whole_labels(labels: &[f64]) -> Result<Vec<i64>, usize> {
    match labels.iter().position(|label| label.fract() != 0.0 || label.abs() >= EXACT_INTEGERS) {
        Some(row) => Err(row),
        None => Ok(labels.iter().map(|&label| label as i64).unique().sorted().collect()),
    }
}

/// LIBLINEAR's defaults, for what the flags leave open: the squared hinge, and a cost of 1 for each of the `rows`.
fn defaults(arguments: &Arguments, classes: Option<&[i64]>, rows: usize) -> Result<FitDefaults> {
    let is_penalized = arguments.family.is_none()
        && matches!(arguments.estimator, None | Some(Estimator::Penalized(_)));
    let loss = match classes {
        _ if arguments.loss.is_some() || !is_penalized => None,
        Some([_] | [_, _]) => Some(Kind::SquaredHinge(Default::default())),
        Some(classes) => bail!(
            "the file has {} different labels. For classes, add --loss crammer_singer or --loss cross_entropy; for a regression, --loss squared_error or --estimator mm",
            classes.len()
        ),
        None => bail!(
            "the labels are not all whole numbers, so they are no classes. For a regression, add --loss squared_error or --estimator mm"
        ),
    };
    let is_open =
        is_penalized && arguments.estimator.is_none() && arguments.cross_validate.is_none();
    if is_open {
        note(
            "the penalty is l2 = 1/rows, which is LIBLINEAR's C = 1; set another with --estimator penalized:l2=…, or pass --cross-validate",
        );
    }
    Ok(FitDefaults { loss, l2: is_open.then(|| 1.0 / rows as f64) })
}

/// The labels that stand for classes in this `task`, given the file's [`whole_labels`].
fn classes_of(
    task: FitTask,
    whole: Result<Vec<i64>, usize>,
    file: &LibsvmFile,
) -> Result<Option<Vec<i64>>> {
    let classes = match (task, whole) {
        (FitTask::Survival, _) => bail!(
            "cox needs a time and an event for each row, which a LIBSVM file lacks; use a table, with --formula \"Surv(time, status) ~ .\""
        ),
        // Some losses of two classes take probabilities, and the others refuse them.
        (FitTask::Regression, _) | (FitTask::TwoClasses, Err(_)) => return Ok(None),
        (FitTask::Classes, Err(row)) => bail!(
            "line {}: the label is {:?}, and a class must be a whole number of up to 15 digits",
            file.lines[row],
            file.labels[row]
        ),
        (_, Ok(classes)) => classes,
    };
    ensure!(classes.len() > 1, "every row has the label {}; a classifier needs two", classes[0]);
    ensure!(
        task == FitTask::Classes || classes.len() == 2,
        "this fit takes two labels, and the file has {} ({}); use --loss crammer_singer, weston_watkins or cross_entropy",
        classes.len(),
        listed(classes.iter().map(i64::to_string))
    );
    Ok(Some(classes))
}
