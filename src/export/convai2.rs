//! ConvAI2, in ParlAI's text format, which is what P2Bot trains on.

use crate::import::convai2::{Episode, SILENCE};

pub fn format_episodes(episodes: &[Episode]) -> String {
    let mut text = String::new();
    for Episode { your_persona, partner_persona, exchanges } in episodes {
        // The format has no escapes: a tab or a line break would start another field.
        let persona = |owner: &str, sentence: &String| {
            format!(
                "{owner} persona: {}",
                sentence.split_whitespace().collect::<Vec<_>>().join(" ")
            )
        };
        let own_persona_lines = your_persona.iter().map(|sentence| persona("your", sentence));
        let partners = partner_persona.iter().map(|sentence| persona("partner's", sentence));
        let exchanges = exchanges.iter().map(|exchange| {
            let exchange_lines =
                format!("{}\t{}", exchange.text.as_deref().unwrap_or(SILENCE), exchange.reply);
            match &exchange.candidates[..] {
                [] => exchange_lines,
                candidates => format!("{exchange_lines}\t\t{}", candidates.join("|")),
            }
        });
        for (number, line) in (1..).zip(own_persona_lines.chain(partners).chain(exchanges)) {
            text += &format!("{number} {line}\n");
        }
    }
    text
}
