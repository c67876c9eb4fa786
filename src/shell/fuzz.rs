//! The shell's part of the fuzz target `sql`.

use std::cell::RefCell;

use clap::Parser;

use super::arguments::Arguments;
use super::dot::{self, ArgumentKind};
use super::highlight::highlight_sql;
use super::input::{Chunk, Chunks};
use super::session::Session;
use super::vocabulary::Vocabulary;

thread_local! {
    static SESSION: RefCell<Session> = {
        let mut session = Session::new(&Arguments::parse_from(["colloq"]), dot::run_command).unwrap();
        session.output.redirect_to_file(Some(tempfile::tempfile().unwrap()));
        session.into()
    };
}

pub fn fuzz_script(text: &str) {
    highlight_sql(text);
    Vocabulary::default().complete_word(text, text.len());
    for (_, chunk) in Chunks::new(text.as_bytes()) {
        let Ok(Chunk::Dot(line)) = chunk else { continue };
        let _ = dot::split_words(&line);
        // Random input must reach no file, and so may run no SQL either.
        let name = line.split([' ', ';']).next().unwrap_or_default();
        let is_harmless = |command: &dot::DotCommand| {
            !matches!(command.argument_kind, ArgumentKind::File) && command.name != "histogram"
        };
        if dot::find_command(name).is_ok_and(is_harmless) {
            let _ = SESSION.with_borrow_mut(|session| dot::run_command(session, &line));
        }
    }
}
