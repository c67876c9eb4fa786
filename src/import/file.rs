//! Reading text files.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Result, bail};

/// A text file, in UTF-8 unless `encoding` or a byte order mark says otherwise.
pub fn read_text(path: &Path, encoding: Option<&str>) -> Result<String> {
    let encoding = match encoding {
        None => UTF_8,
        Some(label) => Encoding::for_label(label.as_bytes())
            .ok_or_else(|| Error::unknown("encoding", label, ["utf-8", "windows-1252"]))?,
    };
    let mut bytes = std::fs::read(path).map_err(Error::file(path))?;
    let (text, encoding, is_malformed) = encoding.decode(&bytes);
    let locate =
        |offset| format!("{}, line {}", path.display(), count_line_breaks(&text[..offset]) + 1);
    if is_malformed {
        bail!(
            "{}: this is not {} text; save it as UTF-8, or name its encoding, such as 'windows-1252'",
            locate(text.find('\u{fffd}').unwrap_or_default()),
            encoding.name()
        );
    }
    if let Some(offset) = memchr::memchr(0, text.as_bytes()) {
        bail!("{}: there is a NUL byte, so this is not UTF-8 text", locate(offset));
    }
    // Text that needed no decoding keeps its bytes, so that a large file is held once.
    let bom_length = match text {
        Cow::Owned(text) => return Ok(text),
        Cow::Borrowed(text) => bytes.len() - text.len(),
    };
    bytes.drain(..bom_length);
    Ok(String::from_utf8(bytes).expect("decoding found it valid"))
}

/// Every line, numbered from 1. A line ends in LF, CRLF or CR.
pub fn enumerate_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

/// Those of [`enumerate_lines`] that are not blank.
pub fn enumerate_nonblank_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    enumerate_lines(text).filter(|(_, line)| !line.trim().is_empty())
}

pub fn count_line_breaks(text: &str) -> usize {
    let count = |end| text.bytes().filter(|&byte| byte == end).count();
    count(b'\n').max(count(b'\r'))
}

/// The files below `directory`, sorted, without hidden ones and those such as Spark's `_SUCCESS`.
/// Links to directories are not followed.
pub fn list_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in directory.read_dir().map_err(Error::file(directory))? {
        let entry = entry.map_err(Error::file(directory))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let is_directory = entry.file_type().map_err(Error::file(&path))?.is_dir();
        // WhatsApp names its export `_chat.txt`.
        if name.starts_with('.') || (name.starts_with('_') && get_extension(&path).is_empty()) {
            continue;
        } else if is_directory {
            paths.extend(list_files(&path)?);
        } else {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// In lower case.
pub fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
