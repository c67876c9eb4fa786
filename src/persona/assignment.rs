//! Giving each persona the drawn profile that best fits its kept sentences.
//!
//! The profiles are one balanced sample, so while a fitting one is left, coherence does not move the
//! set away from the distribution.

use rand::Rng;
use rand::seq::SliceRandom;

use super::demographics::DemographicConstraints;
use super::facts::Facts;

/// Besides age and gender, what a sentence can require of a profile.
pub const MATCHED_ATTRIBUTES: [&str; 3] = ["religion", "country", "area"];
/// How far inside its possible range a persona's age may be, if no drawn age fits.
pub const AGE_MARGIN: u32 = 6;
/// The least cost of a profile whose age, gender or religion would have to be changed.
const DEPARTURE_COST: u8 = 16;

/// 0 for a profile that fits. A sentence that can be reworded costs less than a departure.
fn compute_cost(required: &Facts, offered: &Facts) -> u8 {
    let (required_person, offered_person) = (required.demographics, offered.demographics);
    let DemographicConstraints { min_age, typical_max_age, gender_is_fixed, .. } = required_person;
    let gender_cost = if gender_is_fixed { DEPARTURE_COST } else { 4 };
    let costs = [
        (required_person.agrees_on_age(offered_person), 2 * DEPARTURE_COST),
        (required.agrees_on(offered, "religion"), DEPARTURE_COST),
        (required_person.agrees_on_gender(offered_person), gender_cost),
        (offered_person.min_age <= typical_max_age.max(min_age + AGE_MARGIN), 4),
        (required.agrees_on(offered, "country"), 2),
        (required.agrees_on(offered, "area"), 1),
    ];
    costs.iter().filter(|(fits, _)| !fits).map(|(_, cost)| cost).sum()
}

/// For each persona's requirements, an index into `profiles`, which has the same length.
///
/// Personas with equal requirements form a class. The classes with the fewest fitting profiles choose
/// first, at random among those of least cost. A persona that must depart from any remaining profile
/// waits, so that it takes none that another needs.
pub fn assign_profiles(
    requirements: &[Facts],
    profiles: &[Facts],
    rng: &mut impl Rng,
) -> Vec<usize> {
    let mut persona_indices: Vec<_> = (0..requirements.len()).collect();
    persona_indices.shuffle(rng);
    persona_indices.sort_by_key(|&index| &requirements[index]);
    let classes = persona_indices.chunk_by(|&a, &b| requirements[a] == requirements[b]);
    let mut classes = Vec::from_iter(classes.map(|class| {
        let costs = profiles.iter().map(|profile| compute_cost(&requirements[class[0]], profile));
        let counts = costs.fold((0, 0), |(possible_count, fitting_count), cost| {
            (
                possible_count + usize::from(cost < DEPARTURE_COST),
                fitting_count + usize::from(cost == 0),
            )
        });
        (counts, class)
    }));
    classes.sort_by_key(|&(counts, _)| counts);
    let mut assignment = vec![0; requirements.len()];
    // Each has its cost for the current class, a random tie breaker and its index.
    let mut available: Vec<(u8, u32, usize)> = (0..profiles.len()).map(|it| (0, 0, it)).collect();
    // Returns how many of `class`, from its start, got a profile that costs less than `cost_limit`.
    let mut assign_class = |class: &[usize], cost_limit: u8| {
        for (cost, tie_breaker, index) in &mut available {
            *cost = compute_cost(&requirements[class[0]], &profiles[*index]);
            *tie_breaker = rng.random();
        }
        let count = available.iter().filter(|it| it.0 < cost_limit).count().min(class.len());
        available.select_nth_unstable(count.saturating_sub(1));
        for (&persona_index, (.., index)) in class.iter().zip(available.drain(..count)) {
            assignment[persona_index] = index;
        }
        count
    };
    let constrained_count = classes.partition_point(|(counts, _)| counts.0 < profiles.len());
    let (constrained, unconstrained) = classes.split_at(constrained_count);
    let departing =
        constrained.iter().map(|(_, class)| &class[assign_class(class, DEPARTURE_COST)..]);
    let departing = Vec::from_iter(departing.filter(|class| !class.is_empty()));
    for class in departing.into_iter().chain(unconstrained.iter().map(|&(_, class)| class)) {
        assign_class(class, u8::MAX);
    }
    assignment
}
