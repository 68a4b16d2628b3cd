//! What `serve` shows as it goes: a live table in a terminal, lines in a log, or JSON lines.

use std::{
    collections::{BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tallygrad::{
    train::Epoch,
    wire::{Event, MemberState, Server, Step},
};

use super::TICK;
use crate::{
    curve::Curve,
    history::{History, Point},
    job::Prepared,
    metrics::Metrics,
    output::{count, counted, note, print},
    summary::headline,
};

/// The members and the rounds in the table.
const MEMBERS: usize = 12;
const ROUNDS: usize = 5;
/// A log gets about this many lines for a synchronous run's steps.
const LINES: u32 = 20;

pub struct Board<'a> {
    prepared: &'a Prepared,
    is_federated: bool,
    is_json: bool,
    metrics: Option<Metrics>,
    bar: ProgressBar,
    drawn: Instant,
    curve: Curve,
    history: History,
    /// The rows and the total loss of the epoch so far.
    open: (f64, f64),
    recent: VecDeque<String>,
    /// A worker that is refused tries again each second, which is told once.
    refusals: BTreeSet<String>,
    samples: u64,
    /// From the latest join before the first step, to the latest step.
    span: (Instant, Instant),
}

impl<'a> Board<'a> {
    pub fn new(
        server: &Server,
        prepared: &'a Prepared,
        is_federated: bool,
        is_json: bool,
        metrics: Option<Metrics>,
    ) -> Self {
        let style = ProgressStyle::with_template("{msg}\n{prefix} {pos}/{len} {wide_bar}");
        let bar =
            if is_json { ProgressBar::hidden() } else { ProgressBar::new(server.steps().into()) };
        let bar = bar.with_style(style.expect("the template is valid"));
        let now = Instant::now();
        let (noun, planned) =
            if is_federated { ("round", server.steps()) } else { ("epoch", prepared.epochs) };
        Self {
            history: History::new(prepared, noun, planned),
            open: (0.0, 0.0),
            bar: bar.with_prefix(if is_federated { "round" } else { "step" }),
            curve: Curve::new(server.step()),
            recent: VecDeque::new(),
            refusals: BTreeSet::new(),
            samples: 0,
            span: (now, now),
            drawn: now,
            prepared,
            is_federated,
            is_json,
            metrics,
        }
    }

    pub fn say(&self, line: impl AsRef<str>) {
        self.bar.suspend(|| note(line));
    }

    pub fn event(&mut self, event: Event) -> Result<()> {
        let (kind, name, error, text) = match event {
            Event::Joined { worker, .. } => ("joined", worker, None, "joined"),
            Event::Lost { worker, .. } => ("lost", worker, None, "is lost"),
            Event::Left { worker, error, .. } => ("left", worker, error, "left"),
            Event::Refused { worker, error, .. } => ("refused", worker, Some(error), "was refused"),
            _ => return Ok(()),
        };
        let error = error.map(|error| error.to_string());
        let line =
            error.iter().fold(format!("{name} {text}"), |line, error| format!("{line}: {error}"));
        if kind == "refused" && (self.refusals.len() >= 4096 || !self.refusals.insert(line.clone()))
        {
            return Ok(());
        }
        if self.samples == 0 {
            self.span = (Instant::now(), Instant::now());
        }
        if error.is_some() || self.bar.is_hidden() && !self.is_json {
            self.say(line);
        }
        let mut fields = json!({ "event": kind, "worker": name });
        error.into_iter().for_each(|error| fields["error"] = error.into());
        self.emit(&fields)
    }

    pub fn step(&mut self, server: &Server, step: &Step) -> Result<()> {
        let (done, all, noun) = (step.step + 1, server.steps(), self.bar.prefix());
        let rows: u64 = step.contributors.iter().map(|it| u64::from(it.rows)).sum();
        (self.samples, self.span.1) = (self.samples + rows, Instant::now());
        self.curve.add(step.step, 1, step.loss);
        self.open = (self.open.0 + rows as f64, self.open.1 + rows as f64 * f64::from(step.loss));
        let each = all / self.history.planned;
        if done.is_multiple_of(each) {
            let (rows, loss) = std::mem::take(&mut self.open);
            self.history.points.push(Point::unvalidated(done / each, loss / rows));
        }
        let names = Vec::from_iter(step.contributors.iter().map(|it| &*it.name));
        let mut fields = json!({ "event": noun, &noun: done, "loss": step.loss, "rows": rows, "contributors": names });
        let mut line = format!("{noun} {done}/{all}: loss {:.4}", step.loss);
        if self.is_federated {
            // A fault in the test rows is told at the end, once the weights are saved.
            let has_ended = done == all || server.watch().has_stopped();
            let is_earlier = has_ended && server.watch().kept().is_some_and(|it| it.number < done);
            let score = self.prepared.score(server.weights()).ok();
            let score = score.filter(|_| server.step() == done && !is_earlier);
            if let Some((name, score)) = score.as_ref().map(headline) {
                fields[name] = score.into();
                line += &format!(", {} {score:.4}", name.replace('_', " "));
            }
            line += &format!(", from {}", listed(&names));
        }
        let is_shown = self.is_federated || done == all || done.is_multiple_of(all.div_ceil(LINES));
        if self.bar.is_hidden() && !self.is_json && is_shown {
            note(&line);
        }
        self.remember(line);
        self.emit(&fields)
    }

    pub fn epoch(&mut self, epoch: &Epoch) -> Result<()> {
        let (point, noun) = (Point::from(epoch), self.history.noun);
        let mut fields = json!({ "event": "validation", noun: point.number, "loss": epoch.loss });
        self.history.add_fields(&point, &mut fields);
        let line = self.history.line(&point);
        if self.bar.is_hidden() && !self.is_json {
            note(&line);
        }
        self.remember(line);
        self.emit(&fields)
    }

    fn remember(&mut self, line: String) {
        self.recent.push_back(line);
        self.recent.drain(..self.recent.len().saturating_sub(ROUNDS));
    }

    /// The epochs of a run that is over.
    pub fn history(&self, server: &Server) -> History {
        let mut history = self.history.clone();
        history.end(server.watch().epochs(), server.watch().kept());
        history
    }

    pub fn draw(&mut self, server: &Server) {
        if self.bar.is_hidden() || self.drawn.elapsed() < TICK {
            return;
        }
        let mut members = Vec::from_iter(server.members());
        members.sort_by_key(|member| (member.state == MemberState::Left, member.name));
        let shown = &members[..members.len().min(MEMBERS)];
        let width = shown.iter().map(|member| member.name.chars().count()).fold(6, usize::max);
        let mut lines = vec![format!("{:width$}  {:10}  contributions", "worker", "state")];
        lines.extend(shown.iter().map(|member| {
            let state = format!("{:?}", member.state).to_lowercase();
            format!("{:width$}  {state:10}  {}", member.name, count(member.contributions as usize))
        }));
        match members.len() {
            0 => lines.push("(waiting for workers)".into()),
            1..=MEMBERS => {}
            all => lines.push(format!("and {} more", count(all - MEMBERS))),
        }
        lines.push(String::new());
        lines.extend(self.recent.iter().cloned());
        self.bar.set_position(server.step().into());
        self.bar.set_message(lines.join("\n"));
        self.drawn = Instant::now();
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// The rows behind all steps, and the time that they took.
    pub fn work(&self) -> (u64, Duration) {
        (self.samples, self.span.1 - self.span.0)
    }

    pub fn curve(&self) -> String {
        self.curve.draw()
    }

    pub fn record(&mut self, line: &str) {
        self.metrics.iter_mut().for_each(|metrics| metrics.write(line));
    }

    fn emit(&mut self, fields: &Value) -> Result<()> {
        let line = fields.to_string();
        self.record(&line);
        if self.is_json { print(&line) } else { Ok(()) }
    }
}

fn listed(names: &[&str]) -> String {
    if names.len() <= 4 { names.join(", ") } else { counted(names.len(), "worker") }
}
