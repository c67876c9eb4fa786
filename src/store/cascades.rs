//! Foreign keys for every client. Most programs open SQLite with foreign keys off, so a trigger
//! repeats each `ON DELETE CASCADE` and `ON UPDATE CASCADE`. With foreign keys on, it finds no row.

use super::{Store, quote_identifier};
use crate::error::Result;
use crate::progress::note;

struct ForeignKey {
    child: String,
    parent: String,
    /// Separated by commas.
    child_columns: String,
    parent_columns: String,
}

impl Store {
    /// The foreign keys among `tables`, in the order in which their child tables were created.
    fn list_foreign_keys(&self, tables: &[&str]) -> Result<Vec<ForeignKey>> {
        self.query_rows(
            "SELECT s.name, k.\"table\", group_concat(k.\"from\", ', ' ORDER BY k.seq), group_concat(c.name, ', ' ORDER BY k.seq)
             FROM sqlite_schema AS s, pragma_foreign_key_list(s.name) AS k, pragma_table_info(k.\"table\") AS c
             WHERE s.type = 'table' AND s.name IN (SELECT value FROM json_each(?)) AND k.on_delete = 'CASCADE' AND c.pk = k.seq + 1
             GROUP BY s.name, k.id ORDER BY s.rowid, k.id",
            [serde_json::json!(tables)],
            |row| {
                let (child, parent, child_columns, parent_columns) = row.try_into()?;
                Ok(ForeignKey { child, parent, child_columns, parent_columns })
            },
        )
    }

    /// Rows whose parent was deleted or renamed before the triggers existed. Which of the two it was
    /// is unknown, so they move to a table `orphaned_NAME`, where colloq does not count them.
    pub(super) fn move_orphans(&self, tables: &[&str]) -> Result<()> {
        for ForeignKey { child, parent, child_columns, parent_columns } in
            self.list_foreign_keys(tables)?
        {
            let orphans = format!(
                "FROM {child} WHERE ({child_columns}) NOT IN (SELECT {parent_columns} FROM {parent})"
            );
            let count: i64 = self.query_column(&format!("SELECT count(*) {orphans}"), [])?[0];
            if count > 0 {
                let target = format!("orphaned_{child}");
                self.connection.execute_batch(&format!(
                    "CREATE TABLE IF NOT EXISTS {target} AS SELECT * FROM {child} WHERE 0;
                     INSERT INTO {target} SELECT * {orphans}; DELETE {orphans}"
                ))?;
                note(format!(
                    "{count} rows of {child} had no row in {parent}; moved to the table {target}."
                ));
            }
        }
        Ok(())
    }

    /// Deletes the rows of `orphaned_NAME` tables in which `column` is `name`.
    pub(super) fn delete_orphans(&self, column: &str, name: &str) -> Result<()> {
        let sql = "SELECT s.name FROM sqlite_schema AS s, pragma_table_info(s.name) AS c
                   WHERE s.type = 'table' AND s.name GLOB 'orphaned_*' AND c.name = ?";
        for table in self.query_column::<String>(sql, [column])? {
            self.execute_sql(
                &format!("DELETE FROM {} WHERE {column} = ?", quote_identifier(&table)),
                [name],
            )?;
        }
        Ok(())
    }

    pub(super) fn create_cascade_triggers(&self, tables: &[&str]) -> Result<()> {
        let keys = self.list_foreign_keys(tables)?;
        for parent in tables {
            let children: Vec<_> = keys.iter().filter(|key| key.parent == *parent).collect();
            let Some(ForeignKey { parent_columns, .. }) = children.first() else { continue };
            let [old, new] = ["old", "new"].map(|row| {
                format!("({row}.{})", parent_columns.replace(", ", &format!(", {row}.")))
            });
            let (mut deletes, mut updates) = (String::new(), String::new());
            for ForeignKey { child, child_columns, .. } in children {
                deletes += &format!("    DELETE FROM {child} WHERE ({child_columns}) = {old};\n");
                updates += &format!(
                    "    UPDATE {child} SET ({child_columns}) = {new} WHERE ({child_columns}) = {old};\n"
                );
            }
            // UPDATE OR REPLACE skips delete triggers, so it would merge the rows of two parents.
            if parent_columns == "name" {
                self.connection.execute_batch(&format!(
                    "CREATE TRIGGER IF NOT EXISTS guard_rename_{parent} BEFORE UPDATE OF name ON {parent}
WHEN new.name <> old.name AND EXISTS (SELECT 1 FROM {parent} WHERE name = new.name) BEGIN
    SELECT RAISE(ABORT, '{parent} has a row with that name; delete it first');
END"
                ))?;
            }
            for (action, event, body) in [
                ("delete", format!("DELETE ON {parent}"), deletes),
                (
                    "update",
                    format!("UPDATE OF {parent_columns} ON {parent} WHEN {new} <> {old}"),
                    updates,
                ),
            ] {
                let name = quote_identifier(&format!("cascade_{action}_{parent}"));
                self.connection.execute_batch(&format!(
                    "DROP TRIGGER IF EXISTS {name}; CREATE TRIGGER {name} AFTER {event} BEGIN\n{body}END"
                ))?;
            }
        }
        Ok(())
    }
}
