//! The default judge's linear probe: a logistic regression on a hidden state of its prompt.
//!
//! The model's own label confuses naming a group with stereotyping it, and its hidden state does not.
//! assets/personas/fit_bias_probe.py fits the weights.

use std::sync::LazyLock;

use crate::stats::vector::compute_dot_product;

#[derive(serde::Deserialize)]
pub struct Probe {
    pub layer: usize,
    intercept: f64,
    weights: Vec<f32>,
}

pub static PROBE: LazyLock<Probe> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../assets/personas/bias_probe.json"))
        .expect("the built-in probe is valid")
});

impl Probe {
    pub fn compute_log_odds(&self, hidden_state: &[f32]) -> f64 {
        self.intercept + compute_dot_product(&self.weights, hidden_state)
    }
}
