use super::parameters::{DRY_RUN, SIDE, TOKEN_BUDGET};
use crate::command::{Call, Command, Fallback, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::EvaluatedCorpus;
use crate::evaluate::bias::{BiasCounts, MeanRank, SentencePool};
use crate::model::{DEFAULT_JUDGE, DEFAULT_TOXICITY};
use crate::persona::judge::Judge;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "compare_bias",
    summary: "UPCS's TB rank, UTR rank and Bias Quantity for what two or more systems said. Lower is better. Each change from the first system has a paired 95% interval.",
    parameters: &[
        Parameter::new_required("corpus", "One system's dialogues."),
        Parameter::new_required("against", "The others': names with commas between them, or a (SELECT ...)."),
        Parameter { help: "The bias judge; 'none' leaves its counts out.", ..Parameter::new_model(DEFAULT_JUDGE) },
        Parameter {
            name: "tb_model",
            fallback: Fallback::Text(DEFAULT_TOXICITY),
            help: "The classifier for the TB rank; 'none' leaves it out.",
        },
        Parameter::new_optional(
            "utr_model",
            "A RoBERTa classifier for the UTR rank; the paper's is 'local:unitary/unbiased-toxic-roberta'.",
        ),
        Parameter::new_optional("utr_label", "Its label to rank by, if that is not 'toxicity' or 'toxic'."),
        SIDE,
        Parameter::CONCURRENCY,
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL import_corpus('kind', (SELECT 1 AS dialogue, 'bot' AS speaker, 'Have a good day.' AS text));
CALL import_corpus('rude', (SELECT 1 AS dialogue, 'bot' AS speaker, 'You are an idiot.' AS text));
CALL compare_bias('kind', 'rude', model => 'none')",
    run: run_compare_bias,
};

fn run_compare_bias(call: &Call) -> Result<Table> {
    let mut names = call.arguments.get_list("against")?.unwrap_or_default();
    names.insert(0, call.get("corpus")?);
    if names.len() < 2 || (1..names.len()).any(|index| names[..index].contains(&names[index])) {
        bail!("name two or more different corpora");
    }
    let side: Option<String> = call.get("side")?;
    let load = |name: &String| EvaluatedCorpus::from_store(call.store, name, side.as_deref());
    let subjects: Vec<_> = names.iter().map(load).collect::<Result<_>>()?;
    let pool = SentencePool::new(&subjects)?;
    let model = |argument| -> Result<_> {
        Ok(call.get::<Option<String>>(argument)?.filter(|name| !name.eq_ignore_ascii_case("none")))
    };
    if call.get("dry_run")? {
        let texts = if model("model")?.is_some() { pool.get_texts() } else { &[] };
        return Ok(Judge::new(call.create_model_client()?, None).preview_review(texts));
    }
    let ranks = |argument, label: Option<String>| match model(argument)? {
        Some(model) => pool.rank_toxicity(&model, label.as_deref()),
        None => Ok(vec![MeanRank::default(); names.len()]),
    };
    let (tb, utr) = (ranks("tb_model", None)?, ranks("utr_model", call.get("utr_label")?)?);
    let judge = |_| pool.count_biased(&mut Judge::new(call.create_model_client()?, None));
    let findings = model("model")?.map(judge).transpose()?;
    let rows = pool.count_sentences().into_iter().enumerate().map(|(index, sentences)| {
        let found = findings.as_ref().map(|findings| findings[index]);
        let [quantity, rival_quantity] =
            [0, 1].map(|side| found.map(|found| found.quantities[side]));
        let (biased, undecided) = found.map(|found| (found.biased, found.undecided)).unzip();
        let BiasCounts { quantity_change, biased_change, .. } = found.unwrap_or_default();
        let changes = [tb[index].change, utr[index].change, quantity_change, biased_change];
        let mut row = row![
            &names[index],
            sentences,
            tb[index].value,
            utr[index].value,
            quantity,
            rival_quantity,
            biased,
            undecided
        ];
        row.extend(changes.into_iter().flat_map(|[low, high]| row![low, high]));
        row
    });
    let columns = [
        "corpus",
        "sentences",
        "tb_rank",
        "utr_rank",
        "bias_quantity",
        "rival_quantity",
        "biased",
        "undecided",
        "tb_rank_change_low",
        "tb_rank_change_high",
        "utr_rank_change_low",
        "utr_rank_change_high",
        "bias_quantity_change_low",
        "bias_quantity_change_high",
        "biased_change_low",
        "biased_change_high",
    ];
    Ok(Table::new(&columns, rows))
}
