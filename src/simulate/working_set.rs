//! Limits the dialogues in progress to those whose prompts fit in a model's prefix cache. With one
//! more, each turn would evict a prompt that is needed again, and every prompt would be read anew.

use foldhash::HashMap;

use crate::model::{Prompt, Request, estimate_tokens};

pub struct WorkingSet {
    /// In tokens. `None` admits every dialogue.
    capacity: Option<usize>,
    has_target: bool,
    /// The tokens of each dialogue's latest requests, by its index.
    sizes: HashMap<usize, usize>,
    /// The sum of `sizes` over the dialogues with a request in flight.
    active_size: usize,
}

impl WorkingSet {
    pub fn new(capacity: Option<usize>, has_target: bool) -> Self {
        // Sizes are estimates, and the cache also holds the ends of finished dialogues.
        let capacity = capacity.map(|tokens| tokens / 4 * 3);
        Self { capacity, has_target, sizes: HashMap::default(), active_size: 0 }
    }

    fn get_size(&self, index: usize) -> usize {
        self.sizes.get(&index).copied().unwrap_or(0)
    }

    /// A dialogue that has not started is assumed to be as large as the first one.
    pub fn can_admit(&self, index: usize) -> bool {
        let size = self.sizes.get(&index).or(self.sizes.get(&0)).unwrap_or(&0);
        self.active_size == 0
            || self.capacity.is_none_or(|capacity| self.active_size + size <= capacity)
    }

    /// `requests` are the candidates for one turn, which share a prompt. They are empty for a bot's turn.
    pub fn activate_dialogue(&mut self, index: usize, requests: &[Request]) {
        if let Some(Request { prompt, max_tokens, .. }) =
            requests.first().filter(|_| self.capacity.is_some())
        {
            // In a chat, each speaker of a pair has their own view of the dialogue.
            let view_count =
                if matches!(prompt, Prompt::Chat(_)) && !self.has_target { 2 } else { 1 };
            self.sizes.insert(
                index,
                view_count * estimate_tokens(&prompt.to_string()) + requests.len() * max_tokens,
            );
        }
        self.active_size += self.get_size(index);
    }

    pub fn deactivate_dialogue(&mut self, index: usize) {
        self.active_size -= self.get_size(index);
    }
}

#[test]
fn admits_dialogues_up_to_the_capacity_and_always_one() {
    let requests =
        |max_tokens| [Request { max_tokens, ..Request::new(Prompt::Text(String::new())) }];
    let mut set = WorkingSet::new(Some(400), false);
    set.activate_dialogue(0, &requests(100));
    assert!(set.can_admit(1));
    set.activate_dialogue(1, &requests(300));
    set.deactivate_dialogue(1);
    assert!(!set.can_admit(1) && set.can_admit(2));
    set.deactivate_dialogue(0);
    assert!(set.can_admit(1));
}
