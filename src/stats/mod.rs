//! Statistics and model fitting. Pure computation.

pub mod agreement;
pub mod association;
pub mod clustering;
pub mod correlation;
mod dispatch;
pub mod errors;
pub mod interval;
pub mod linear;
pub mod noninferiority;
pub mod resample;
mod saddlepoint;
pub mod summary;
pub mod topics;
pub mod vector;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

pub use dispatch::run_vectorized;

/// A generator that depends on `seed` and `label` alone, so that each label has an independent
/// stream.
pub fn create_rng(seed: u64, label: &str) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(
        Sha256::new().chain_update(seed.to_le_bytes()).chain_update(label).finalize().into(),
    )
}
