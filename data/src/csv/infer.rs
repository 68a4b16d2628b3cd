//! Decides what each column of a new table is, and what kind of thing is to be predicted.

use tallygrad_core::Result;

use super::{
    cell::{by_value, flag, folded, is_missing, name_key, parse},
    matching,
    names::Names,
    survey::{Counted, Survey, Tally},
    table::Table,
};
use crate::{
    message::{bail, ensure, invalid, quote},
    schema::{Column, Kind, Schema, Target, Task},
    source::{Options, Purpose},
};

const MOST_CATEGORIES: usize = 1000;
const MOST_CLASSES: usize = 4096;
/// So few different whole numbers are classes, and so few categories may each be rare.
const FEW: usize = 20;

/// What is known of the columns before their cells are looked at.
pub struct Roles {
    labels: Vec<usize>,
    ignored: Vec<usize>,
    forced: Vec<usize>,
    task: Option<Task>,
}

impl Roles {
    /// The `ties` are the columns that the rows are split by.
    pub fn of(table: &Table, ties: &[usize], options: &Options) -> Result<Self> {
        ensure!(
            table.width > 1,
            "the file has one column, but features and a label are needed; if it has more, pass --delimiter, or --skip for the lines above the table"
        );
        let mut ignored = table.find_all("--ignore", &options.ignore)?;
        let forced = table.find_all("--categorical", &options.categorical)?;
        let last = (0..table.width).rfind(|at| !ignored.contains(at) && !ties.contains(at));
        let labels =
            labels(table, options, last.ok_or_else(|| invalid("--ignore names every column")))?;
        for &label in &labels {
            let column = table.column(label);
            ensure!(!ignored.contains(&label), "{column} is both the label and in --ignore");
            ensure!(
                !ties.contains(&label),
                "{column} is the label, so it cannot split the rows too"
            );
        }
        ignored.extend(ties);
        let task = options.task.or(forced.contains(&labels[0]).then_some(Task::Classification));
        Ok(Self { labels, ignored, forced, task })
    }

    /// For a new label, where the `old` schema has the features.
    pub fn relabelling(
        table: &Table,
        old: &Schema,
        ties: &[usize],
        options: &Options,
    ) -> Result<Self> {
        let places = matching::places(table, old, Purpose::Prediction, options)?;
        let ignored = table.find_all("--ignore", &options.ignore)?;
        let is_free = |at: &usize| {
            !places.contains(&Some(*at)) && !ignored.contains(at) && !ties.contains(at)
        };
        let is_old = |at: &usize| table.named(*at).map(name_key) == old.label().map(name_key);
        let free = Vec::from_iter((0..table.width).filter(is_free));
        let last = free.iter().copied().rfind(is_old).or(free.last().copied()).ok_or_else(|| {
            invalid("the model's features leave no column for the label; see --label")
        });
        let labels = labels(table, options, last)?;
        for (&place, column) in places.iter().zip(&old.columns) {
            if let Some(at) = place.filter(|at| labels.contains(at) && column.kind.width() > 0) {
                bail!("the label, {}, is one of the model's features", table.column(at));
            }
        }
        let ignored = (0..table.width).filter(|at| !labels.contains(at)).collect();
        Ok(Self { labels, ignored, forced: Vec::new(), task: options.task })
    }

    /// What a survey must count of a column. Its numbers are counted only if it seems to be text.
    pub fn counted(&self, at: usize, is_text: bool) -> Counted {
        if self.labels == [at] && self.task == Some(Task::MultiLabel) {
            Counted::Tags
        } else if self.ignored.contains(&at) {
            Counted::None
        } else if is_text || self.labels.contains(&at) || self.forced.contains(&at) {
            Counted::All
        } else {
            Counted::Words
        }
    }
}

/// The columns of `--label`, or else the `usual` one.
fn labels(table: &Table, options: &Options, usual: Result<usize>) -> Result<Vec<usize>> {
    let Some(names) = &options.label else { return Ok(vec![usual?]) };
    let mut labels = table.find_all("--label", std::slice::from_ref(names))?;
    labels.sort_unstable();
    labels.dedup();
    ensure!(!labels.is_empty(), "--label names no column");
    ensure!(
        labels.len() == 1 || options.task.is_none_or(|task| task == Task::MultiLabel),
        "--label names several columns, which only --task multi-label takes; for several quantities, train a model for each or save the data as .npz"
    );
    Ok(labels)
}

/// The schema, whose numbers are still to be looked at.
pub fn schema(table: &Table, survey: &Survey, roles: &Roles, options: &Options) -> Result<Schema> {
    let mut columns = Vec::new();
    for (at, tally) in survey.columns.iter().enumerate() {
        let is_forced = roles.forced.contains(&at);
        let kind = if roles.labels.contains(&at) {
            Kind::Label
        } else if roles.ignored.contains(&at) || !is_forced && is_useless(table, tally, at) {
            Kind::Ignored
        } else if !is_forced && tally.is_numeric() {
            Kind::number(Some(0.0))
        } else {
            ensure!(
                is_forced || options.inputs.is_empty(),
                "{} is text, but the model takes numbers; leave it out with --ignore {}",
                table.column(at),
                table.argument(at)
            );
            categories(table, survey, at, is_forced)?
        };
        columns.push(Column::new(table.named(at), kind));
    }
    let (mut target, markers) = target(table, survey, roles)?;
    columns[roles.labels[0]].missing = markers;
    if !options.inputs.is_empty()
        && !options.new_classes
        && let Target::Classification { classes } = target
    {
        let mark = survey.decimal(table, roles.labels[0])?.mark();
        let values = Vec::from_iter(classes.iter().map(|name| by_value(name, mark).into_owned()));
        let are_indices = values.iter().all(|it| it.parse::<i64>().is_ok());
        let notice;
        (target, notice) = Target::of_outputs(if are_indices { values } else { classes })?;
        notice.into_iter().for_each(|notice| table.notice(notice));
    }
    let schema = Schema::new(columns, target, survey.mark);
    ensure!(schema.width() > 0, "no column is left to be a feature");
    Ok(schema)
}

/// The `old` schema's features, with a label and a target that are inferred from this table.
pub fn relabelled(table: &Table, survey: &Survey, roles: &Roles, old: &Schema) -> Result<Schema> {
    let mut schema = old.clone();
    let mut labels =
        Vec::from_iter(roles.labels.iter().map(|&at| Column::new(table.named(at), Kind::Label)));
    (schema.target, labels[0].missing) = target(table, survey, roles)?;
    let names = Vec::from_iter(labels.iter().filter_map(|it| it.name.as_deref().map(name_key)));
    for column in &mut schema.columns {
        column.name.take_if(|name| names.contains(&name_key(name)));
    }
    let at = schema.columns.iter().position(|column| column.kind == Kind::Label).unwrap_or(0);
    schema.columns.retain(|column| column.kind != Kind::Label);
    schema.columns.splice(at..at, labels);
    Ok(schema)
}

/// Whether a column is empty or only labels the rows, of which the user is then told.
fn is_useless(table: &Table, tally: &Tally, at: usize) -> bool {
    const COUNTERS: [&str; 9] =
        ["id", "index", "idx", "row", "rownames", "no", "no.", "#", "unnamed: 0"];
    // In a file sorted by class, a row's number would give its label away.
    let is_index = match table.named(at) {
        Some(name) => tally.counter.is_some() && COUNTERS.contains(&folded(name).as_str()),
        None => table.names.is_some() && at == 0,
    };
    let is_empty = tally.numbers + tally.words.count == 0;
    if is_empty && table.named(at).is_some() {
        table.notice(format!("{} has no values, so it is left out", table.column(at)));
    } else if !is_empty && is_index {
        table.notice(format!("{} only labels the rows, so it is left out", table.column(at)));
    }
    is_empty || is_index
}

fn categories(table: &Table, survey: &Survey, at: usize, is_forced: bool) -> Result<Kind> {
    let mut names = Names::of(table, survey, at, false)?;
    let categories = if names.is_past(MOST_CATEGORIES) { Vec::new() } else { names.settle(table) };
    let (distinct, rows) = (names.counts.len(), names.rows());
    let is_scattered = distinct > FEW && 2 * distinct > rows
        || distinct == rows && rows == survey.rows && rows > 4;
    let fault = if names.is_past(MOST_CATEGORIES) {
        "more than the limit of 1,000 categories".into()
    } else if is_scattered && !is_forced {
        format!(
            "{distinct} different texts in {rows} rows, like names or dates rather than categories"
        )
    } else if distinct == 0 {
        return Ok(Kind::Ignored);
    } else {
        return Ok(Kind::Category { categories, fill: vec![0.0; distinct] });
    };
    let (column, argument) = (table.column(at), table.argument(at));
    bail!("{column} has {fault}; leave it out with --ignore {argument}")
}

/// The target, and the markers among its classes.
fn target(table: &Table, survey: &Survey, roles: &Roles) -> Result<(Target, Vec<String>)> {
    let [at] = roles.labels[..] else {
        return Ok((flags(table, survey, &roles.labels)?, Vec::new()));
    };
    let (tally, task, column) = (&survey.columns[at], roles.task, table.column(at));
    let mut names = Names::of(table, survey, at, true)?;
    let markers =
        if task == Some(Task::Regression) { Vec::new() } else { names.take_markers(table, survey) };
    let (distinct, rows) = (names.counts.len(), names.rows());
    ensure!(distinct > 0, "the label, {column}, has no values; choose another with --label");
    ensure!(
        distinct > 1,
        "every row has the same label in {column}, so there is nothing to learn; choose another with --label"
    );
    match (&tally.words.first, task) {
        (_, Some(Task::Classification | Task::MultiLabel)) => {}
        (Some((line, word)), _) => {
            let mostly_numbers = tally.numbers > 4 * tally.words.count
                || tally.numbers > tally.words.count && distinct > FEW;
            let fault =
                format!("{}: the label {} is not a number", table.place(*line, at), quote(word));
            ensure!(task.is_none(), "{fault}, as a regression needs; correct it, or see --missing");
            ensure!(
                !mostly_numbers,
                "{fault}, as most are; correct it, or see --missing, or pass --task classification"
            );
            ensure!(
                distinct < rows || !(5..=MOST_CLASSES).contains(&rows),
                "the label, {column}, is different in every row; choose another with --label"
            );
        }
        (None, None) if are_classes(&names) => {}
        (None, None) if are_codes(table, &names) => {}
        (None, _) => return Ok((Target::unscaled(1), markers)),
    }
    ensure!(
        !names.is_past(MOST_CLASSES),
        "the label, {column}, has more than the limit of 4,096 classes; see --label and --task"
    );
    let classes = names.settle(table);
    if task == Some(Task::MultiLabel) {
        ensure!(
            rows > survey.rows || classes.len() != 2 || classes.iter().any(|it| flag(it).is_none()),
            "{column} says yes or no to one label, and has no tags; pass --task binary, or name more such columns in --label"
        );
        if rows <= survey.rows && classes.iter().any(|name| name.contains(' ')) {
            table.notice(format!(
                "the tags in {column} are cut at \"|\", \";\" and \",\", but not at spaces"
            ));
        }
        return Ok((Target::MultiLabel { labels: classes }, markers));
    }
    if let Some(several) = classes.iter().find(|name| name.contains('|') && task.is_none()) {
        let several = quote(several);
        table.notice(format!("{several} is one class; if it is several, pass --task multi-label"));
    }
    if let Some((lone, _)) = names.counts.iter().find(|&&(_, rows)| rows == 1) {
        table.notice(format!("the class {} has only one row; is it mistyped?", quote(lone)));
    }
    Ok((Target::Classification { classes }, markers))
}

/// A label for each of these columns.
fn flags(table: &Table, survey: &Survey, columns: &[usize]) -> Result<Target> {
    ensure!(columns.len() <= MOST_CLASSES, "--label names more than the limit of 4,096 columns");
    for &at in columns {
        let Tally { spellings, declared, .. } = &survey.columns[at];
        let mark = survey.decimal(table, at)?.mark();
        let is_gap = |cell: &str| is_missing(cell) || declared.is_missing(cell, mark);
        if let Some(cell) = spellings.keys().filter(|it| flag(it).is_none() && !is_gap(it)).min() {
            bail!(
                "{} has {}, but each of several labels must be 0 or 1, true or false, or yes or no; for several quantities, train a model for each or save the data as .npz",
                table.column(at),
                quote(cell)
            );
        }
    }
    Ok(Target::MultiLabel { labels: columns.iter().map(|&at| table.name_or_number(at)).collect() })
}

/// Numbers that repeat are classes if some differ only in spelling, as sections 1.1 and 1.10 do.
fn are_codes(table: &Table, names: &Names) -> bool {
    let is_twin = |pair: &&[(String, usize)]| {
        pair.iter().all(|it| it.1 > 1)
            && by_value(&pair[0].0, names.mark) == by_value(&pair[1].0, names.mark)
    };
    let (column, distinct) = (table.column(names.at), names.counts.len());
    if names.is_past(MOST_CLASSES) || 5 * distinct > names.rows() {
        return false;
    }
    let Some([(a, _), (b, _)]) = names.counts.windows(2).find(is_twin) else { return false };
    let outcome = match distinct <= FEW {
        true => "so it is read as classes; if it is a quantity, pass --task regression",
        false => "which are read as one quantity; if they are classes, pass --task classification",
    };
    table.notice(format!(
        "{column} has the equal numbers {} and {}, {outcome}",
        quote(a),
        quote(b)
    ));
    distinct <= FEW
}

/// Whole numbers are classes if there are few of them, or if they count from 0 or 1 and are all
/// about as common.
fn are_classes(names: &Names) -> bool {
    let whole = |(name, _): &(String, _)| parse(name, names.mark).filter(|it| it.fract() == 0.0);
    let Some(numbers) = names.counts.iter().map(whole).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let (distinct, rows) = (numbers.len(), names.rows());
    let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let most = numbers.iter().copied().fold(least, f64::max);
    let are_codes = (least == 0.0 || least == 1.0) && most - least + 1.0 == distinct as f64;
    let rarest = names.counts.iter().map(|&(_, rows)| rows).min().unwrap_or(0);
    if distinct <= FEW {
        2 * distinct <= rows || are_codes && distinct < rows
    } else {
        are_codes && distinct <= MOST_CLASSES && rarest >= 5 && 4 * rarest * distinct >= rows
    }
}
