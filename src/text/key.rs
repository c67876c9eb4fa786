//! A token as two machine words, which hash and compare without a loop or an indirection.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// The bytes of a token of up to [`TokenKey::INLINE_BYTES`], padded with zeros. A longer token is
/// the byte 0xff, which is invalid in UTF-8, and a 120-bit hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TokenKey(u64, u64);

impl TokenKey {
    pub const INLINE_BYTES: usize = 16;

    #[inline]
    pub fn new(token: impl AsRef<[u8]>) -> Self {
        let bytes = token.as_ref();
        if bytes.len() > Self::INLINE_BYTES {
            return Self::from_hash(bytes);
        }
        let (low, high) = bytes.split_at(bytes.len().min(8));
        let pack_word =
            |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        Self(pack_word(low), pack_word(high))
    }

    /// The key of `bytes[..length]`. Requires `length >= 1` and `bytes.len() >= INLINE_BYTES`.
    #[inline(always)]
    pub(super) fn from_prefix(length: usize, bytes: &[u8]) -> Self {
        match bytes.first_chunk() {
            Some(&chunk) if length <= Self::INLINE_BYTES => {
                let unused_bits = 8 * (Self::INLINE_BYTES - length) as u32;
                let masked = u128::from_le_bytes(chunk) & u128::MAX.wrapping_shr(unused_bits);
                Self(masked as u64, (masked >> 64) as u64)
            }
            _ => Self::from_hash(&bytes[..length]),
        }
    }

    #[cold]
    fn from_hash(bytes: &[u8]) -> Self {
        let [low, high] = [1, 2].map(|seed| FixedState::with_seed(seed).hash_one(bytes));
        Self(low | 0xff, high)
    }
}
