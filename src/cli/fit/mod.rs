//! `lossd fit`.

mod arguments;
mod brief;
mod design;
mod draws;
mod effects;
mod json;
mod libsvm;
mod path_picture;
mod picture;
mod results;
mod sheets;
mod smooth_picture;
mod summary;
mod table;
mod task;

use std::io::Write;

use anyhow::Result;

use super::models;
use super::sheet::save;
use crate::error::printable_json;
pub(super) use arguments::Arguments;
use results::Results;

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    arguments.check_outputs()?;
    match arguments.formula.is_some() || arguments.target.is_some() {
        true => table::run(arguments, out),
        false => libsvm::run(arguments, out),
    }
}

fn write(arguments: &Arguments, results: &Results, out: &mut dyn Write) -> Result<()> {
    if let Some(path) = &arguments.save {
        let fitted = results
            .fits()
            .filter_map(|(group, reply)| Some((group.label.as_deref(), reply.model.as_ref()?)));
        let json = models::to_json(results.frame.group_name.as_deref(), results.coding(), fitted)?;
        save(path, printable_json(&format!("{json:#}\n")).as_bytes())?;
    }
    if let Some(path) = &arguments.rows {
        save(path, &sheets::rows(results)?)?;
    }
    if let Some(path) = &arguments.effects {
        save(path, &effects::sheet(results)?)?;
    }
    if let Some(path) = &arguments.draws {
        save(path, &draws::sheet(results)?)?;
    }
    if let Some(path) = &arguments.plot {
        save(path, picture::svg(results).as_bytes())?;
    }
    if arguments.json {
        super::json::print(&json::responses(results)?, out)?;
    } else if arguments.summary_json {
        super::json::print(&json::summary(results), out)?;
    } else if arguments.summary_csv {
        out.write_all(&sheets::groups(results)?)?;
    } else {
        summary::text(results, out)?;
    }
    Ok(())
}
