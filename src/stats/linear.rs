//! Linear models with an L2 penalty, over sparse rows.

use ndarray::Array1;

/// The non-zero elements of a row, as (column, value).
pub type SparseRow = Vec<(u32, f64)>;

pub struct LinearModel {
    /// The weight of each column, then the intercept.
    parameters: Array1<f64>,
}

impl LinearModel {
    /// Ridge regression: minimises `sum (y - prediction)^2 + penalty * |weights|^2`.
    pub fn fit_ridge(
        rows: &[&SparseRow],
        targets: &[f64],
        column_count: usize,
        penalty: f64,
    ) -> Self {
        let mut model = Self { parameters: Array1::zeros(column_count + 1) };
        model.take_newton_step(rows, penalty, 1e-8, |index, prediction| {
            (prediction - targets[index], 1.0)
        });
        model
    }

    /// Logistic regression: minimises `log_loss + penalty * |weights|^2 / 2`.
    pub fn fit_logistic(
        rows: &[&SparseRow],
        labels: &[bool],
        column_count: usize,
        penalty: f64,
    ) -> Self {
        let mut model = Self { parameters: Array1::zeros(column_count + 1) };
        for _ in 0..20 {
            // The next step corrects this one, so it need not be precise.
            let step = model.take_newton_step(rows, penalty, 0.03, |index, log_odds| {
                let p = 1.0 / (1.0 + (-log_odds).exp());
                (p - f64::from(labels[index]), p * (1.0 - p))
            });
            if step < 1e-2 {
                break;
            }
        }
        model
    }

    pub fn iter_weights(&self) -> impl Iterator<Item = f64> {
        self.parameters.iter().copied().take(self.parameters.len() - 1)
    }

    pub fn get_intercept(&self) -> f64 {
        self.parameters[self.parameters.len() - 1]
    }

    pub fn predict_row(&self, row: &SparseRow) -> f64 {
        compute_prediction(&self.parameters, row)
    }

    /// `differentiate_loss` gives the first and second derivative of a row's loss at its
    /// prediction. Returns the norm of the step.
    fn take_newton_step(
        &mut self,
        rows: &[&SparseRow],
        penalty: f64,
        tolerance: f64,
        differentiate_loss: impl Fn(usize, f64) -> (f64, f64),
    ) -> f64 {
        let (first_derivatives, second_derivatives): (Vec<f64>, Vec<f64>) = rows
            .iter()
            .enumerate()
            .map(|(index, row)| differentiate_loss(index, self.predict_row(row)))
            .unzip();
        // penalty * parameters + X' factors, with the intercept left unpenalised.
        let combine = |parameters: &Array1<f64>, get_factor: &dyn Fn(usize) -> f64| {
            let mut sum = parameters * penalty;
            let intercept = sum.len() - 1;
            sum[intercept] = 0.0;
            for (index, row) in rows.iter().enumerate() {
                let factor = get_factor(index);
                row.iter().for_each(|&(column, value)| sum[column as usize] += factor * value);
                sum[intercept] += factor;
            }
            sum
        };
        let gradient = combine(&self.parameters, &|index| first_derivatives[index]);
        let step = solve_conjugate_gradient(gradient, tolerance, |direction| {
            combine(direction, &|index| {
                second_derivatives[index] * compute_prediction(direction, rows[index])
            })
        });
        self.parameters -= &step;
        step.dot(&step).sqrt()
    }
}

fn compute_prediction(parameters: &Array1<f64>, row: &SparseRow) -> f64 {
    let sum: f64 = row.iter().map(|&(column, value)| parameters[column as usize] * value).sum();
    sum + parameters[parameters.len() - 1]
}

/// Solves `apply_operator(x) = target` for a symmetric, positive definite operator, to within
/// `tolerance` of the target's norm.
fn solve_conjugate_gradient(
    target: Array1<f64>,
    tolerance: f64,
    apply_operator: impl Fn(&Array1<f64>) -> Array1<f64>,
) -> Array1<f64> {
    let mut solution = Array1::zeros(target.len());
    let mut direction = target.clone();
    let mut residual = target;
    let mut squared_residual = residual.dot(&residual);
    let threshold = squared_residual * tolerance * tolerance;
    for _ in 0..1000 {
        if squared_residual <= threshold {
            break;
        }
        let product = apply_operator(&direction);
        let step = squared_residual / direction.dot(&product);
        solution.scaled_add(step, &direction);
        residual.scaled_add(-step, &product);
        let previous = std::mem::replace(&mut squared_residual, residual.dot(&residual));
        direction = direction * (squared_residual / previous) + &residual;
    }
    solution
}
