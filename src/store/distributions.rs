//! The rows of distributions.

use super::Store;
use crate::error::Result;
use crate::text::parse_asset_rows;

pub const WORLD: &str = "world_adults";
const WORLD_TABLE: &str = include_str!("../../assets/personas/world_adults.tsv");
const BUILT_IN: [(&str, &str); 2] =
    [(WORLD, WORLD_TABLE), ("us_adults", include_str!("../../assets/personas/us_adults.tsv"))];
const EVEN_LISTS: &str = include_str!("../../assets/personas/even_lists.tsv");

#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub attribute: String,
    pub value: String,
    pub weight: f64,
    /// Such as `country=India; gender=female`; empty for everyone else.
    pub given: String,
}

impl Share {
    pub fn is_country(&self) -> bool {
        self.attribute == "country"
    }
}

/// The values in a cell of a built-in table, with their weights.
fn parse_weights(cells: &str) -> impl Iterator<Item = (&str, &str)> {
    cells.split('|').map(|cell| cell.split_once('=').unwrap_or((cell, "1")))
}

pub fn list_built_in_countries() -> impl Iterator<Item = &'static str> {
    let rows = parse_asset_rows(WORLD_TABLE).filter(|[attribute, _, _]| *attribute == "country");
    rows.flat_map(|[_, _, cells]| parse_weights(cells)).map(|(country, _)| country)
}

impl Store {
    pub(super) fn add_built_in_distributions(&self) -> Result<()> {
        let mut insert = self
            .connection
            .prepare("INSERT INTO distributions VALUES (?, ?, ?, ?, nullif(?, ''))")?;
        for (name, table) in BUILT_IN {
            for [attribute, given, cells] in
                parse_asset_rows(table).chain(parse_asset_rows(EVEN_LISTS))
            {
                for (value, weight) in parse_weights(cells) {
                    insert.execute([name, attribute, value, weight, given])?;
                }
            }
        }
        Ok(())
    }

    pub fn list_distribution_names(&self) -> Result<Vec<String>> {
        self.query_column("SELECT DISTINCT distribution FROM distributions ORDER BY 1", [])
    }

    /// Empty if there is no such distribution.
    pub fn load_shares(&self, distribution: &str) -> Result<Vec<Share>> {
        self.query_rows(
            "SELECT attribute, value, weight, coalesce(given, '') FROM distributions
             WHERE distribution = ? ORDER BY rowid",
            [distribution],
            |row| {
                let (attribute, value, weight, given) = row.try_into()?;
                Ok(Share { attribute, value, weight, given })
            },
        )
    }

    /// In place of any rows that the distribution has.
    pub fn save_shares(&self, distribution: &str, shares: &[Share]) -> Result<()> {
        self.run_in_transaction(|| {
            self.execute_sql("DELETE FROM distributions WHERE distribution = ?", [distribution])?;
            shares.iter().try_for_each(|Share { attribute, value, weight, given }| {
                let sql = "INSERT INTO distributions VALUES (?, ?, ?, ?, nullif(?, ''))";
                self.execute_sql(sql, (distribution, attribute, value, weight, given)).map(drop)
            })
        })
    }

    /// The age and gender of each person in a corpus, once however many dialogues they are in.
    pub fn load_survey(&self, corpus: &str) -> Result<Vec<(Option<u32>, Option<String>)>> {
        self.query_rows(
            "SELECT DISTINCT CAST(age AS INTEGER), gender, speaker FROM participants
             WHERE corpus = ? ORDER BY 2, 1",
            [corpus],
            |row| Ok((row.get(0).ok(), row.get(1)?)),
        )
    }
}
