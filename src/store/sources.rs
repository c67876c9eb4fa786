//! Whether the source of a simulation still has the dialogues that the simulation is scored against.

use foldhash::HashSet;

use super::Store;
use super::corpus::ALL_TURNS;
use super::job::compute_fingerprint;
use crate::error::Result;

impl Store {
    /// A hash of a dialogue's id and of who says what. It leaves out what users annotate later.
    pub fn fingerprint_turns(&self, corpus: &str, dialogue: &str) -> Result<String> {
        let mut content = String::new();
        self.for_each_turn(corpus, dialogue, &ALL_TURNS, |turn| {
            content.extend([turn.get_speaker()?, "\0", turn.get_text()?, "\0"]);
            Ok(())
        })?;
        Ok(compute_fingerprint([dialogue, &content]))
    }

    pub fn save_source_fingerprint(&self, simulation: &str, fingerprint: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO source_fingerprints VALUES (?, ?)";
        self.execute_sql(sql, [simulation, fingerprint]).map(drop)
    }

    /// Empty for a simulation that was imported.
    pub fn load_source_fingerprints(&self, simulation: &str) -> Result<HashSet<String>> {
        let sql = "SELECT fingerprint FROM source_fingerprints WHERE corpus = ?";
        Ok(self.query_column(sql, [simulation])?.into_iter().collect())
    }

    /// For the simulations of format 1, from their sources as they are now.
    pub(super) fn backfill_source_fingerprints(&self) -> Result<()> {
        let sql = "SELECT DISTINCT name, source, source_dialogue FROM corpora JOIN dialogues ON corpus = name
                   WHERE source NOT NULL AND source_dialogue NOT NULL AND instr(recipe, '\"source content\"')";
        let rows: Vec<(String, String, String)> = self.query_rows(sql, [], |row| row.try_into())?;
        rows.iter().try_for_each(|(simulation, source, dialogue)| {
            self.save_source_fingerprint(simulation, &self.fingerprint_turns(source, dialogue)?)
        })
    }
}
