//! The settings of pseudonymisation.

use super::Store;
use super::job::compute_fingerprint;
use crate::error::Result;

impl Store {
    /// Each row of `pii_patterns`, as its name and pattern.
    pub fn load_pii_patterns(&self) -> Result<Vec<(String, String)>> {
        self.query_rows("SELECT name, pattern FROM pii_patterns ORDER BY name", [], |row| {
            row.try_into()
        })
    }

    pub fn set_contains_pii(&self, corpus: &str, contains_pii: bool) -> Result<()> {
        let sql = "UPDATE corpora SET contains_pii = ?1 WHERE name = ?2 AND contains_pii != ?1";
        self.execute_sql(sql, (contains_pii, corpus)).map(drop)
    }

    pub fn get_surrogate_salt(&self, corpus: &str) -> Result<Option<String>> {
        let sql = "SELECT surrogate_salt FROM corpora WHERE name = ?";
        Ok(self.query_column(sql, [corpus])?.pop().flatten())
    }

    /// The salt is a hash of all ids of the corpus. So the same files give the same surrogates in
    /// any database, and someone without the corpus cannot test a guess against a surrogate. It is
    /// stored, so that deleting a dialogue does not change the surrogates of the others.
    pub fn get_or_create_surrogate_salt(&self, corpus: &str) -> Result<String> {
        if let Some(salt) = self.get_surrogate_salt(corpus)? {
            return Ok(salt);
        }
        let sql = "SELECT dialogue || ' ' || speaker FROM participants WHERE corpus = ? ORDER BY dialogue, speaker";
        let salt = compute_fingerprint(self.query_column::<String>(sql, [corpus])?);
        self.try_write(|| self.save_surrogate_salt(corpus, &salt))?;
        Ok(salt)
    }

    /// Waits for the write lock, unless a salt is stored or the database is read-only.
    pub fn save_surrogate_salt(&self, corpus: &str, salt: &str) -> Result<()> {
        if !self.is_read_only() && self.get_surrogate_salt(corpus)?.is_none() {
            self.execute_sql(
                "UPDATE corpora SET surrogate_salt = ? WHERE name = ?",
                [salt, corpus],
            )?;
        }
        Ok(())
    }
}
