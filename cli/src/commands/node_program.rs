//! The program at the other end of `fyber node`'s standard streams.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use fyber::host::{Answer, Application};
use fyber::input::lines::Reply;
use fyber_node::update::UpdateEvent;
use fyber_node::{Event, Setting, Value};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, Sleep, sleep};

use crate::console::{self, Console};

/// How long a line waits for the reader of standard output. The node does nothing meanwhile.
const OUTPUT_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Program<'a> {
    console: &'a mut Console,
    /// Without these, whatever is printed counts as done.
    replies: Option<Replies>,
}

pub(super) struct Replies {
    lines: Receiver<Reply>,
    patience: Duration,
    last_id: u64,
    /// A command and a setting at most.
    open: Vec<Question>,
    /// A reply may wait behind readings since then, which is no fault of the program's.
    held_since: Option<Instant>,
}

struct Question {
    id: u64,
    subject: Subject,
    deadline: Pin<Box<Sleep>>,
}

#[derive(Clone, Copy)]
enum Subject {
    Command,
    Setting,
}

impl Subject {
    fn answer(self, outcome: Result<String, String>) -> Answer {
        match self {
            Self::Command => Answer::Command(outcome),
            Self::Setting => Answer::Setting(outcome.map(drop)),
        }
    }

    /// For when the program says nothing. It has not rejected a setting, and its next run gets that.
    fn abandon(self, command: fn(String) -> Answer, cause: String) -> Answer {
        match self {
            Self::Command => command(cause),
            Self::Setting => Answer::NoMoreSettings,
        }
    }
}

impl Replies {
    pub(super) fn new(lines: Receiver<Reply>, patience: Duration) -> Self {
        Self { lines, patience, last_id: 0, open: Vec::new(), held_since: None }
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Answer> {
        while let Poll::Ready(line) = self.lines.poll_recv(context) {
            let Some(Reply { reply: id, ok, result, .. }) = line else {
                let cause = "the program ended without a reply, so it may have run".into();
                return self.open.pop().map_or(Poll::Pending, |it| {
                    it.subject.abandon(Answer::CommandInDoubt, cause).into()
                });
            };
            match self.open.iter().position(|question| question.id == id) {
                Some(at) => {
                    let text = result.unwrap_or_default();
                    return self
                        .open
                        .remove(at)
                        .subject
                        .answer(if ok { Ok(text) } else { Err(text) })
                        .into();
                }
                None => console::warning(format_args!("nothing waits for the reply {id}")),
            }
        }
        if self.held_since.is_some() {
            return Poll::Pending;
        }
        let is_late = |it: &mut Question| it.deadline.as_mut().poll(context).is_ready();
        let Some(at) = self.open.iter_mut().position(is_late) else { return Poll::Pending };
        let cause = format!("the program gave no reply within {} s", self.patience.as_secs_f64());
        let subject = self.open.remove(at).subject;
        if let Subject::Setting = subject {
            console::warning(format_args!("{cause}, so settings wait for its next run"));
        }
        subject.abandon(Answer::CommandInDoubt, cause).into()
    }

    fn note_backlog(&mut self, is_input_held: bool) {
        let held = self.held_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        for Question { deadline, .. } in &mut self.open {
            let later = deadline.deadline() + held;
            deadline.as_mut().reset(later);
        }
        self.held_since = is_input_held.then(Instant::now);
    }
}

impl<'a> Program<'a> {
    pub(super) fn new(console: &'a mut Console, replies: Option<Replies>) -> Self {
        Self { console, replies }
    }

    fn print(&mut self, line: &Json) -> Result<()> {
        self.console.wait_for_room(OUTPUT_PATIENCE)?;
        self.console.object(line)?;
        self.console.flush()
    }

    fn ask(&mut self, subject: Subject, mut line: Json) -> Option<Answer> {
        let not_run = |cause| Some(subject.abandon(|it| Answer::Command(Err(it)), cause));
        if self.has_ended() {
            return not_run("it did not run, since the program has ended".into());
        }
        if let Some(replies) = &mut self.replies {
            replies.last_id += 1;
            line["id"] = replies.last_id.into();
        }
        match (self.print(&line), &mut self.replies) {
            (Err(cause), _) => not_run(cause.to_string()),
            (Ok(()), None) => Some(subject.answer(Ok(String::new()))),
            (Ok(()), Some(Replies { open, last_id, patience, .. })) => {
                open.push(Question { id: *last_id, subject, deadline: Box::pin(sleep(*patience)) });
                None
            }
        }
    }
}

fn command_line(command: &[u8]) -> Json {
    let mut line = json!({ "command": String::from_utf8_lossy(command) });
    if str::from_utf8(command).is_err() {
        line["command_hex"] = hex::encode(command).into();
    }
    line
}

impl Application for Program<'_> {
    fn command(&mut self, command: &[u8]) -> Result<()> {
        self.print(&command_line(command))
    }

    fn begin_command(&mut self, command: &[u8]) -> Option<Answer> {
        self.ask(Subject::Command, command_line(command))
    }

    fn begin_setting(&mut self, setting: Setting<'_>) -> Option<Answer> {
        let value = match setting.value {
            Some(Value::Integer(number)) => json!(number),
            Some(Value::Float(number)) => json!(number),
            Some(Value::Boolean(truth)) => json!(truth),
            Some(Value::Text(text)) => json!(text),
            _ => Json::Null,
        };
        self.ask(Subject::Setting, json!({ "setting": setting.key, "value": value }))
    }

    fn poll_answer(&mut self, context: &mut Context<'_>) -> Poll<Answer> {
        self.replies.as_mut().map_or(Poll::Pending, |replies| replies.poll(context))
    }

    fn has_ended(&self) -> bool {
        self.replies.as_ref().is_some_and(|replies| replies.lines.is_closed())
    }

    fn note_backlog(&mut self, is_input_held: bool) {
        self.replies.iter_mut().for_each(|replies| replies.note_backlog(is_input_held));
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Failed(_) | Event::Update(UpdateEvent::GaveUp(_)) => tracing::warn!("{event}"),
            _ => tracing::info!("{event}"),
        }
    }
}
