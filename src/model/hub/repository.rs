//! One revision of a hub repository, in the standard cache layout that other tools share.
//!
//! The hf-hub crate is not used: it always links the Xet client, and it neither verifies the checksum
//! of an HTTP download nor resumes one.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use reqwest::{RequestBuilder, Response, StatusCode, redirect};

use super::environment;
use crate::download::{self, Expected, HeadOutcome};
use crate::error::{Error, Result, bail, invalid};
use crate::progress;

const MAX_REDIRECTS: usize = 5;
/// Downloads of at least this size are announced.
const LARGE_FILE_BYTES: u64 = 50_000_000;

pub enum Lookup {
    Found(PathBuf),
    Absent,
    /// The cache does not record whether the file exists, and there is no connection to the hub.
    Offline(Error),
}

pub struct Repository {
    id: String,
    /// A branch, a tag or a commit.
    revision: String,
    cache_directory: PathBuf,
    /// What `revision` resolved to. All files come from this commit, even if a branch has moved.
    commit: OnceLock<String>,
    /// Set once the endpoint has served a file of `commit`.
    is_commit_served: OnceLock<()>,
    connection_error: OnceLock<String>,
}

impl Repository {
    /// `name` is `OWNER/NAME` or `OWNER/NAME@REVISION`.
    pub fn from_name(name: &str) -> Result<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        if id.split('/').count() > 2 || !is_safe_path(id) {
            bail!(
                "'{name}' is neither a directory nor a hub id such as HuggingFaceTB/SmolLM2-360M-Instruct"
            );
        }
        if !is_safe_path(revision) {
            bail!("'{name}': the revision '{revision}' is not a branch, a tag or a commit");
        }
        let cache_directory =
            environment::get_cache_directory()?.join(format!("models--{}", id.replace('/', "--")));
        let commit = if revision.len() == 40 && revision.bytes().all(|it| it.is_ascii_hexdigit()) {
            Some(revision.to_ascii_lowercase())
        } else {
            let reference = std::fs::read_to_string(cache_directory.join("refs").join(revision));
            reference.ok().map(|it| it.trim().to_owned()).filter(|it| is_safe_component(it))
        };
        Ok(Self {
            id: id.to_owned(),
            revision: revision.to_owned(),
            cache_directory,
            commit: commit.map_or_else(OnceLock::new, OnceLock::from),
            is_commit_served: OnceLock::new(),
            connection_error: OnceLock::new(),
        })
    }

    pub fn get_commit(&self) -> Option<&str> {
        self.commit.get().map(String::as_str)
    }

    pub fn find_cached_file(&self, file: &str) -> Option<PathBuf> {
        self.get_entry_path("snapshots", file).filter(|path| is_safe_path(file) && path.exists())
    }

    fn get_entry_path(&self, section: &str, file: &str) -> Option<PathBuf> {
        Some(self.cache_directory.join(section).join(self.get_commit()?).join(file))
    }

    /// Contacts the hub only if the cache records neither `file` nor its absence.
    pub fn look_up_file(&self, file: &str) -> Result<Lookup> {
        if !is_safe_path(file) {
            bail!("{} refers to the invalid file name '{file}'", self.id);
        }
        if let Some(path) = self.find_cached_file(file) {
            return Ok(Lookup::Found(path));
        }
        if self.get_entry_path(".no_exist", file).is_some_and(|path| path.exists()) {
            return Ok(Lookup::Absent);
        }
        let label = format!("{}/{file}", self.id);
        if environment::is_offline() {
            return Ok(Lookup::Offline(invalid!(
                "{label} is not in the cache, and TRANSFORMERS_OFFLINE or HF_HUB_OFFLINE is set"
            )));
        }
        let response = match self.request_metadata(file)? {
            HeadOutcome::Response(response) => response,
            HeadOutcome::Unreachable(cause) => {
                return Ok(Lookup::Offline(Error::Model(format!(
                    "cannot download {label}: {cause}; with no network, name a directory that holds the model"
                ))));
            }
        };
        match response.status() {
            StatusCode::NOT_FOUND => self.record_absence(file, &response).map(|()| Lookup::Absent),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => bail!(
                "the hub refused {label} ({status}): check the name, or set HF_TOKEN for a gated model"
            ),
            status if status.is_client_error() => {
                bail!("cannot download {label}: HTTP status {status}")
            }
            _ => self.download_file(file, &label, &response).map(Lookup::Found),
        }
    }

    fn build_url(&self, file: &str) -> String {
        let revision = self.get_commit().unwrap_or(&self.revision).replace('/', "%2F");
        format!("{}/{}/resolve/{revision}/{file}", environment::get_endpoint(), self.id)
    }

    fn request_metadata(&self, file: &str) -> Result<HeadOutcome> {
        if let Some(cause) = self.connection_error.get() {
            return Ok(HeadOutcome::Unreachable(cause.clone()));
        }
        // The commit and the hash are in the hub's own response, not in that of the storage server
        // to which it redirects large files.
        let same_origin = redirect::Policy::custom(|attempt| {
            let previous = attempt.previous();
            let follows =
                previous.len() < MAX_REDIRECTS && attempt.url().origin() == previous[0].origin();
            if follows { attempt.follow() } else { attempt.stop() }
        });
        let client = download::build_client(|builder| builder.redirect(same_origin))?;
        let (label, url) = (format!("{}/{file}", self.id), self.build_url(file));
        let outcome = download::send_head(&label, || authorize_request(client.head(&url)))?;
        match &outcome {
            HeadOutcome::Unreachable(cause) => drop(self.connection_error.set(cause.clone())),
            HeadOutcome::Response(response) => {
                if let Some(commit) = read_header(response, "x-repo-commit") {
                    self.record_commit(commit)?;
                }
            }
        }
        Ok(outcome)
    }

    fn record_commit(&self, commit: &str) -> Result<()> {
        let is_new = self.commit.set(commit.to_owned()).is_ok();
        if let Some(expected) = self.get_commit().filter(|&expected| expected != commit) {
            bail!("{}: the hub answered with the commit {commit}, not {expected}", self.id);
        }
        self.is_commit_served.get_or_init(|| ());
        if is_new {
            let path = self.cache_directory.join("refs").join(&self.revision);
            write_atomically(&path, commit).map_err(Error::file(&path))?;
        }
        Ok(())
    }

    /// Fails unless the 404 in `response` concerns `file` rather than the repository or the revision.
    fn record_absence(&self, file: &str, response: &Response) -> Result<()> {
        // A mirror's 404 may have no headers. Every model has a config.json.
        let has_error_code = read_header(response, "x-error-code").is_some();
        if self.is_commit_served.get().is_none() && !has_error_code && file != "config.json" {
            self.request_metadata("config.json")?;
        }
        let marker = self.is_commit_served.get().and(self.get_entry_path(".no_exist", file));
        let Some(marker) = marker else {
            let (id, revision) = (&self.id, self.get_commit().unwrap_or(&self.revision));
            bail!("the model {id} does not exist, or has no revision '{revision}' with {file}");
        };
        // A read-only cache is still usable; the next process repeats the request.
        let _ = write_atomically(&marker, "");
        Ok(())
    }

    fn download_file(&self, file: &str, label: &str, metadata: &Response) -> Result<PathBuf> {
        let hash = read_header(metadata, "x-linked-etag").or_else(|| read_header(metadata, "etag"));
        let path =
            read_header(metadata, "x-repo-commit").and(self.get_entry_path("snapshots", file));
        let (Some(hash), Some(path)) = (hash, path) else {
            bail!("the hub's response for {label} has no commit or no hash");
        };
        // The Content-Length of a redirect is not that of the file.
        let content_length =
            read_header(metadata, "content-length").filter(|_| metadata.status().is_success());
        let size = read_header(metadata, "x-linked-size").or(content_length);
        let size = size.and_then(|size| size.parse().ok());
        // The hash of a small file is a Git object id.
        let expected = Expected { size, sha256: Some(hash).filter(|hash| hash.len() == 64) };
        let blob = self.cache_directory.join("blobs").join(hash);
        if !blob.exists() {
            if let Some(size @ LARGE_FILE_BYTES..) = size {
                let (id, megabytes) = (&self.id, size / 1_000_000);
                progress::note(format!("Downloading {id} ({megabytes} MB). This happens once."));
            }
            let (client, url) = (download::build_client(|builder| builder)?, self.build_url(file));
            download::download_file(
                label,
                || authorize_request(client.get(&url)),
                expected,
                &blob,
            )?;
        }
        link_blob(hash, file, &path).map_err(Error::file(&path))?;
        Ok(path)
    }
}

/// Creates `path`, the snapshot entry of `file`. The hub's tools follow these links to find the
/// blobs that a snapshot uses.
fn link_blob(hash: &str, file: &str, path: &Path) -> std::io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    let target = format!("{}blobs/{hash}", "../".repeat(1 + file.split('/').count()));
    #[cfg(unix)]
    let result = std::os::unix::fs::symlink(target, path);
    #[cfg(not(unix))]
    let result = std::fs::hard_link(directory.join(target), path);
    result.or_else(|error| if path.exists() { Ok(()) } else { Err(error) })
}

fn write_atomically(path: &Path, content: &str) -> std::io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    // With default permissions, because a cache may be shared.
    let file = tempfile::Builder::new().make_in(directory, |path| std::fs::write(path, content))?;
    Ok(file.persist(path)?)
}

fn authorize_request(request: RequestBuilder) -> RequestBuilder {
    match environment::find_token() {
        Some(token) => request.bearer_auth(token),
        None => request,
    }
}

/// The value without an ETag's quotes, if it is safe as a file name.
fn read_header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    let value = response.headers().get(name)?.to_str().ok()?;
    Some(value.trim_start_matches("W/").trim_matches('"')).filter(|it| is_safe_component(it))
}

fn is_safe_path(path: &str) -> bool {
    path.split('/').all(is_safe_component)
}

/// Whether `name` is safe as one component of a path or a URL.
fn is_safe_component(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
}
