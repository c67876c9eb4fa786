//! Where results go: standard output, or the file of `.output` or `.once`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use super::pager::Pager;
use crate::progress::escape_control_characters;

const BUFFER_BYTES: usize = 1 << 16;

pub struct Output {
    standard: BufWriter<Stdout>,
    is_standard_a_terminal: bool,
    file: Option<BufWriter<File>>,
    /// Receives the next result only.
    once: Option<BufWriter<File>>,
    is_once_used: bool,
    /// Receives the output instead of the terminal.
    pub pager: Option<Pager>,
}

impl Output {
    pub fn new() -> Self {
        let standard = BufWriter::with_capacity(BUFFER_BYTES, io::stdout());
        let is_standard_a_terminal = io::stdout().is_terminal();
        Self {
            standard,
            is_standard_a_terminal,
            file: None,
            once: None,
            is_once_used: false,
            pager: None,
        }
    }

    pub fn redirect_to_file(&mut self, file: Option<File>) {
        (self.file, self.once) =
            (file.map(|file| BufWriter::with_capacity(BUFFER_BYTES, file)), None);
    }

    pub fn redirect_once(&mut self, file: File) {
        self.once = Some(BufWriter::with_capacity(BUFFER_BYTES, file));
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_none() && self.once.is_none() && self.is_standard_a_terminal
    }

    /// Called after each statement and dot command.
    pub fn finish_statement(&mut self) -> io::Result<()> {
        let flushed = self.flush();
        if std::mem::take(&mut self.is_once_used) {
            self.once = None;
        }
        flushed
    }

    fn get_writer(&mut self) -> &mut dyn Write {
        match self.once.as_mut().or(self.file.as_mut()) {
            Some(file) => file,
            None => &mut self.standard,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_once_used = self.once.is_some();
        if !self.is_terminal() {
            return self.get_writer().write(bytes);
        }
        // CSV and JSON keep control characters, which a terminal would interpret. Each mode writes whole
        // characters.
        let fields: Vec<_> =
            String::from_utf8_lossy(bytes).split('\t').map(escape_control_characters).collect();
        let text = fields.join("\t");
        let Some(pager) = &mut self.pager else {
            return self.standard.write_all(text.as_bytes()).map(|()| bytes.len());
        };
        if pager.write_text(&text).is_err() {
            pager.finish_output(&mut self.standard)?;
            self.pager = None;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pager.iter_mut().try_for_each(|pager| pager.finish_output(&mut self.standard))?;
        self.get_writer().flush()
    }
}
