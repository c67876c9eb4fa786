//! The significance of a correlation.

use statrs::function::beta::checked_beta_reg;

/// The two-sided p-value of Pearson's `r` over `n` pairs, by Student's t with n - 2 degrees of
/// freedom. `None` for fewer than three pairs.
pub fn compute_p_value(r: f64, n: f64) -> Option<f64> {
    // The beta form of the t distribution needs no special case for r = 1, where t is infinite.
    checked_beta_reg((n - 2.0) / 2.0, 0.5, 1.0 - r * r).ok()
}

/// The two-sided p-value of Student's t, from its square.
pub fn compute_t_p_value(t_squared: f64, degrees_of_freedom: f64) -> Option<f64> {
    // Above this the distribution is normal, and the beta function converges slowly.
    let degrees_of_freedom = degrees_of_freedom.min(100_000.0);
    let x = degrees_of_freedom / (degrees_of_freedom + t_squared);
    checked_beta_reg(degrees_of_freedom / 2.0, 0.5, x).ok()
}
