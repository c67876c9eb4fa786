//! Agreement of a judge's stored scores with people's ratings of the same dialogues.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::EvaluatedCorpus;
use super::corpus::get_user_key;
use crate::error::{Error, Result, bail};
use crate::import::table::Rows;
use crate::progress::note;
use crate::stats::agreement::{RatedItem, estimate_extreme_thirds_auc, estimate_spearman};
use crate::stats::summary::compute_mean;
use crate::store::Store;
use crate::store::table::{Table, row};

pub fn validate_judge(store: &Store, name: &str, rubric: &str, ratings: &Rows) -> Result<Table> {
    let corpus = EvaluatedCorpus::from_store(store, name, None)?;
    let scores = store.load_dialogue_scores(name, rubric)?;
    if scores.is_empty() {
        bail!("'{name}' has no scores for the rubric '{rubric}'; CALL judge first");
    }
    let scores: HashMap<_, _> =
        scores.into_iter().map(|score| (score.dialogue, score.mean)).collect();
    let dialogues: HashMap<_, _> = corpus.dialogues.iter().map(|d| (&*d.id, d)).collect();
    let (id_column, rating_column) = find_columns(ratings, rubric)?;
    let mut ratings_by_id = BTreeMap::<_, Vec<_>>::new();
    for row in ratings.iter() {
        let id = row.require_text(id_column)?;
        if !dialogues.contains_key(id) {
            return Err(row.create_error(Error::unknown("dialogue", id, dialogues.keys())));
        }
        if let Some(rating) = row.get_number(rating_column)? {
            ratings_by_id.entry(id).or_default().push(rating);
        }
    }
    let mut clusters = HashMap::default();
    let items = ratings_by_id.iter().filter_map(|(&id, ratings)| {
        let (score, rating, next_cluster) =
            ((*scores.get(id)?)?, compute_mean(ratings)?, clusters.len());
        let cluster = *clusters.entry(get_user_key(dialogues[id])).or_insert(next_cluster);
        Some(RatedItem { cluster, score, rating })
    });
    let items: Vec<_> = items.collect();
    if items.is_empty() {
        bail!(
            "no dialogue of '{name}' has both a score for '{rubric}' and a rating in {}",
            ratings.source
        );
    }
    let corrected_count = store.count_score_corrections(name, rubric)?;
    if corrected_count > 0 {
        note(format!(
            "{corrected_count} scores were corrected by hand, so this overstates the judge's own agreement."
        ));
    }
    let estimates =
        [estimate_spearman(&items, clusters.len()), estimate_extreme_thirds_auc(&items)];
    if estimates.contains(&None) {
        note("The scores or the ratings are all equal, so their correlation is not defined.");
    }
    let mut row = row![rubric, clusters.len(), items.len(), ratings_by_id.len() - items.len()];
    for estimate in estimates {
        let [value, low, high] = [0, 1, 2].map(|index| estimate.map(|estimate| estimate[index]));
        row.extend(row![value, low, high]);
    }
    let columns = [
        "rubric",
        "users",
        "dialogues",
        "unjudged",
        "spearman",
        "low",
        "high",
        "auc",
        "auc_low",
        "auc_high",
    ];
    Ok(Table::new(&columns, [row]))
}

/// The indices of the dialogue id and of the rating. Of two columns, the second needs no known name.
fn find_columns(ratings: &Rows, rubric: &str) -> Result<(usize, usize)> {
    let id_column =
        ratings.require_column(&["dialogue", "dialogue_id", "conversation_id", "id"])?;
    match ratings.columns.len() {
        2 => Ok((id_column, 1 - id_column)),
        _ => Ok((id_column, ratings.require_column(&["rating", rubric, "score"])?)),
    }
}
