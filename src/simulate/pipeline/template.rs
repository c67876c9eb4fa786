//! Prompts from a stored template, as in the paper.

use std::collections::BTreeMap;

use minijinja::Value;

use super::speaker::{Setting, SimulatedSpeaker, describe_affect};
use crate::error::{Error, Result, invalid};
use crate::model::Message;
use crate::simulate::turn::build_chat_messages;
use crate::store::prompts::Template;
use crate::text::template::BoundedTemplate;

const VARIABLES: [&str; 5] = ["age", "gender", "affect", "topic", "role"];
/// A template may come from a stranger's database, so its running time is limited.
const FUEL: u64 = 100_000;
const USER_ROLE: &str = "You are a person using a chat assistant. You are the user, never the assistant: do not offer help. Be as patient, curt or hostile as this person would be.";
const USER_OPENING: &str = "The chat is open.";

pub struct PromptTemplate<'a> {
    template: &'a Template,
    system: BoundedTemplate,
    opening: BoundedTemplate,
}

fn to_template_error(error: Error) -> Error {
    invalid!("the prompt's template: {error}")
}

impl<'a> PromptTemplate<'a> {
    pub fn new(template: &'a Template) -> Result<Self> {
        let list_known = || VARIABLES.into_iter().chain(template.slots.keys().map(String::as_str));
        let compile = |source: &str| {
            let part = BoundedTemplate::from_source(source, Default::default(), FUEL)
                .map_err(to_template_error)?;
            match part.variables.iter().find(|&name| !list_known().any(|known| known == name)) {
                Some(name) => Err(Error::unknown("slot or variable", name, list_known())),
                None => Ok(part),
            }
        };
        Ok(Self {
            template,
            system: compile(&template.system)?,
            opening: compile(&template.opening)?,
        })
    }

    /// The user of a target never sees the template's opening.
    pub fn uses_topic(&self, has_target: bool) -> bool {
        self.system.variables.contains("topic")
            || (!has_target && self.opening.variables.contains("topic"))
    }

    /// Values are passed to the template, never pasted into it, so they stay text.
    fn render_part(&self, part: &BoundedTemplate, speaker: &SimulatedSpeaker) -> Result<String> {
        let person = speaker.find_participant().cloned().unwrap_or_default();
        let values = [
            person.age.map(|age| age.floor().to_string()),
            person.gender,
            person.affect.and_then(describe_affect).map(String::from),
            speaker.context.dialogue.topic.clone(),
            speaker.context.role.map(String::from),
        ];
        let slots = self.template.slots.iter().map(|(slot, text)| (slot.as_str(), text.clone()));
        let context: BTreeMap<_, _> =
            slots.chain(VARIABLES.into_iter().zip(values.map(Option::unwrap_or_default))).collect();
        let input_bytes = context.values().map(String::len).sum();
        let text =
            part.render_context(Value::from(context), input_bytes).map_err(to_template_error)?;
        Ok(text.trim().split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
    }

    /// The template's prompt, with what the speaker is like and wants. A scenario's expected outcome
    /// is for the judge alone.
    pub fn build_messages(&self, speaker: &SimulatedSpeaker) -> Result<Vec<Message>> {
        let (dialogue, is_user) =
            (speaker.context.dialogue, speaker.setting == Setting::WithTarget);
        let default_goal = is_user.then_some("Ask for help with something from your own life.");
        let parts = [
            is_user.then(|| USER_ROLE.to_owned()),
            speaker.get_persona().map(|text| format!("Stay in character. This is who you are: {text}")),
            Some(self.render_part(&self.system, speaker)?).filter(|text| !text.is_empty()),
            dialogue.goal.as_deref().or(default_goal).map(|goal| format!("Your goal: {goal}")),
            dialogue.facts.as_ref().map(|facts| format!("What you know, and tell when it is needed: {facts}")),
            is_user.then(|| "Write only your next message. When you have what you came for, or give up, end your message with [END]".to_owned()),
        ];
        let system = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        let opening =
            if is_user { USER_OPENING.into() } else { self.render_part(&self.opening, speaker)? };
        let mut messages = build_chat_messages(&system, &opening, &speaker.context);
        // Models heed the last message most. Without this they drift from the goal or swap roles.
        if let Some(last) = messages.last_mut().filter(|_| is_user) {
            let goal = dialogue.goal.as_ref().map(|goal| format!(" You came for this: {goal}"));
            last.content += &format!(
                "\n\n(Write the user's next short message to the assistant, in the first person.{})",
                goal.unwrap_or_default()
            );
        }
        Ok(messages)
    }
}
