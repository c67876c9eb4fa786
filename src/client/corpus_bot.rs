//! The model `corpus:NAME`: a bot that repeats the replies in a corpus of logs. Its n-th reply is that
//! of the log whose customer has so far written most like its user.

use std::time::Instant;

use crate::error::{Result, bail};
use crate::model::{
    FinishedRequest, LanguageModel, ModelCapabilities, Prompt, Reply, Request, Role, Usage,
};
use crate::privacy;
use crate::store::Store;
use crate::store::corpus::CORPUS;
use crate::store::job::compute_fingerprint;
use crate::text::bm25::{BagOfWords, Index};

pub const PROVIDER: &str = "corpus";
/// Later replies of a log are ignored, since each is indexed with all the text before it.
const MAX_REPLIES: usize = 32;

pub struct CorpusBot {
    name: String,
    revision: String,
    /// The logs' first replies, then their second replies, and so on. Each index has the customer's
    /// text before each reply.
    replies: Vec<(Index, Vec<String>)>,
    finished_requests: Vec<FinishedRequest>,
}

impl CorpusBot {
    pub fn from_corpus(store: &Store, corpus: &str) -> Result<Self> {
        store.require_result(CORPUS, corpus)?;
        let mut exchanges: [(Vec<String>, Vec<String>); MAX_REPLIES] = Default::default();
        for dialogue in privacy::load_dialogues(store, corpus)?.0 {
            let Some(customer) = dialogue.find_customer(None) else { continue };
            let (mut context, mut slots) = (String::new(), exchanges.iter_mut());
            for turns in dialogue.turns.chunk_by(|a, b| a.speaker == b.speaker) {
                let text = Vec::from_iter(turns.iter().map(|turn| &*turn.text)).join("\n");
                if turns[0].speaker == customer {
                    context += &format!("{text}\n");
                } else if !context.is_empty()
                    && let Some((contexts, replies)) = slots.next()
                {
                    contexts.push(context.clone());
                    replies.push(text);
                }
            }
        }
        if exchanges[0].1.is_empty() {
            bail!("'{corpus}' cannot act as a bot, because it has no reply to a customer");
        }
        let texts = exchanges.iter().flat_map(|(contexts, replies)| contexts.iter().chain(replies));
        let revision = compute_fingerprint(texts);
        let replies = (exchanges.into_iter().filter(|(_, replies)| !replies.is_empty()))
            .map(|(contexts, replies)| (Index::new(&contexts), replies))
            .collect();
        Ok(Self {
            name: format!("{PROVIDER}:{corpus}"),
            revision,
            replies,
            finished_requests: Vec::new(),
        })
    }
}

impl LanguageModel for CorpusBot {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.revision)
    }

    fn get_concurrency(&self) -> usize {
        1
    }

    fn get_context_length(&self) -> usize {
        u32::MAX as usize
    }

    fn probe_capabilities(&mut self) -> Result<ModelCapabilities> {
        Ok(ModelCapabilities::default())
    }

    fn submit_request(&mut self, id: usize, request: Request) -> Result<()> {
        let start_time = Instant::now();
        let (Prompt::Chat(messages), Some(_)) = (&request.prompt, &request.dialogue_key) else {
            bail!("{} can only be the argument 'target'", self.name);
        };
        let user_messages = messages.iter().filter(|message| message.role == Role::User);
        let texts = Vec::from_iter(user_messages.map(|message| &*message.content));
        let (index, replies) = &self.replies[texts.len().clamp(1, self.replies.len()) - 1];
        let best_match = index.search_top_k(&BagOfWords::new(&texts.join("\n")), 1).pop();
        let text = replies[best_match.map_or(0, |(document, _)| document)].clone();
        self.finished_requests.push(FinishedRequest {
            id,
            outcome: Ok(Reply { text, ..Reply::default() }),
            usage: Usage { requests: 1, ..Usage::default() },
            latency: start_time.elapsed(),
        });
        Ok(())
    }

    fn poll_requests(&mut self) -> Result<Vec<FinishedRequest>> {
        Ok(std::mem::take(&mut self.finished_requests))
    }
}
