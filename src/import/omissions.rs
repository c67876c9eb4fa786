//! What an import left out, and why.

use std::fmt::Display;

use foldhash::HashMap;

use crate::progress::note;

const MAX_LOCATIONS_SHOWN: usize = 3;

#[derive(Default)]
pub struct Omissions {
    all: Vec<Omission>,
    indices: HashMap<String, usize>,
}

#[derive(Default)]
struct Omission {
    reason: String,
    count: usize,
    locations: Vec<String>,
}

impl Omissions {
    /// `reason` gives the reason too, as "turns with no text" does. Equal ones are counted together.
    pub fn add_omission(&mut self, reason: &str, location: impl Display) {
        let index = *self.indices.entry(reason.to_owned()).or_insert_with(|| {
            self.all.push(Omission { reason: reason.to_owned(), ..Omission::default() });
            self.all.len() - 1
        });
        let omission = &mut self.all[index];
        omission.count += 1;
        // One more than is shown tells that there are more.
        if omission.locations.len() <= MAX_LOCATIONS_SHOWN {
            omission.locations.push(location.to_string());
            omission.locations.dedup();
        }
    }

    pub fn append(&mut self, other: Self) {
        for Omission { reason, count, locations } in other.all {
            locations.iter().for_each(|location| self.add_omission(&reason, location));
            self.all[self.indices[&reason]].count += count - locations.len();
        }
    }

    /// Tells the user, and returns how many things were left out.
    pub fn report_counts(&self) -> usize {
        for Omission { reason, count, locations } in &self.all {
            let (first, more) =
                (&locations[0], if locations.len() > MAX_LOCATIONS_SHOWN { " ..." } else { "" });
            // The file is named once: `turns.csv, line 3, line 9`.
            let file = first.rsplit_once(", ").map_or("", |(file, _)| file);
            let rest = locations.iter().take(MAX_LOCATIONS_SHOWN).skip(1).map(|location| {
                match location.strip_prefix(file) {
                    Some(within) if within.starts_with(", ") => within.to_owned(),
                    _ => format!("; {location}"),
                }
            });
            note(format!("Skipped {reason}: {count} ({first}{}{more})", rest.collect::<String>()));
        }
        self.all.iter().map(|omission| omission.count).sum()
    }
}
