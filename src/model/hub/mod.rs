//! A model's files: in a directory, or in the Hugging Face cache, downloaded on first use.

mod environment;
mod repository;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::error::{Error, Result, bail, invalid};
use crate::progress;
pub use repository::Lookup;
use repository::Repository;

pub struct Files {
    /// The hub id with its revision, or the directory.
    pub name: String,
    /// `None` for a directory.
    repository: Option<Repository>,
}

impl Files {
    /// `name` is a directory, `OWNER/NAME` or `OWNER/NAME@REVISION`.
    pub fn new(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self { name: name.to_owned(), repository: None });
        }
        if let Some((directory, _)) = name.split_once('@').filter(|it| Path::new(it.0).is_dir()) {
            bail!("'{name}': '{directory}' is a directory, and only a hub id takes a revision");
        }
        Ok(Self { name: name.to_owned(), repository: Some(Repository::from_name(name)?) })
    }

    /// The hub commit, once a file has been looked up.
    pub fn get_revision(&self) -> Option<String> {
        self.repository.as_ref()?.get_commit().map(String::from)
    }

    /// `file` is a relative path with `/` as its separator.
    pub fn look_up_file(&self, file: &str) -> Result<Lookup> {
        if let Some(repository) = &self.repository {
            return repository.look_up_file(file);
        }
        let path = Path::new(&self.name).join(file);
        // A dangling link is a file that cannot be read, not an absent one.
        match path.symlink_metadata() {
            Ok(_) => Ok(Lookup::Found(path)),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Lookup::Absent),
            Err(error) => Err(Error::file(&path)(error)),
        }
    }

    /// `None` only if the model is known not to have `file`.
    pub fn find_file(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.look_up_file(file)? {
            Lookup::Found(path) => Ok(Some(path)),
            Lookup::Absent => Ok(None),
            Lookup::Offline(error) => Err(error),
        }
    }

    /// Like [`Self::find_file`], for a file that only overrides settings which other files also have.
    /// Offline, an uncached one is skipped with a note.
    pub fn find_override(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.look_up_file(file)? {
            Lookup::Found(path) => return Ok(Some(path)),
            Lookup::Absent => {}
            Lookup::Offline(_) => progress::note(format!(
                "Offline: {} is loaded without {file}, which is not in the cache and may not exist.",
                self.name
            )),
        }
        Ok(None)
    }

    /// The first of `alternatives` that is cached, or else the first that the model has.
    pub fn require_first_file(&self, alternatives: &[&str]) -> Result<PathBuf> {
        let find_cached = |file: &&str| self.repository.as_ref()?.find_cached_file(file);
        if let Some(path) = alternatives.iter().find_map(find_cached) {
            return Ok(path);
        }
        let path = alternatives.iter().find_map(|file| self.find_file(file).transpose());
        path.unwrap_or_else(|| {
            bail!("the model {} has no {}", self.name, alternatives.join(" or "))
        })
    }

    pub fn read_json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        read_json(&self.require_first_file(&[file])?)
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(Error::file(path))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| invalid!("{}: {error}", path.display()))
}

/// The default value if there is no file.
pub fn read_optional_json<T: DeserializeOwned + Default>(path: Option<PathBuf>) -> Result<T> {
    path.map_or_else(|| Ok(T::default()), |path| read_json(&path))
}
