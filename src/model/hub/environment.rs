//! The environment variables of the `huggingface_hub` client.

use std::path::PathBuf;

use crate::error::{Result, invalid};

pub fn is_offline() -> bool {
    is_enabled(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
}

/// Without a trailing slash.
pub fn get_endpoint() -> String {
    let endpoint = read_variable(&["HF_ENDPOINT"]);
    endpoint.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').to_owned()
}

pub fn find_token() -> Option<String> {
    if is_enabled(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"]) {
        return None;
    }
    read_variable(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(|| {
        let path = read_path(&["HF_TOKEN_PATH"]).or_else(|| Some(find_home()?.join("token")))?;
        Some(std::fs::read_to_string(path).ok()?.trim().to_owned()).filter(|it| !it.is_empty())
    })
}

pub fn get_cache_directory() -> Result<PathBuf> {
    read_path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"])
        .or_else(|| Some(find_home()?.join("hub")))
        .ok_or_else(|| invalid!("there is no home directory for the model cache; set HF_HOME"))
}

fn find_home() -> Option<PathBuf> {
    read_path(&["HF_HOME"]).or_else(|| {
        let cache =
            read_path(&["XDG_CACHE_HOME"]).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Some(cache?.join("huggingface"))
    })
}

/// The value of the first of `names` that is not blank.
fn read_variable(names: &[&str]) -> Option<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

fn is_enabled(names: &[&str]) -> bool {
    read_variable(names).and_then(|value| crate::text::parse_bool(&value)) == Some(true)
}

/// `huggingface_hub` expands `~`, so files such as `.env` contain it unexpanded.
fn read_path(names: &[&str]) -> Option<PathBuf> {
    let path = PathBuf::from(read_variable(names)?);
    match path.strip_prefix("~") {
        Ok(relative_path) => Some(std::env::home_dir()?.join(relative_path)),
        Err(_) => Some(path),
    }
}
