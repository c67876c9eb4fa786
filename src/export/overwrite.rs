//! Deciding whether an exported corpus may overwrite what is at its path.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::error::{Result, bail};
use crate::store::Store;
use crate::store::job::compute_fingerprint;

const CHUNK_BYTES: u64 = 1 << 20;
/// File systems round modification times down, so a file can seem older than the call that wrote it.
const CLOCK_TOLERANCE_SECONDS: f64 = 0.02;

/// Fails unless nothing is lost by overwriting `path` with content of `new_fingerprint`: it is empty,
/// has the same content, or is an earlier export from this database that nobody has modified.
pub fn check_overwrite(
    store: &Store,
    corpus: &str,
    path: &str,
    new_fingerprint: &str,
) -> Result<()> {
    let files = list_files(Path::new(path))?;
    let metadata = files.iter().map(fs::metadata).collect::<io::Result<Vec<_>>>()?;
    if metadata.iter().all(|file| file.len() == 0) {
        return Ok(());
    }
    let old_fingerprint = fingerprint_content(Path::new(path))?;
    if old_fingerprint == new_fingerprint || store.has_export(&old_fingerprint, corpus)? {
        return Ok(());
    }
    let is_legacy_export = store.list_legacy_export_periods(path)?.iter().any(|period| {
        metadata.iter().all(|file| {
            let modified = file.modified().ok().and_then(|t| t.duration_since(UNIX_EPOCH).ok());
            let period = period.start() - CLOCK_TOLERANCE_SECONDS..=*period.end();
            modified.is_some_and(|time| period.contains(&time.as_secs_f64()))
        })
    });
    if !is_legacy_export {
        bail!(
            "{path} exists, and is not an unmodified export from this database; choose another path, or add replace => true"
        );
    }
    Ok(())
}

/// A hash of a file's bytes, or of those of a directory's files.
pub fn fingerprint_content(path: &Path) -> Result<String> {
    let mut chunk_fingerprints = Vec::new();
    for path in list_files(path)? {
        let (file, mut chunk) = (File::open(path)?, Vec::new());
        while (&file).take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
            chunk_fingerprints.push(compute_fingerprint([&chunk]));
            chunk.clear();
        }
    }
    Ok(compute_fingerprint(chunk_fingerprints))
}

/// The entries of a directory in order, or a regular file itself. None for any other path.
fn list_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(path.is_file().then(|| path.to_owned())));
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}
