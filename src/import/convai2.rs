//! ConvAI2 and PERSONA-CHAT (Zhang et al. 2018), in ParlAI's text format.

use std::path::Path;

use super::{enumerate_nonblank_lines, read_text};
use crate::error::{Result, bail};

pub const SILENCE: &str = "__SILENCE__";

/// One dialogue, seen from the side that replies.
#[derive(Default)]
pub struct Episode {
    pub your_persona: Vec<String>,
    pub partner_persona: Vec<String>,
    pub exchanges: Vec<Exchange>,
}

pub struct Exchange {
    pub line: usize,
    /// What the partner said; `None` where the side that replies opens the dialogue.
    pub text: Option<String>,
    pub reply: String,
    /// Empty, or the replies to rank. The published files put the true one last.
    pub candidates: Vec<String>,
}

/// Whether `text` starts as a ConvAI2 file does.
pub fn matches_format(text: &str) -> bool {
    let first = enumerate_nonblank_lines(text).next().and_then(|(_, line)| line.strip_prefix("1 "));
    first.is_some_and(|rest| rest.contains("persona:") || rest.contains('\t'))
}

pub fn read_episodes(path: &Path) -> Result<Vec<Episode>> {
    parse_episodes(&path.display().to_string(), &read_text(path, None)?)
}

/// `source` names the text in an error.
pub fn parse_episodes(source: &str, text: &str) -> Result<Vec<Episode>> {
    let mut episodes = Vec::new();
    let mut previous = u64::MAX;
    for (line, content) in enumerate_nonblank_lines(text) {
        let numbered = content.trim_start().split_once(' ');
        let Some((Ok(number), rest)) = numbered.map(|(number, rest)| (number.parse(), rest)) else {
            bail!("{source}, line {line}: a line of ConvAI2 starts with a number and a space");
        };
        if number <= std::mem::replace(&mut previous, number) {
            episodes.push(Episode::default());
        }
        let last = episodes.len() - 1;
        let episode = &mut episodes[last];
        if let Some(sentence) = rest.strip_prefix("your persona:") {
            episode.your_persona.push(sentence.trim().to_owned());
        } else if let Some(sentence) = rest.strip_prefix("partner's persona:") {
            episode.partner_persona.push(sentence.trim().to_owned());
        } else {
            let fields: Vec<_> = rest.split('\t').map(str::trim).collect();
            let [text, reply, ..] = fields[..] else {
                bail!(
                    "{source}, line {line}: expected a persona, or a text and a reply with a tab between them"
                );
            };
            let candidates = fields.get(3).into_iter().flat_map(|list| list.split('|'));
            episode.exchanges.push(Exchange {
                line,
                text: (text != SILENCE).then(|| text.to_owned()),
                reply: reply.to_owned(),
                candidates: candidates.filter(|c| !c.is_empty()).map(String::from).collect(),
            });
        }
    }
    Ok(episodes)
}
