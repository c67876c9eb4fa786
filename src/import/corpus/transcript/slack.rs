//! A Slack export: a directory for each channel, with a file of messages for each day.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex::{Captures, Regex};
use serde_json::Map;

use crate::error::Result;
use crate::import::corpus::builder::{CorpusBuilder, TurnInput};
use crate::import::corpus::survey::SurveyAnswers;
use crate::import::table::{self, Options, Row, Rows};
use crate::store::corpus::TurnTimes;
use crate::text::compile_pattern;

/// Every other subtype is an event, such as `channel_join`.
const SPEECH_SUBTYPES: [&str; 6] = [
    "bot_message",
    "me_message",
    "thread_broadcast",
    "reply_broadcast",
    "file_share",
    "file_comment",
];
/// They repeat the text or the user.
const REDUNDANT_COLUMNS: [&str; 5] = ["type", "text", "user", "blocks", "user_profile"];

static DAY_FILE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"^\d{4}-\d\d-\d\d\.json$"));
/// `<@U123>`, `<#C123|general>`, `<!here>` or `<https://example.org|label>`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>"));

/// Names by user id.
type UserNames = HashMap<String, String>;

pub fn matches_format(rows: &Rows) -> bool {
    let kind = rows.find_column(&["type"]);
    rows.find_column(&["ts"]).is_some() && rows.iter().any(|row| row.get(kind) == Some("message"))
}

fn is_day_file(path: &Path) -> bool {
    DAY_FILE.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
}

pub fn is_export(paths: &[PathBuf]) -> bool {
    let first = paths
        .iter()
        .filter(|path| is_day_file(path))
        .flat_map(|path| table::read_table(path, &Options::default()))
        .find(|rows| rows.iter().len() > 0);
    first.is_some_and(|rows| matches_format(&rows))
}

/// `paths` are the files below `root`, which is the whole export or one channel of it.
pub fn read_export(root: &Path, paths: &[PathBuf]) -> Result<CorpusBuilder> {
    let (mut builder, mut names) = (CorpusBuilder::default(), UserNames::default());
    let mut channels = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        if *path == root.join("users.json") {
            let users = table::read_table(path, &Options::default())?;
            let (id, real_name, name) = (
                users.find_column(&["id"]),
                users.find_column(&["real_name"]),
                users.find_column(&["name"]),
            );
            names.extend(users.iter().filter_map(|row| {
                Some((row.get(id)?.to_owned(), row.get(real_name).or(row.get(name))?.to_owned()))
            }));
        } else if is_day_file(path) {
            channels
                .entry(path.parent().and_then(Path::file_name).unwrap_or("channel".as_ref()))
                .or_default()
                .push(path);
        } else {
            builder.omissions.add_omission("files that hold no turns", path.display());
        }
    }
    for (channel, paths) in channels {
        let days = paths
            .into_iter()
            .map(|path| table::read_table(path, &Options::default()))
            .collect::<Result<Vec<_>>>()?;
        add_channel(&mut builder, &channel.to_string_lossy(), &Vec::from_iter(&days), &mut names)?;
    }
    builder.make_times_relative();
    Ok(builder)
}

/// One file of messages.
pub fn read_messages(rows: &Rows, id: &str) -> Result<CorpusBuilder> {
    let mut builder = CorpusBuilder::default();
    add_channel(&mut builder, id, &[rows], &mut UserNames::default())?;
    builder.make_times_relative();
    Ok(builder)
}

/// A channel is a dialogue, and each of its threads is another.
fn add_channel(
    builder: &mut CorpusBuilder,
    channel: &str,
    days: &[&Rows],
    names: &mut UserNames,
) -> Result<()> {
    let mut messages = Vec::new();
    for rows in days.iter().filter(|rows| rows.iter().len() > 0) {
        let (time, others) = (
            rows.require_column(&["ts"])?,
            rows.list_other_columns(&REDUNDANT_COLUMNS.map(|name| rows.find_column(&[name]))),
        );
        let [user, bot, username, profile, subtype, text, thread] =
            ["user", "bot_id", "username", "user_profile", "subtype", "text", "thread_ts"]
                .map(|name| rows.find_column(&[name]));
        for row in rows.iter() {
            if row.get(subtype).is_some_and(|subtype| !SPEECH_SUBTYPES.contains(&subtype)) {
                builder.omissions.add_omission("events such as channel_join", row);
                continue;
            }
            let speaker = row
                .get(user)
                .or(row.get(bot))
                .or(row.get(username))
                .ok_or_else(|| row.create_error("the message has no 'user' or 'bot_id'"))?;
            if !names.contains_key(speaker)
                && let Some(name) = profile
                    .and_then(|column| row.get_nested_json(column))
                    .as_ref()
                    .and_then(|profile| profile["real_name"].as_str())
            {
                names.insert(speaker.to_owned(), name.to_owned());
            }
            let (seconds, text) = (
                row.get_number(time)?.ok_or_else(|| row.create_error("'ts' is empty"))?,
                row.get(text).unwrap_or_default(),
            );
            messages.push(Message {
                row,
                seconds,
                speaker,
                text,
                thread: row.get(thread),
                meta: row.build_meta(&others),
            });
        }
    }
    messages.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let mut described = HashSet::default();
    for Message { row, seconds, speaker, text, thread, meta } in messages {
        let id = thread.map_or_else(|| channel.to_owned(), |thread| format!("{channel}/{thread}"));
        let times = TurnTimes { start_seconds: Some(seconds), end_seconds: None };
        let index = builder.add_turn(
            &id,
            TurnInput { speaker, role: None, text: &remove_markup(text, names), meta, times },
            row,
        );
        if let Some(name) = names.get(speaker).filter(|_| described.insert((index, speaker))) {
            let others = Map::from_iter([("name".to_owned(), name.as_str().into())]);
            builder.describe_participant(
                &id,
                speaker,
                SurveyAnswers { others, ..SurveyAnswers::default() },
                row,
            );
        }
    }
    Ok(())
}

struct Message<'a> {
    row: Row<'a>,
    seconds: f64,
    speaker: &'a str,
    text: &'a str,
    thread: Option<&'a str>,
    meta: Map<String, serde_json::Value>,
}

fn remove_markup(text: &str, names: &UserNames) -> String {
    let text = REFERENCE.replace_all(text, |reference: &Captures| {
        let (target, label) = (
            &reference[2],
            reference.get(3).map(|label| label.as_str()).filter(|label| !label.is_empty()),
        );
        match (&reference[1], label) {
            ("@", _) => {
                format!("@{}", names.get(target).map(String::as_str).or(label).unwrap_or(target))
            }
            ("#", _) => format!("#{}", label.unwrap_or(target)),
            ("!", None) => format!("@{target}"),
            _ => label.unwrap_or(target).to_owned(),
        }
    });
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
