//! Planning dialogues of personas: in pairs, or each with the target.

use foldhash::HashSet;
use rand::Rng;
use serde_json::{Map, Value};

use super::plan::{Plan, SourceDialogue, add_target};
use super::settings::{Method, Settings};
use crate::error::{Error, Result, bail};
use crate::import::corpus::sample::Sample;
use crate::privacy;
use crate::stats::create_rng;
use crate::store::Store;
use crate::store::corpus::{Dialogue, Participant};
use crate::store::job::compute_fingerprint;
use crate::store::personas::{Persona, fingerprint_personas};
use crate::store::scenarios::PERSONA_TEXT;
use crate::store::simulation::DialogueMeta;

pub fn plan_personas(
    store: &Store,
    settings: &Settings,
    style_source: Option<&str>,
) -> Result<Plan> {
    let personas = store.load_personas(&settings.source)?;
    let sample = if settings.target.is_some() { Sample::Support } else { Sample::Strangers };
    let (style, pseudonymizer) = match (&settings.method, style_source) {
        (Method::Template(_), _) => (Vec::new(), None),
        (Method::Grounded, Some(corpus)) => privacy::load_dialogues(store, corpus)?,
        (Method::Grounded, None) => (sample.read_corpus()?.into_dialogues(), None),
    };
    let mut plan = match settings.method {
        Method::Grounded => {
            Plan::with_source(style, settings, style_source.unwrap_or("the bundled sample"))?
        }
        Method::Template(_) => Plan::default(),
    };
    let has_two_speakers = |real: &SourceDialogue| real.dialogue.find_first_turns().len() == 2;
    if let Some(corpus) = style_source.filter(|_| !plan.source.iter().any(has_two_speakers)) {
        bail!("argument 'style_source': '{corpus}' has no dialogue between two speakers");
    }
    plan.replace_ids(pseudonymizer.as_ref());
    plan.content = match settings.method {
        Method::Grounded => compute_fingerprint([fingerprint_personas(&personas), plan.content]),
        Method::Template(_) => fingerprint_personas(&personas),
    };
    plan.dialogues = assign_dialogues(personas, settings)?;
    Ok(plan)
}

/// All personas have a dialogue before any has a second.
fn assign_dialogues(mut personas: Vec<Persona>, settings: &Settings) -> Result<Vec<Dialogue>> {
    if let Some(ids) = &settings.among {
        let known: HashSet<_> = personas.iter().map(|persona| persona.id.clone()).collect();
        if let Some(unknown) = ids.iter().find(|id| !known.contains(*id)) {
            return Err(Error::unknown("persona", unknown, known));
        }
        let ids: HashSet<_> = ids.iter().collect();
        personas.retain(|persona| ids.contains(&persona.id));
    }
    let group_size = if settings.target.is_some() { 1 } else { 2 };
    if personas.len() < group_size {
        bail!("'{}' has too few personas for a dialogue", settings.source);
    }
    let per_round = personas.len() / group_size;
    let mut dialogues = Vec::new();
    for index in 0..settings.count_dialogues(per_round) {
        let (round, slot) = (index / per_round, index % per_round);
        // Partners change from round to round; a target's users keep their order.
        if slot == 0 && (round == 0 || group_size == 2) {
            personas.sort_by_cached_key(|p| {
                create_rng(settings.seed, &format!("{round} {}", p.id)).random::<u64>()
            });
        }
        let group = &personas[slot * group_size..][..group_size];
        let (id, participants) =
            ((index + 1).to_string(), group.iter().map(create_participant).collect());
        let mut dialogue = Dialogue { id, participants, ..Dialogue::default() };
        match &settings.target {
            Some(bot) => add_target(&mut dialogue, bot, slot + round),
            None => dialogue.update_meta(&DialogueMeta {
                speakers: Some([0, 1].map(|index| (group[index].id.clone(), None))),
                ..DialogueMeta::default()
            }),
        }
        dialogues.push(dialogue);
    }
    Ok(dialogues)
}

fn create_participant(persona: &Persona) -> Participant {
    let country = persona.country.clone().map(|country| ("country".into(), country.into()));
    let mut meta: Map<_, _> = country.into_iter().chain(persona.attributes.clone()).collect();
    let facts = meta.iter().map(|(name, value): (_, &Value)| {
        format!(" My {name}: {}.", value.as_str().map_or_else(|| value.to_string(), String::from))
    });
    let text = persona.join_sentences() + &facts.collect::<String>();
    meta.insert(PERSONA_TEXT.into(), text.trim().into());
    Participant {
        speaker: persona.id.clone(),
        age: persona.age.map(f64::from),
        gender: persona.gender.clone(),
        affect: None,
        meta: Some(meta.into()),
    }
}
