//! HTTP downloads that retry and resume. A file appears complete and verified, or not at all.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_RANGE, HeaderMap, RANGE, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, bail, invalid};
use crate::{interrupt, progress};

pub const USER_AGENT: &str = concat!("colloq/", env!("CARGO_PKG_VERSION"));
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A mirror may send nothing until it has fetched the file itself.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
/// Consecutive attempts that add nothing to the file.
const MAX_ATTEMPTS: u32 = 6;
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Must be called before any reqwest client is built.
pub fn install_tls() {
    // This fails only when a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn build_client(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client> {
    install_tls();
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    configure(builder).build().map_err(|error| Error::Invalid(format_error_chain(&error)))
}

/// An error with all its causes: reqwest's own message says little more than "error sending".
pub fn format_error_chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The size and checksum of a file, as far as they are known.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub size: Option<u64>,
    pub sha256: Option<&'a str>,
}

pub enum HeadOutcome {
    /// A response whose status is not a transient failure.
    Response(Box<Response>),
    /// The first attempt could not connect, for this reason.
    Unreachable(String),
}

/// Sends a request without a body, and retries transient failures. An unreachable host is not
/// retried, so that a machine with no network can use its cache without delay.
pub fn send_head(label: &str, build_request: impl Fn() -> RequestBuilder) -> Result<HeadOutcome> {
    run_interruptibly(async {
        let mut backoff = Backoff::new(label);
        loop {
            let failure = match build_request().send().await {
                Ok(response) => match Failure::from_status(&response) {
                    Some(failure) => failure,
                    None => return Ok(HeadOutcome::Response(Box::new(response))),
                },
                Err(error) if error.is_connect() && backoff.attempt_count == 0 => {
                    return Ok(HeadOutcome::Unreachable(format_error_chain(&error.without_url())));
                }
                Err(error) => Failure::from_error("", error),
            };
            backoff.wait_for_retry(failure).await?;
        }
    })
}

/// Downloads to `path`, unless that exists. The bytes accumulate in a partial file beside it, which a
/// later attempt or process resumes if `expected` has a checksum to verify the result with.
pub fn download_file(
    label: &str,
    build_request: impl Fn() -> RequestBuilder,
    expected: Expected,
    path: &Path,
) -> Result<()> {
    let partial_path = path.with_added_extension("colloq.incomplete");
    run_interruptibly(async {
        let mut file = lock_partial_file(label, &partial_path).await?;
        if path.exists() {
            // Another process has completed the download. A third may have removed this file.
            let _ = std::fs::remove_file(&partial_path);
            return Ok(());
        }
        let mut transfer = Transfer { label, expected, file: &mut file, path: &partial_path };
        let mut is_resumed = transfer.get_length()? > 0;
        loop {
            transfer.run_with_retries(&build_request).await?;
            match verify_file(label, expected, &partial_path) {
                // The bytes from an earlier process may be the corrupt ones.
                Err(Error::Invalid(_)) if std::mem::take(&mut is_resumed) => {
                    transfer.truncate_file()?
                }
                Err(error @ Error::Invalid(_)) => {
                    std::fs::remove_file(&partial_path).map_err(Error::file(&partial_path))?;
                    return Err(error);
                }
                result => break result?,
            }
        }
        file.sync_all().map_err(Error::file(&partial_path))?;
        std::fs::rename(&partial_path, path).map_err(Error::file(path))
    })
}

/// Fails with [`Error::Invalid`] if the file at `path` differs from `expected`.
pub fn verify_file(label: &str, expected: Expected, path: &Path) -> Result<()> {
    let file = File::open(path).map_err(Error::file(path))?;
    let mut reader = file.take(expected.size.map_or(u64::MAX, |size| size.saturating_add(1)));
    let (mut digest, mut length) = (Sha256::new(), 0);
    let mut buffer = vec![0; 1 << 16];
    while let byte_count @ 1.. = reader.read(&mut buffer).map_err(Error::file(path))? {
        interrupt::check()?;
        digest.update(&buffer[..byte_count]);
        length += byte_count as u64;
    }
    if let Some(sha256) = expected.sha256.filter(|&it| it != hex::encode(digest.finalize())) {
        bail!("{label} is corrupt: its SHA-256 is not {sha256}; nothing was kept");
    }
    if let Some(size) = expected.size.filter(|&size| size != length) {
        bail!("{label} is corrupt: it does not have the {size} bytes announced; nothing was kept");
    }
    Ok(())
}

/// The delay that a `Retry-After` header requests, in seconds or as a date.
pub fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = httpdate::parse_http_date(value).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}

fn run_interruptibly<T>(operation: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| invalid!("cannot start a download: {error}"))?;
    let result = runtime.block_on(async {
        let mut operation = std::pin::pin!(operation);
        loop {
            interrupt::check()?;
            if let Ok(result) = tokio::time::timeout(POLL_INTERVAL, &mut operation).await {
                return result;
            }
        }
    });
    // Dropping the runtime would wait for a pending DNS lookup.
    runtime.shutdown_background();
    result
}

/// Opens `path` for appending, once no other process holds its lock.
async fn lock_partial_file(label: &str, path: &Path) -> Result<File> {
    let directory = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(directory).map_err(Error::file(directory))?;
    let mut has_waited = false;
    loop {
        // Reopened each time, because the holder of the lock renames or removes the file.
        let file = File::options().create(true).append(true).open(path);
        let file = file.map_err(Error::file(path))?;
        // On a file system without locks, verification detects concurrent writes.
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(file);
        }
        if !std::mem::replace(&mut has_waited, true) {
            progress::note(format!("Waiting for another process that is downloading {label}."));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// A transient failure of one attempt.
struct Failure {
    cause: String,
    retry_after: Option<Duration>,
}

impl Failure {
    fn new(cause: String) -> Self {
        Self { cause, retry_after: None }
    }

    fn from_error(prefix: &str, error: reqwest::Error) -> Self {
        Self::new(format!("{prefix}{}", format_error_chain(&error.without_url())))
    }

    fn from_status(response: &Response) -> Option<Self> {
        matches!(response.status().as_u16(), 408 | 429 | 500..).then(|| Self {
            cause: format!("HTTP status {}", response.status()),
            retry_after: parse_retry_after(response.headers()),
        })
    }
}

struct Backoff<'a> {
    label: &'a str,
    attempt_count: u32,
    distinct_causes: Vec<String>,
}

impl<'a> Backoff<'a> {
    fn new(label: &'a str) -> Self {
        Self { label, attempt_count: 0, distinct_causes: Vec::new() }
    }

    /// Waits until the next attempt is due, or fails if none is allowed.
    async fn wait_for_retry(&mut self, Failure { cause, retry_after }: Failure) -> Result<()> {
        let label = self.label;
        let delay = retry_after.unwrap_or(INITIAL_BACKOFF * (1 << self.attempt_count));
        let seconds = delay.as_secs();
        self.attempt_count += 1;
        if delay > MAX_RETRY_AFTER {
            bail!("cannot download {label}: {cause}, with a Retry-After of {seconds} s");
        }
        if !self.distinct_causes.contains(&cause) {
            self.distinct_causes.push(cause.clone());
        }
        if self.attempt_count == MAX_ATTEMPTS {
            let causes = self.distinct_causes.join("; ");
            bail!("cannot download {label} in {MAX_ATTEMPTS} attempts: {causes}");
        }
        if seconds > 1 {
            progress::note(format!("{label}: {cause}. Retrying in {seconds} s."));
        }
        tokio::time::sleep(delay).await;
        Ok(())
    }
}

/// Appends a response body to a partial file.
struct Transfer<'a> {
    label: &'a str,
    expected: Expected<'a>,
    file: &'a mut File,
    path: &'a Path,
}

impl Transfer<'_> {
    fn get_length(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(Error::file(self.path))?.len())
    }

    fn truncate_file(&self) -> Result<()> {
        self.file.set_len(0).map_err(Error::file(self.path))
    }

    async fn run_with_retries(
        &mut self,
        build_request: &impl Fn() -> RequestBuilder,
    ) -> Result<()> {
        let mut backoff = Backoff::new(self.label);
        let mut max_length = self.get_length()?;
        while let Some(failure) = self.run_attempt(build_request()).await? {
            // Only a known size bounds the number of attempts that make progress.
            if self.expected.size.is_some() && self.get_length()? > max_length {
                (max_length, backoff) = (self.get_length()?, Backoff::new(self.label));
            }
            backoff.wait_for_retry(failure).await?;
        }
        Ok(())
    }

    /// Returns `None` when the file is ready for verification.
    async fn run_attempt(&mut self, mut request: RequestBuilder) -> Result<Option<Failure>> {
        let Expected { size, sha256 } = self.expected;
        let offset = if sha256.is_some() { self.get_length()? } else { 0 };
        if offset > 0 {
            if size.is_some_and(|size| offset >= size) {
                return Ok(None);
            }
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Ok(Some(Failure::from_error("", error))),
        };
        if let Some(failure) = Failure::from_status(&response) {
            return Ok(Some(failure));
        }
        let starts_at_offset = (response.headers().get(CONTENT_RANGE)).is_some_and(|range| {
            range.as_bytes().starts_with(format!("bytes {offset}-").as_bytes())
        });
        match response.status() {
            StatusCode::PARTIAL_CONTENT if starts_at_offset => {}
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                self.truncate_file()?;
                return Ok(Some(Failure::new(format!("no valid range from byte {offset}"))));
            }
            StatusCode::OK => self.truncate_file()?,
            status => bail!("cannot download {}: HTTP status {status}", self.label),
        }
        let mut length = self.get_length()?;
        let bar = progress::create_download_bar(self.label, size.unwrap_or_default());
        bar.set_position(length);
        bar.reset_eta();
        while size.is_none_or(|size| length <= size) {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    self.file.write_all(&chunk).map_err(Error::file(self.path))?;
                    length += chunk.len() as u64;
                    bar.set_position(length);
                }
                Ok(None) => break,
                Err(error) => return Ok(Some(Failure::from_error("the body broke off: ", error))),
            }
        }
        Ok(size.filter(|&size| length < size).map(|size| {
            Failure::new(format!(
                "the body is truncated or corrupt: it does not have the {size} bytes announced"
            ))
        }))
    }
}
