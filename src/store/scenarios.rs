//! What users come to a bot for, and who the user is in a dialogue.

use serde::{Deserialize, Serialize};

use super::Store;
use super::corpus::{Dialogue, Participant, Turn};
use crate::error::Result;

/// The roles in a dialogue with a bot.
pub const USER: &str = "user";
pub const ASSISTANT: &str = "assistant";

/// The key of a participant's `meta` that holds their persona in words.
pub const PERSONA_TEXT: &str = "persona_text";

/// The `end_reason` of a dialogue that the bot under test broke.
pub const TARGET_ERROR: &str = "target_error";
/// That of one in which the model that plays the user failed. The next call takes it up again.
pub const SIMULATOR_ERROR: &str = "simulator_error";

/// What logs call the two sides.
const CUSTOMERS: [&str; 9] =
    [USER, "customer", "client", "human", "caller", "visitor", "student", "learner", "patient"];
const PROVIDERS: [&str; 10] = [
    ASSISTANT, "agent", "bot", "chatbot", "gpt", "system", "support", "operator", "tutor",
    "teacher",
];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub name: String,
    pub goal: String,
    pub facts: Option<String>,
    pub expected: Option<String>,
}

impl Participant {
    /// Whether the id is a word such as `customer`, as in a log that has roles and no speaker ids.
    pub fn has_role_as_id(&self) -> bool {
        let mut roles = CUSTOMERS.iter().chain(&PROVIDERS);
        roles.any(|role| role.eq_ignore_ascii_case(&self.speaker))
            && self.get_persona_text().is_none()
    }

    /// Present for a simulated persona.
    pub fn get_persona_text(&self) -> Option<&str> {
        self.meta.as_ref()?[PERSONA_TEXT].as_str().filter(|text| !text.is_empty())
    }
}

impl Dialogue {
    /// As it stood when the dialogue was planned.
    pub fn get_scenario(&self) -> Option<Scenario> {
        Scenario::deserialize(self.meta.as_ref()?.get("scenario")?).ok()
    }

    /// Of a simulated dialogue: whether it has turns still to come.
    pub fn is_pending(&self) -> bool {
        self.end_reason.as_deref().is_none_or(|reason| reason == SIMULATOR_ERROR)
    }

    pub fn is_broken(&self) -> bool {
        self.end_reason.as_deref() == Some(TARGET_ERROR)
    }

    /// The speaker whose role or id is `side` or, without one, who is evidently the customer.
    pub fn find_customer(&self, side: Option<&str>) -> Option<&str> {
        let is = |turn: &Turn, names: &[&str]| {
            // An import puts the dialogue's id before a label such as `customer`.
            let label = turn.speaker.strip_prefix(&format!("{}_", self.id));
            let mut labels =
                [turn.role.as_deref(), Some(&turn.speaker), label].into_iter().flatten();
            labels.any(|label| names.iter().any(|name| name.eq_ignore_ascii_case(label.trim())))
        };
        let named = |names: &[&str]| self.turns.iter().find(|turn| is(turn, names));
        let served = || named(&PROVIDERS).and(self.turns.iter().find(|turn| !is(turn, &PROVIDERS)));
        let turn = side.map_or_else(|| named(&CUSTOMERS).or_else(served), |side| named(&[side]));
        turn.map(|turn| turn.speaker.as_str())
    }
}

impl Store {
    /// The scenarios of the set `name` or, if there is no such set, those called `name`.
    pub fn load_scenarios(&self, name: &str) -> Result<Vec<Scenario>> {
        let set = self.load_scenarios_by("scenario_set", name)?;
        if set.is_empty() { self.load_scenarios_by("name", name) } else { Ok(set) }
    }

    pub fn load_scenarios_by(&self, column: &'static str, name: &str) -> Result<Vec<Scenario>> {
        let sql = format!(
            "SELECT name, goal, facts, expected FROM scenarios WHERE {column} = ? ORDER BY rowid"
        );
        self.query_rows(&sql, [name], |row| {
            let (name, goal, facts, expected) = row.try_into()?;
            Ok(Scenario { name, goal, facts, expected })
        })
    }

    pub fn list_scenario_names(&self) -> Result<Vec<String>> {
        self.query_column("SELECT scenario_set FROM scenarios UNION SELECT name FROM scenarios", [])
    }

    /// Fails if `set` was written by hand.
    pub fn check_scenarios_replaceable(&self, set: &str) -> Result<()> {
        let sets = "(SELECT DISTINCT scenario_set AS name, scenario_set IN computed_scenario_sets AS is_computed
                     FROM scenarios)";
        self.reject_imported("scenario set", sets, set)
    }

    /// Replaces what the set held.
    pub fn save_computed_scenarios(&self, set: &str, scenarios: &[Scenario]) -> Result<()> {
        self.execute_sql("DELETE FROM scenarios WHERE scenario_set = ?", [set])?;
        self.execute_sql("INSERT OR IGNORE INTO computed_scenario_sets VALUES (?)", [set])?;
        scenarios.iter().try_for_each(|Scenario { name, goal, facts, expected }| {
            let sql = "INSERT INTO scenarios VALUES (?, ?, ?, ?, ?)";
            self.execute_sql(sql, (set, name, goal, facts, expected)).map(drop)
        })
    }

    /// The sets that have a scenario `name`: those among `preferred`, or else those in which it has
    /// this goal, or else all.
    pub fn find_scenario_sets(
        &self,
        name: &str,
        goal: &str,
        preferred: &[String],
    ) -> Result<Vec<String>> {
        let sql = "SELECT scenario_set FROM (
                       SELECT scenario_set, rank() OVER (ORDER BY scenario_set IN (SELECT value FROM json_each(?3)) DESC, goal = ?2 DESC) AS rank
                       FROM scenarios WHERE name = ?1)
                   WHERE rank = 1";
        self.query_column(sql, (name, goal, serde_json::json!(preferred)))
    }

    /// Deletes its turns, its tool calls and its state of the tool database.
    pub fn clear_dialogue(&self, corpus: &str, dialogue: &str) -> Result<()> {
        ["utterances", "tool_calls", "tool_states"].iter().try_for_each(|table| {
            let sql = format!("DELETE FROM {table} WHERE corpus = ? AND dialogue = ?");
            self.execute_sql(&sql, [corpus, dialogue]).map(drop)
        })
    }
}
