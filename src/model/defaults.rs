//! The default model of each task.

pub const DEFAULT_SPEAKER: &str = "local:HuggingFaceTB/SmolLM2-360M-Instruct";
pub const DEFAULT_JUDGE: &str = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct";
pub const DEFAULT_TOXICITY: &str = "local:unitary/toxic-bert";
pub const DEFAULT_DETECTOR_ENCODER: &str = "local:FacebookAI/roberta-base";
pub const DEFAULT_NLI_MODEL: &str = "local:cross-encoder/nli-MiniLM2-L6-H768";
pub const DEFAULT_EMBEDDER: &str = "local:sentence-transformers/all-MiniLM-L6-v2";
