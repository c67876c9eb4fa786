//! Atomic file writes that never overwrite an open database.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, bail};
use crate::store::Store;

/// A path that may be written to.
pub struct Destination {
    /// As the user gave it, for messages.
    given: PathBuf,
    /// Absolute, with links followed.
    real: PathBuf,
}

impl Destination {
    pub fn new(store: &Store, path: impl AsRef<Path>) -> Result<Self> {
        let given = path.as_ref().to_owned();
        if given.as_os_str().is_empty() {
            bail!("the name of the file is empty");
        }
        let real = resolve_path(&given).map_err(Error::file(&given))?;
        for database in store.list_open_files()? {
            let database = fs::canonicalize(&database).unwrap_or_else(|_| database.into());
            let mut its_files = ["", "-replies"].into_iter().flat_map(|file| {
                ["", "-wal", "-shm", "-journal"]
                    .map(|log| format!("{}{file}{log}", database.display()))
            });
            if its_files.any(|file| *real.as_os_str() == *file) {
                bail!("{} belongs to an open database; choose another name", given.display());
            }
        }
        Ok(Self { given, real })
    }

    /// In lower case.
    pub fn get_extension(&self) -> String {
        self.given.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// A device or a pipe, which can be written to but not replaced.
    fn is_stream(&self) -> bool {
        self.given.starts_with("/dev/fd")
            || self.given.parent() == Some(Path::new("/dev"))
            || fs::metadata(&self.real).is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Beside the destination, since the system's temporary directory is often memory.
    pub(super) fn get_temporary_directory(&self) -> PathBuf {
        let parent_directory = self.real.parent().filter(|_| !self.is_stream());
        parent_directory.map_or_else(std::env::temp_dir, PathBuf::from)
    }

    /// Opens the file for output that shows as it is written.
    pub fn create_file(&self) -> Result<File> {
        let is_stream = self.is_stream();
        let mut options = File::options();
        options.write(true).create(true).append(is_stream).truncate(!is_stream);
        options.open(&self.given).map_err(Error::file(&self.given))
    }

    /// If `fill` fails, what was at the destination stays as it was.
    pub fn write_file(&self, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        self.write_checked(fill, |_| Ok(()))
    }

    /// As [`Self::write_file`]. `check` gets the path of the new file just before it replaces the old
    /// one, and can refuse. It is not called for a stream.
    pub fn write_checked(
        &self,
        fill: impl FnOnce(&File) -> Result<()>,
        check: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        self.add_path_to_error(|| {
            let old = fs::metadata(&self.real).ok().filter(|_| !self.is_stream());
            if old.is_some() {
                // A rename would replace even a file that is protected from writing.
                File::options().append(true).open(&self.real)?;
            }
            let mut new = build_temporary_file()
                .make_in(self.get_temporary_directory(), |path| File::create_new(path))?;
            if let Some(old) = &old {
                new.as_file().set_permissions(old.permissions())?;
            }
            fill(new.as_file())?;
            if self.is_stream() {
                new.rewind()?;
                return Ok(io::copy(&mut new, &mut self.create_file()?).map(drop)?);
            }
            check(new.path())?;
            if old.is_some() {
                new.as_file().sync_data()?;
            }
            Ok(new.persist(&self.real).map(drop).map_err(|failed| failed.error)?)
        })
    }

    pub fn write_text(&self, text: &str) -> Result<()> {
        self.write_file(|mut file| Ok(file.write_all(text.as_bytes())?))
    }

    /// Makes a directory of the files `names`. It replaces only a directory that holds nothing
    /// else. `check` is as in [`Self::write_checked`].
    pub fn write_directory(
        &self,
        names: &[&str],
        fill: impl FnOnce(&Path) -> Result<()>,
        check: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        self.add_path_to_error(|| {
            let exists = self.real.exists();
            if exists {
                for entry in fs::read_dir(&self.real)? {
                    let name = entry?.file_name();
                    if !names.iter().any(|own_name| name == *own_name) {
                        bail!(
                            "{} holds other files, such as {}; choose a new directory",
                            self.given.display(),
                            name.display()
                        );
                    }
                }
            }
            let scratch = build_temporary_file().tempdir_in(self.get_temporary_directory())?;
            let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
            fs::create_dir(&new)?;
            fill(&new)?;
            check(&new)?;
            if exists {
                fs::rename(&self.real, &old)?;
            }
            Ok(fs::rename(&new, &self.real).inspect_err(|_| drop(fs::rename(&old, &self.real)))?)
        })
    }

    /// Gives a failure to write this file's name.
    fn add_path_to_error(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        work().map_err(|error| match error {
            Error::Output(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                Error::file(&self.given)(cause)
            }
            other => other,
        })
    }
}

fn build_temporary_file() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".colloq-");
    builder
}

/// The file need not exist, but its directory must.
fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|missing| {
        let path = std::path::absolute(path)?;
        let (directory, name) = path.parent().zip(path.file_name()).ok_or(missing)?;
        Ok(fs::canonicalize(directory)?.join(name))
    })
}
