//! Telling whether two paths name one file, so that no output destroys another file of the run.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, bail};

/// The one name of `path`, whatever links lead to it. The file itself may be absent.
pub(super) fn resolved(path: &Path) -> io::Result<PathBuf> {
    if path.exists() {
        return fs::canonicalize(path);
    }
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
    Ok(fs::canonicalize(folder)?.join(name))
}

/// Refuses any of the `outputs` that is one of the `kept` files, or an earlier output. Each path comes
/// with what a message calls it.
pub(super) fn refuse_overwriting(
    kept: &[(&str, &Path)],
    outputs: &[(&str, &Option<PathBuf>)],
) -> Result<()> {
    let kept = kept.iter().filter_map(|&(name, path)| Some((name, resolved(path).ok()?)));
    let mut taken: Vec<_> = kept.collect();
    // A device, such as /dev/null or a terminal, has nothing to lose.
    let is_plain = |path: &PathBuf| path.is_file() || !path.exists();
    for &(flag, path) in outputs {
        let path = path.as_deref().and_then(|path| resolved(path).ok());
        let Some(path) = path.filter(is_plain) else { continue };
        if let Some((name, _)) = taken.iter().find(|(_, other)| *other == path) {
            bail!("{flag} names the same file as {name}, which would be overwritten");
        }
        taken.push((flag, path));
    }
    Ok(())
}
