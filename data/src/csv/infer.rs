//! Decides what each column of a new table is, and what kind of thing is to be predicted.

use std::{cmp::Reverse, collections::HashMap};

use tallygrad_core::Result;

use super::{
    cell::{category, folded, is_missing, is_missing_number, parse},
    matching,
    survey::{Survey, Tally},
    table::Table,
};
use crate::{
    message::{bail, ensure, invalid, quote},
    schema::{Column, Kind, Mark, Schema, Target, Task},
    source::{Options, Purpose},
};

const MOST_CATEGORIES: usize = 1000;
const MOST_CLASSES: usize = 4096;
/// So few different whole numbers are classes, and so few categories may each be rare.
const FEW: usize = 20;

/// The schema, whose fills and regression scaling are still to be fitted.
pub fn schema(table: &Table, survey: &Survey, options: &Options) -> Result<Schema> {
    ensure!(
        table.width > 1,
        "the file has one column, but features and a label are needed; if it has more, pass --delimiter"
    );
    let ignored = table.find_all("--ignore", &options.ignore)?;
    let forced = table.find_all("--categorical", &options.categorical)?;
    let label = match &options.label {
        Some(name) => table.find("--label", name)?,
        None => (0..table.width)
            .rfind(|at| !ignored.contains(at))
            .ok_or_else(|| invalid("--ignore names every column"))?,
    };
    ensure!(!ignored.contains(&label), "{} is both the label and in --ignore", table.column(label));

    let (mut columns, mut named) = (Vec::new(), Vec::new());
    for (at, tally) in survey.columns.iter().enumerate() {
        let is_forced = forced.contains(&at);
        let kind = if at == label {
            Kind::Label
        } else if ignored.contains(&at) || !is_forced && is_useless(table, tally, at) {
            Kind::Ignored
        } else if !is_forced && tally.is_numeric() {
            Kind::Number { fill: None }
        } else {
            Kind::Category { categories: Vec::new(), fill: Vec::new() }
        };
        if matches!(kind, Kind::Label | Kind::Category { .. }) {
            let mark = survey.mark_of(table, at)?;
            named.push(Values { at, is_label: at == label, mark, counts: HashMap::new() });
        }
        columns.push(Column { name: table.named(at).map(str::to_owned), kind });
    }
    count_values(table, survey, &mut named)?;
    let labels = named.remove(named.partition_point(|values| values.at < label));
    let is_imported = !options.inputs.is_empty();
    for values in named {
        let (at, is_forced) = (values.at, forced.contains(&values.at));
        ensure!(
            is_forced || !is_imported,
            "{} is text, but the model takes numbers; leave it out with --ignore {}",
            table.column(at),
            table.argument(at)
        );
        columns[at].kind = categories(table, survey, &values, is_forced)?;
    }
    let task = options.task.or(forced.contains(&label).then_some(Task::Classification));
    let mut target = target(table, &survey.columns[label], &labels, task)?;
    if is_imported
        && !options.new_classes
        && let Target::Classification { classes } = target
    {
        let notice;
        (target, notice) = Target::of_outputs(classes)?;
        notice.into_iter().for_each(|notice| table.notice(notice));
    }
    let schema = Schema::new(columns, target, survey.mark);
    ensure!(schema.width() > 0, "no column is left to be a feature");
    Ok(schema)
}

/// The `old` schema's features, with a label and a target that are inferred from this table.
pub fn relabelled(
    table: &Table,
    survey: &Survey,
    old: &Schema,
    options: &Options,
) -> Result<Schema> {
    let places = matching::places(table, old, Purpose::Prediction, options)?;
    let has = |kind: fn(&Kind) -> bool, at: usize| {
        places.iter().zip(&old.columns).any(|(place, it)| *place == Some(at) && kind(&it.kind))
    };
    let ignored = table.find_all("--ignore", &options.ignore)?;
    let is_old = |at: &usize| table.named(*at).map(folded) == old.label().map(folded);
    let free =
        Vec::from_iter((0..table.width).filter(|&at| !has(|_| true, at) && !ignored.contains(&at)));
    let at = match &options.label {
        Some(name) => table.find("--label", name)?,
        None => *free.iter().rfind(|at| is_old(at)).or(free.last()).ok_or_else(|| {
            invalid("the model's features leave no column for the label; see --label")
        })?,
    };
    ensure!(
        !has(|kind| kind.width() > 0, at),
        "the label, {}, is one of the model's features",
        table.column(at)
    );
    let mark = survey.mark_of(table, at)?;
    let mut labels = [Values { at, is_label: true, mark, counts: HashMap::new() }];
    count_values(table, survey, &mut labels)?;
    let mut schema = old.clone();
    schema.target = target(table, &survey.columns[at], &labels[0], options.task)?;
    for (column, place) in schema.columns.iter_mut().zip(places) {
        if column.kind == Kind::Label {
            column.name = table.named(at).map(str::to_owned);
        } else if place == Some(at) {
            column.name = None;
        }
    }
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

/// The different values in the label's column or in one of categories, up to one past its limit.
struct Values {
    at: usize,
    is_label: bool,
    mark: Mark,
    counts: HashMap<String, usize>,
}

impl Values {
    fn is_past_limit(&self) -> bool {
        self.counts.len() > if self.is_label { MOST_CLASSES } else { MOST_CATEGORIES }
    }

    fn rows(&self) -> usize {
        self.counts.values().sum()
    }

    /// Numbers by value and then words, so that the order of the rows does not matter.
    fn sorted(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.counts.keys().cloned());
        let value =
            |name: &str| name.parse().ok().filter(|x: &f64| x.is_finite()).unwrap_or(f64::INFINITY);
        names.sort_by(|a, b| value(a).total_cmp(&value(b)).then(a.cmp(b)));
        names
    }

    /// Takes a rare spelling for a slip. Two common ones, such as `a` and `A`, may be meant to differ.
    fn join_spellings(&mut self, table: &Table) {
        let (column, mut names) = (table.column(self.at), self.sorted());
        names.sort_by_key(|name| Reverse(self.counts[name]));
        let (mut usual, mut apart, mut slip) = (HashMap::new(), None, None);
        for name in &names {
            let (common, rows) = (*usual.entry(folded(name)).or_insert(name), self.counts[name]);
            if common == name {
                continue;
            }
            let (rare, meant) = (quote(name), quote(common));
            if 10 * rows > self.counts[common] {
                apart.get_or_insert(format!(
                    "{column} has both {meant} and {rare}, which are kept apart"
                ));
                continue;
            }
            slip.get_or_insert(format!(
                "{column}: rare spellings are read as the usual one, such as {rare} as {meant}"
            ));
            self.counts.remove(name);
            self.counts.entry(common.clone()).and_modify(|count| *count += rows);
        }
        apart.into_iter().chain(slip).for_each(|notice| table.notice(notice));
    }
}

fn count_values(table: &Table, survey: &Survey, columns: &mut [Values]) -> Result<()> {
    table.for_each(|row| {
        for values in columns.iter_mut().filter(|values| !values.is_past_limit()) {
            let cell = row.cell(values.at);
            let is_numeric = values.is_label && survey.columns[values.at].words.count == 0;
            if is_missing(cell) || is_numeric && is_missing_number(cell) {
                continue;
            }
            ensure!(
                !(values.is_label
                    && cell.contains(['\n', '\r'])
                    && cell.contains(table.delimiter as char)),
                "{}: the label runs over several lines; is a quote left open?",
                table.place(row.start, values.at)
            );
            let name = category(cell, values.mark);
            match values.counts.get_mut(&*name) {
                Some(count) => *count += 1,
                None => drop(values.counts.insert(name.into_owned(), 1)),
            }
        }
        Ok(())
    })?;
    // A count that stopped at its limit must stay past it.
    for values in columns.iter_mut().filter(|values| !values.is_past_limit()) {
        values.join_spellings(table);
    }
    Ok(())
}

fn categories(table: &Table, survey: &Survey, values: &Values, is_forced: bool) -> Result<Kind> {
    let (distinct, rows) = (values.counts.len(), values.rows());
    let is_scattered = distinct > FEW && 2 * distinct > rows
        || distinct == rows && rows == survey.rows && rows > 4;
    let fault = if values.is_past_limit() {
        "more than the limit of 1,000 categories".into()
    } else if is_scattered && !is_forced {
        format!(
            "{distinct} different texts in {rows} rows, like names or dates rather than categories"
        )
    } else if distinct == 0 {
        return Ok(Kind::Ignored);
    } else {
        return Ok(Kind::Category { categories: values.sorted(), fill: vec![0.0; distinct] });
    };
    let (column, argument) = (table.column(values.at), table.argument(values.at));
    bail!("{column} has {fault}; leave it out with --ignore {argument}")
}

fn target(table: &Table, tally: &Tally, values: &Values, task: Option<Task>) -> Result<Target> {
    let (column, distinct, rows) = (table.column(values.at), values.counts.len(), values.rows());
    ensure!(distinct > 0, "the label, {column}, has no values; choose another with --label");
    ensure!(
        distinct > 1,
        "every row has the same label in {column}, so there is nothing to learn; choose another with --label"
    );
    if let Some((start, word)) = &tally.words.first {
        let mostly_numbers = tally.numbers > 4 * tally.words.count
            || tally.numbers > tally.words.count && distinct > FEW;
        let fault = || {
            format!("{}: the label {} is not a number", table.place(*start, values.at), quote(word))
        };
        match task {
            Some(Task::Regression) => bail!("{}, as a regression needs", fault()),
            None if mostly_numbers => {
                bail!("{}, as most are; correct it, or pass --task classification", fault())
            }
            None if distinct == rows && (5..=MOST_CLASSES).contains(&rows) => {
                bail!("the label, {column}, is different in every row; choose another with --label")
            }
            _ => {}
        }
    } else if task.map_or_else(|| !are_classes(values), |task| task == Task::Regression) {
        return Ok(Target::unscaled(1));
    }
    ensure!(
        !values.is_past_limit(),
        "the label, {column}, has more than the limit of 4,096 classes; see --label and --task"
    );
    let classes = values.sorted();
    if let Some(lone) = classes.iter().find(|class| values.counts[*class] == 1) {
        table.notice(format!("the class {} has only one row; is it mistyped?", quote(lone)));
    }
    Ok(Target::Classification { classes })
}

/// Whole numbers are classes if there are few of them, or if they count from 0 or 1 and are all
/// about as common.
fn are_classes(values: &Values) -> bool {
    let whole = |name: &String| parse(name, Mark::Point).filter(|number| number.fract() == 0.0);
    let Some(numbers) = values.counts.keys().map(whole).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let (distinct, rows) = (numbers.len(), values.rows());
    let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let most = numbers.iter().copied().fold(least, f64::max);
    let are_codes = (least == 0.0 || least == 1.0) && most - least + 1.0 == distinct as f64;
    let rarest = values.counts.values().copied().min().unwrap_or(0);
    if distinct <= FEW {
        2 * distinct <= rows || are_codes && distinct < rows
    } else {
        are_codes && distinct <= MOST_CLASSES && rarest >= 5 && 4 * rarest * distinct >= rows
    }
}
