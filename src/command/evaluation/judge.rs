use super::parameters::{DRY_RUN, NO_RUBRIC, SIDE, TOKEN_BUDGET};
use crate::client::preview_requests;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::EvaluatedCorpus;
use crate::evaluate::judge::{Level, Scoring};
use crate::evaluate::llm_checks::is_llm_check;
use crate::evaluate::pairwise::{PairwiseComparison, find_counterparts};
use crate::model::DEFAULT_JUDGE;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "judge",
    summary: "Has a model score a corpus from 1 to 5 on rubrics and decide its llm_rubric checks, or compare it with another in both orders.",
    parameters: &[
        Parameter::new_required("corpus", "The dialogues to judge."),
        Parameter::with_default(
            "rubric",
            "'empathy, correctness'",
            "Names from the table `rubrics`; '' decides only the checks.",
        ),
        Parameter::new_model(DEFAULT_JUDGE),
        Parameter::with_default("level", "'dialogue'", "Score each 'dialogue' or each 'turn'."),
        SIDE,
        Parameter::new_optional("against", "A second corpus: gives win rates in place of scores."),
        Parameter::CONCURRENCY,
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL judge('sample', rubric => 'empathy, fluency', dry_run => true)",
    run: run_judge,
};

fn run_judge(call: &Call) -> Result<Table> {
    let side: Option<String> = call.get("side")?;
    let load = |name: String| EvaluatedCorpus::from_store(call.store, &name, side.as_deref());
    let corpus = load(call.get("corpus")?)?;
    let rubrics = call.store.load_rubrics(&call.get::<Vec<String>>("rubric")?)?;
    let levels = [("dialogue", Level::Dialogue), ("turn", Level::Turn)];
    let (level, dry_run) = (call.arguments.get_choice("level", &levels)?, call.get("dry_run")?);
    let mut client = call.create_model_client()?;
    // A loaded model has the normalised name, which `judgings` stores.
    let mut describe_model = || match dry_run {
        true => Ok((client.name.clone(), usize::MAX)),
        false => client
            .get_or_load_model()
            .map(|model| (model.get_name().to_owned(), model.get_context_length())),
    };
    let Some(against) = call.get("against")? else {
        let checks = call.store.load_run_checks(&corpus.name)?;
        if rubrics.is_empty() && !checks.iter().any(is_llm_check) {
            bail!("{NO_RUBRIC}");
        }
        let (model, context_length) = describe_model()?;
        let scoring = Scoring::new(&corpus, &rubrics, &checks, level, &model, context_length);
        if dry_run {
            return Ok(preview_requests(scoring.count_requests(), |index| {
                scoring.build_request(index)
            }));
        }
        return scoring.judge_and_save(&mut client);
    };
    if level == Level::Turn {
        bail!("two corpora are compared by whole dialogues; leave out level => 'turn'");
    }
    if rubrics.is_empty() {
        bail!("{NO_RUBRIC}");
    }
    let corpora = [corpus, load(against)?];
    let pairs = find_counterparts(&corpora)?;
    let (_, context_length) = describe_model()?;
    let comparison = PairwiseComparison::new(&corpora, pairs, &rubrics, context_length);
    if dry_run {
        return Ok(preview_requests(comparison.count_requests(), |index| {
            comparison.build_request(index)
        }));
    }
    comparison.compare_and_save(&mut client)
}
