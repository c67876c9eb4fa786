//! An encoder's outputs for the most recently used texts.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use crate::error::Result;

/// An output stays cached until at least this many other texts have been used.
pub const GENERATION_SIZE: usize = 8192;

/// The first half of a text's SHA-256.
pub type TextHash = [u8; 16];

pub fn hash_text(text: &str) -> TextHash {
    let digest = Sha256::digest(text);
    std::array::from_fn(|index| digest[index])
}

#[derive(Default)]
pub struct OutputCache(Mutex<Generations>);

/// When `current` is full, it replaces `previous`.
#[derive(Default)]
struct Generations {
    current: HashMap<TextHash, Vec<f32>>,
    previous: HashMap<TextHash, Vec<f32>>,
}

impl OutputCache {
    fn lock_generations(&self) -> MutexGuard<'_, Generations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does not count as a use.
    pub fn peek_output(&self, hash: TextHash) -> Option<Vec<f32>> {
        let Generations { current, previous } = &*self.lock_generations();
        current.get(&hash).or_else(|| previous.get(&hash)).cloned()
    }

    pub fn contains(&self, hash: TextHash) -> bool {
        let Generations { current, previous } = &*self.lock_generations();
        current.contains_key(&hash) || previous.contains_key(&hash)
    }

    pub fn get_or_insert(
        &self,
        hash: TextHash,
        encode: impl FnOnce() -> Result<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        let output = self.peek_output(hash).map_or_else(encode, Ok)?;
        self.extend([(hash, output.clone())]);
        Ok(output)
    }

    pub fn extend(&self, outputs: impl IntoIterator<Item = (TextHash, Vec<f32>)>) {
        let Generations { current, previous } = &mut *self.lock_generations();
        for (hash, output) in outputs {
            if current.len() == GENERATION_SIZE {
                *previous = std::mem::take(current);
            }
            current.insert(hash, output);
        }
    }
}
