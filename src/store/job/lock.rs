//! The file lock on a result that is being made.

use std::fs::{File, Metadata, TryLockError};
use std::path::{Path, PathBuf};

use super::{Kind, compute_fingerprint};
use crate::error::{Error, Result, bail};
use crate::store::Store;

/// Keeps a job to one process. The system releases it if that process is killed.
pub(super) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub(super) fn try_acquire(store: &Store, kind: Kind, name: &str) -> Result<Option<Self>> {
        let Some(database) = store.get_path() else {
            return Ok(None);
        };
        let path =
            PathBuf::from(format!("{database}-run-{}", compute_fingerprint([kind.table, name])));
        let file = File::create(&path).map_err(Error::file(&path))?;
        match file.try_lock() {
            // The last holder may have removed the file between the opening and the locking.
            Ok(()) if is_same_file(&file, &path) => Ok(Some(Self { path, _file: file })),
            Err(TryLockError::Error(error)) => Err(Error::file(&path)(error)),
            _ => bail!("another process is making the {} '{name}'", kind.noun),
        }
    }
}

fn is_same_file(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    let get_identity = |metadata: Metadata| std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let get_identity = |metadata: Metadata| metadata.created().ok();
    path.metadata().is_ok_and(|linked| {
        file.metadata().is_ok_and(|opened| get_identity(opened) == get_identity(linked))
    })
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file left behind is harmless: the next run locks it again.
        let _ = std::fs::remove_file(&self.path);
    }
}
