//! Observations that may depend on each other, such as those of the partners in a dialogue.

use std::collections::{BTreeMap, BTreeSet};

/// What some observations have in common. An observation can be in any number of clusters.
#[derive(Clone, Copy)]
pub enum Cluster {
    Dialogue(usize),
    Person(usize),
    /// The person from whom the outcome is taken.
    Partner(usize),
}

/// The clusters of one kind.
pub struct Clustering {
    /// The observation indices of each cluster that has more than one.
    members: Vec<Vec<usize>>,
    /// The number of distinct clusters, of any size. It is at least 2.
    pub cluster_count: usize,
}

impl Clustering {
    /// From each observation's clusters. A kind in which no two observations meet is omitted.
    pub fn build_all<'a>(observations: impl Iterator<Item = &'a [Cluster]>) -> Vec<Self> {
        let mut kinds: [BTreeMap<usize, Vec<usize>>; 3] = Default::default();
        for (index, clusters) in observations.enumerate() {
            for &cluster in clusters {
                let members = match cluster {
                    Cluster::Dialogue(id) => kinds[0].entry(id),
                    Cluster::Person(id) => kinds[1].entry(id),
                    Cluster::Partner(id) => kinds[2].entry(id),
                };
                let members = members.or_default();
                members.extend((members.last() != Some(&index)).then_some(index));
            }
        }
        let clusterings = kinds.into_iter().map(|clusters| {
            // Two people who meet in several dialogues are one cluster.
            let distinct = BTreeSet::from_iter(clusters.into_values());
            let cluster_count = distinct.len();
            let members = distinct.into_iter().filter(|members| members.len() > 1).collect();
            Self { members, cluster_count }
        });
        clusterings.filter(|kind| kind.cluster_count > 1 && !kind.members.is_empty()).collect()
    }

    /// The sum of `values[i] * values[j]` over the ordered pairs `i != j` within each cluster.
    pub fn sum_cross_products(&self, values: &[f64]) -> f64 {
        let cluster_sums = self.members.iter().map(|members| {
            let (sum, squares) = (members.iter().map(|&index| values[index]))
                .fold((0.0, 0.0), |(sum, squares), value| (sum + value, squares + value * value));
            sum * sum - squares
        });
        cluster_sums.sum()
    }
}
