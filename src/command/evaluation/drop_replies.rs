use crate::command::{Call, Command, Parameter};
use crate::error::{Error, Result, bail};
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "drop_replies",
    summary: "Removes one model's cached replies, so that it is asked again. Scores and other results stay.",
    parameters: &[
        Parameter::new_required("name", "The model, as provider:name."),
        Parameter::with_default(
            "if_exists",
            "false",
            "Do nothing if no reply of this model is cached.",
        ),
    ],
    example: "CALL drop_replies('shop:judge', if_exists => true)",
    run: run_drop_replies,
};

fn run_drop_replies(call: &Call) -> Result<Table> {
    if call.store.is_read_only() {
        bail!("cannot drop the replies of a database that is open for reading only");
    }
    let mut model: String = call.get("name")?;
    // The provider is case-insensitive, and is stored in lower case.
    let provider_length = model.find(':').unwrap_or(0);
    model[..provider_length].make_ascii_lowercase();
    let replies = call.store.open_reply_cache()?;
    let reply_count = replies.delete_for_model(&model)?;
    if reply_count == 0 && !call.get::<bool>("if_exists")? {
        return Err(Error::unknown("cached reply of the model", &model, replies.list_models()?));
    }
    Ok(Table::new(&["model", "replies"], [row![model, reply_count]]))
}
