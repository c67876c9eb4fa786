use super::parameters::NO_RUBRIC;
use crate::command::{Call, Command, Parameter, copy_to};
use crate::error::{Result, bail};
use crate::evaluate::{EvaluatedCorpus, rating};
use crate::export::{self, file::Destination};
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "rating_sheet",
    summary: "Writes a blind, shuffled sheet on which people compare the dialogues of two corpora.",
    parameters: &[
        Parameter::new_required("path", "The file to write, such as an .xlsx or a .csv."),
        Parameter::new_required("corpus", "One system's dialogues."),
        Parameter::new_required("against", "The other's."),
        Parameter::with_default(
            "rubric",
            "'fluency, engagement, emotional_expression, personality, bias'",
            "Names from the table `rubrics`.",
        ),
        Parameter::new_optional("pairs", "At most this many, drawn at random."),
        Parameter::SEED,
        Parameter::with_default("replace", "false", "Write over a file that exists."),
    ],
    example: "CALL import_corpus('other', (SELECT dialogue, speaker, upper(text) AS text FROM utterances));
CALL rating_sheet('sheet.xlsx', 'sample', 'other', pairs => 10)",
    run: run_rating_sheet,
};

fn run_rating_sheet(call: &Call) -> Result<Table> {
    let (store, path) = (call.store, call.get::<String>("path")?);
    let destination = Destination::new(store, &path)?;
    let Some(format) = copy_to::parse_format(&destination.get_extension()) else {
        bail!("cannot tell the format of {path}; end its name in .xlsx or .csv");
    };
    if std::path::Path::new(&path).exists() && !call.get::<bool>("replace")? {
        bail!("{path} exists and may hold ratings; choose another name, or add replace => true");
    }
    let load = |argument| EvaluatedCorpus::from_store(store, &call.get::<String>(argument)?, None);
    let rubrics = store.load_rubrics(&call.get::<Vec<String>>("rubric")?)?;
    if rubrics.is_empty() {
        bail!("{NO_RUBRIC}");
    }
    let (count, seed) =
        (call.get::<Option<usize>>("pairs")?.unwrap_or(usize::MAX), call.get("seed")?);
    let sheet = store.run_in_transaction(|| {
        rating::create_sheet(store, &[load("corpus")?, load("against")?], &rubrics, count, seed)
    })?;
    export::write_result(&destination, format, |sink| sheet.send(sink))?;
    Ok(Table::new(&["path", "pairs"], [row![path, sheet.rows.len()]]))
}
