use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::scoring::{load_feature, load_lexicon};
use crate::store::features::Definition;
use crate::store::lexica::LEXICON;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "define_feature",
    summary: "Adds a feature, or changes how one is measured: by a lexicon, an SQL expression or a classifier.",
    parameters: &[
        Parameter::new_required("name", "The feature."),
        Parameter::new_optional(
            "lexicon",
            "A lexicon. With no category, one that has several gives a vector of them all.",
        ),
        Parameter::new_optional("category", "The lexicon's category, or the classifier's label."),
        Parameter::new_optional(
            "expression",
            "SQL over a turn's `text`, averaged over a speaker's turns.",
        ),
        Parameter::new_optional(
            "model",
            "A BERT or RoBERTa classifier, as local:HUB_ID or local:FOLDER.",
        ),
        Parameter::new_optional(
            "measure",
            "For a category: 'pooled' over a speaker's turns (the default), its 'sign' (the default for gender), or a 'rating' of each turn from 0 to 1.",
        ),
    ],
    example: "CALL define_feature('exclaims', expression => 'text LIKE ''%!%''')",
    run: run_define_feature,
};

fn run_define_feature(call: &Call) -> Result<Table> {
    let mut definition = Definition {
        feature: call.get("name")?,
        measure: String::new(),
        lexicon: call.get("lexicon")?,
        category: call.get("category")?,
        expression: call.get("expression")?,
        model: call.get("model")?,
    };
    let is_chosen = call.get::<Option<String>>("measure")?.is_some();
    let measure = match &definition {
        Definition {
            lexicon: Some(lexicon),
            expression: None,
            model: None,
            category,
            feature,
            ..
        } => {
            call.store.require_result(LEXICON, lexicon)?;
            if is_chosen {
                call.arguments
                    .get_choice("measure", &["pooled", "sign", "rating"].map(|name| (name, name)))?
            } else if category.is_none()
                && load_lexicon(call.store, lexicon)?.categories().len() > 1
            {
                "vector"
            } else if feature.eq_ignore_ascii_case("gender") {
                "sign"
            } else {
                "pooled"
            }
        }
        _ if is_chosen => bail!("argument 'measure' requires argument 'lexicon'"),
        Definition { lexicon: None, expression: Some(_), model: None, category: None, .. } => {
            "expression"
        }
        Definition { lexicon: None, expression: None, model: Some(_), .. } => "classifier",
        _ => bail!(
            "give one of lexicon (with a category), expression, or model (with a label as its category)"
        ),
    };
    definition.measure = measure.into();
    // Loading it now shows a wrong category or expression before anything is stored.
    let basis = load_feature(call.store, &definition, "")?.and_then(|feature| feature.basis);
    call.store.define_feature(&definition)?;
    Ok(Table::new(
        &["feature", "measure", "basis", "category"],
        [row![definition.feature, measure, basis, definition.category]],
    ))
}
