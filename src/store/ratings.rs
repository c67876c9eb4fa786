//! What people rated. The triggers that keep it are in `schema/002_ratings.sql`.

use super::Store;
use super::connection::Erasure;
use super::evaluation::Preference;
use crate::error::Result;

/// The `judge` of a preference that a person gave.
pub const PEOPLE: &str = "people";

/// What a row of a rating sheet shows.
pub struct RatingItem {
    pub corpus: String,
    pub against: String,
    pub dialogue: String,
    /// Whether `corpus` is conversation A.
    pub is_first: bool,
}

impl Store {
    /// Returns the id of the item: `id`, or a longer one if `id` is taken by other dialogues. That
    /// happens when a dialogue has changed in a way that the sheet does not show.
    pub fn save_rating_item(&self, mut id: String, item: &RatingItem) -> Result<String> {
        let RatingItem { corpus, against, dialogue, is_first } = item;
        let is_other = |found: RatingItem| (&found.corpus, &found.against) != (corpus, against);
        while self.find_rating_item(&id)?.is_some_and(is_other) {
            id.push('x');
        }
        let sql = "INSERT OR IGNORE INTO rating_items (item, corpus, against, dialogue, is_first) VALUES (?, ?, ?, ?, ?)";
        self.execute_sql(sql, (&id, corpus, against, dialogue, is_first))?;
        Ok(id)
    }

    pub fn find_rating_item(&self, id: &str) -> Result<Option<RatingItem>> {
        let sql = "SELECT corpus, against, dialogue, is_first FROM rating_items WHERE item = ?";
        let mut found = self.query_rows(sql, [id], |row| {
            let (corpus, against, dialogue, is_first) = row.try_into()?;
            Ok(RatingItem { corpus, against, dialogue, is_first })
        })?;
        Ok(found.pop())
    }

    /// Whether saving `preference` would overwrite another outcome.
    pub fn has_conflicting_preference(&self, preference: &Preference) -> Result<bool> {
        let Preference { corpus, against, dialogue, rubric, judge, rater, outcome } = preference;
        let sql = "SELECT outcome IS NOT ? FROM preferences
                   WHERE (corpus, against, dialogue, rubric, judge, rater) = (?, ?, ?, ?, ?, ?)";
        Ok(self.query_column::<bool>(
            sql,
            (outcome, corpus, against, dialogue, rubric, judge, rater),
        )? == [true])
    }

    /// Moves ratings back to `corpus` where it has the text that they were given on again.
    pub fn reattach_ratings(&self, corpus: &str) -> Result<()> {
        let sql = "UPDATE rated_dialogues SET corpus = origin WHERE rowid IN (
                       SELECT max(r.rowid) FROM rated_dialogues AS r
                       JOIN transcripts AS t ON (t.corpus, t.dialogue) = (r.origin, r.dialogue)
                       WHERE r.origin = ?1 AND r.dialogue NOT IN (SELECT dialogue FROM rated_dialogues WHERE corpus = ?1)
                           AND t.transcript IS r.transcript
                       GROUP BY r.dialogue)";
        self.execute_sql(sql, [corpus]).map(drop)
    }

    /// Of the corpus and of its earlier versions.
    pub fn count_rated_dialogues(&self, corpus: &str) -> Result<i64> {
        Ok(self.query_column("SELECT count(*) FROM rated_dialogues WHERE origin = ?", [corpus])?[0])
    }

    pub fn delete_rated_dialogues(&self, corpus: &str) -> Result<()> {
        if self.execute_sql("DELETE FROM rated_dialogues WHERE origin = ?", [corpus])? > 0 {
            self.request_erasure(Erasure::File);
        }
        Ok(())
    }
}
