//! What `serve` shows as it goes: a live table in a terminal, lines in a log, or JSON lines.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tallygrad::{
    train::Epoch,
    wire::{Event, Server, Step},
};

use super::{TICK, sites::Sites, table};
use crate::{
    curve::Curve,
    history::{History, Point},
    job::Prepared,
    metrics::Metrics,
    output::{counted, note, print},
    summary::headline,
};

/// The rounds in the table.
const ROUNDS: usize = 5;
/// A log gets about this many lines for a synchronous run's steps.
const LINES: u32 = 20;

pub struct Board {
    is_federated: bool,
    is_json: bool,
    metrics: Option<Metrics>,
    bar: ProgressBar,
    drawn: Instant,
    curve: Curve,
    history: History,
    /// The rows and the total loss of the epoch so far.
    open: (f64, f64),
    /// The cells of the latest steps or rounds, their heads, and the latest validation.
    recent: Vec<Vec<String>>,
    heads: Vec<String>,
    validated: Option<String>,
    /// A worker that is refused tries again each second, which is told once.
    refusals: BTreeSet<String>,
    samples: u64,
    /// From the latest join before the first step, to the latest step.
    span: (Instant, Instant),
}

impl Board {
    pub fn new(
        server: &Server,
        prepared: &Prepared,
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
            recent: Vec::new(),
            heads: Vec::new(),
            validated: None,
            refusals: BTreeSet::new(),
            samples: 0,
            span: (now, now),
            drawn: now,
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
            Event::Retried { error, .. } => {
                self.say(format!("{error}; trying again"));
                return self.emit(&json!({ "event": "retried", "error": error.to_string() }));
            }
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

    pub fn step(&mut self, server: &Server, prepared: &Prepared, step: &Step) -> Result<()> {
        let (done, all, noun) = (step.step + 1, server.steps(), self.bar.prefix());
        let rows = step.rows;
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
        let mut heads = [&noun, "loss", "", "workers", "across the sites"].map(String::from);
        let mut cells = [
            done.to_string(),
            format!("{:.4}", step.loss),
            String::new(),
            listed(&names),
            String::new(),
        ];
        if self.is_federated {
            // A fault in the test rows is told at the end, once the weights are saved.
            let has_ended = done == all || server.watch().has_stopped();
            let is_earlier = has_ended && server.watch().kept().is_some_and(|it| it.number < done);
            let score = prepared.test(server.weights()).ok().flatten();
            let score = score.filter(|_| server.step() == done && !is_earlier);
            if let Some((name, score)) = score.as_ref().map(headline) {
                fields[name] = score.into();
                (heads[2], cells[2]) = (name.replace('_', " "), format!("{score:.4}"));
                line += &format!(", {} {}", heads[2], cells[2]);
            }
            line += &format!(", from {}", listed(&names));
            // A secure run knows nothing of each.
            let sites = step
                .contributors
                .iter()
                .filter(|it| it.rows > 0)
                .map(|it| (&*it.name, Some(it.loss), it.test));
            let sites = Sites::new(sites, self.history.units);
            sites.add_fields(&mut fields);
            cells[4] = sites.spread().unwrap_or_default();
            line.extend(
                sites
                    .lines()
                    .iter()
                    .filter(|_| sites.are_tested() || names.len() > 1)
                    .map(|it| format!("\n{it}")),
            );
        }
        let is_shown = self.is_federated || done == all || done.is_multiple_of(all.div_ceil(LINES));
        if self.bar.is_hidden() && !self.is_json && is_shown {
            line.lines().for_each(note);
        }
        self.recent.push(cells.into());
        self.recent.drain(..self.recent.len().saturating_sub(ROUNDS));
        self.heads = heads.into();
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
        self.validated = Some(line);
        self.emit(&fields)
    }

    /// How the final weights did at the sites, if any has test rows.
    pub fn last_scores(&self, server: &Server) -> Option<Sites> {
        let tested =
            server.members().filter(|it| it.test.is_some()).map(|it| (it.name, None, it.test));
        Some(Sites::new(tested, self.history.units)).filter(Sites::are_tested)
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
        let mut lines = table::workers(server, self.history.units);
        lines.push(String::new());
        lines.extend(table::aligned(
            &[std::slice::from_ref(&self.heads), &self.recent[..]].concat(),
        ));
        lines.extend(self.validated.clone());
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
