//! Results go to standard output; errors, logs and progress to standard error.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, Stdout, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fyber::input::Remarks;
use fyber::output::{Columns, printable, span};
use fyber_gateway::Timestamp;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;

const CANNOT_WRITE: &str = "cannot write to standard output";

/// A failure whose cause has been printed already.
#[derive(Debug)]
pub(crate) struct Reported;

impl Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("see above")
    }
}

impl std::error::Error for Reported {}

/// Standard output, for people or as JSON.
pub(crate) struct Console {
    pub(crate) json: bool,
    out: BufWriter<Stdout>,
}

impl Console {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, out: BufWriter::new(io::stdout()) }
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.out.write_all(bytes.as_ref()).context(CANNOT_WRITE)
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.out.flush().context(CANNOT_WRITE)
    }

    /// One line of JSON, whatever the mode.
    pub(crate) fn object(&mut self, object: &impl Serialize) -> Result<()> {
        self.bytes(serde_json::to_string(object)? + "\n")
    }

    /// The outcome of a command: `object`, or a sentence.
    pub(crate) fn result(&mut self, object: &impl Serialize, sentence: impl Display) -> Result<()> {
        if self.json { self.object(object) } else { self.line(sentence) }
    }

    pub(crate) fn line(&mut self, line: impl Display) -> Result<()> {
        self.bytes(printable(&line.to_string()) + "\n")
    }

    /// A line for each item: its JSON, or the `cells` under `headings`.
    pub(crate) fn list<T: Serialize, const N: usize>(
        &mut self,
        items: &[T],
        headings: [&str; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.page(&mut Columns::with_headings(headings), items, cells)
    }

    /// Part of a [`list`](Self::list) that comes in several.
    pub(crate) fn page<T: Serialize, const N: usize>(
        &mut self,
        columns: &mut Columns,
        items: &[T],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        if self.json {
            return items.iter().try_for_each(|item| self.object(item));
        }
        self.bytes(columns.align(items.iter().map(cells)))
    }

    /// A line for each of these devices: its name, or an object with that.
    pub(crate) fn devices(&mut self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.result(&serde_json::json!({ "name": name }), name))
    }

    /// Labels beside their values, without those that have none.
    pub(crate) fn facts<const N: usize>(
        &mut self,
        facts: [(&str, Option<String>); N],
    ) -> Result<()> {
        let rows = facts.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]));
        self.bytes(Columns::default().align(rows))
    }

    /// Waits until a line can be printed without blocking, for at most `patience`.
    pub(crate) fn wait_for_room(&self, patience: Duration) -> Result<()> {
        let mut out = [PollFd::new(self.out.get_ref(), PollFlags::OUT)];
        let ready = poll(&mut out, Some(&patience.try_into()?));
        ensure!(ready != Ok(0), "{CANNOT_WRITE}: nothing reads it");
        Ok(())
    }

    /// Shows what has been printed, then sleeps, unless the reader goes away.
    pub(crate) fn pause(&mut self) -> Result<()> {
        self.flush()?;
        let mut out = [PollFd::new(self.out.get_ref(), PollFlags::empty())];
        match poll(&mut out, Some(&Duration::from_millis(100).try_into()?)) {
            Ok(1..) => Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
            _ => Ok(()),
        }
    }
}

/// Writes to standard error. Unlike `eprintln!`, it does not panic if nobody is listening.
pub(crate) fn note(text: impl Display) {
    let _ = io::stderr().write_all(printable_lines(text).as_bytes());
}

fn printable_lines(text: impl Display) -> String {
    text.to_string().lines().map(|line| printable(line) + "\n").collect()
}

pub(crate) fn warning(text: impl Display) {
    note(format_args!("warning: {text}"));
}

pub(crate) fn remarks(remarks: &Remarks) {
    remarks.notes.iter().for_each(note);
    remarks.warnings.iter().for_each(warning);
}

pub(crate) fn error(error: &anyhow::Error) {
    note(error_lines(error));
}

pub(crate) fn error_lines(error: &anyhow::Error) -> String {
    printable_lines(format_args!("error: {error:#}"))
}

/// Follows `(done, total)` with a bar on a terminal, and with a line for each fifth elsewhere.
pub(crate) fn progress(label: &'static str) -> impl FnMut(usize, usize) {
    let style = ProgressStyle::with_template("{msg} [{bar:32}] {pos}/{len}, {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    let bar = ProgressBar::no_length().with_style(style).with_message(label);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    let mut fifths = 0;
    move |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        let reached = 5 * done / total.max(1);
        if bar.is_hidden() && reached > fifths && bar.elapsed() > Duration::from_millis(500) {
            note(format_args!("{label} {done}/{total}"));
            fifths = reached;
        }
    }
}

/// The value, or a dash.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Such as `3 min ago`.
pub(crate) fn ago(time: Timestamp) -> String {
    match (Timestamp::now().unix_millis() - time.unix_millis()) / 1000 {
        seconds @ 0.. => format!("{} ago", span(seconds.unsigned_abs())),
        seconds => format!("in {}", span(seconds.unsigned_abs())),
    }
}

/// The time, and how long ago that was.
pub(crate) fn when(time: Timestamp) -> String {
    format!("{time} ({})", ago(time))
}
