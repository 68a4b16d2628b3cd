//! Decides what each column of a new table is, and what kind of thing is to be predicted.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    DataFlags, Kind, Schema, Target, Task,
    number::{Mark, category, is_missing, is_missing_number, parse},
    quote,
    schema::Column,
    survey::{Survey, Tally},
    table::{Table, folded},
};
use crate::output::count;

const MOST_CATEGORIES: usize = 1000;
const MOST_CLASSES: usize = 4096;
/// So few different whole numbers are classes, and so few categories may each be rare.
const FEW: usize = 20;

/// The schema, whose fills and regression scaling are still to be fitted.
pub fn schema(
    table: &Table,
    survey: &Survey,
    flags: &DataFlags,
    task: Option<Task>,
) -> Result<Schema> {
    ensure!(
        table.width > 1,
        "the file has one column, but features and a label are needed; if it has more, pass --delimiter"
    );
    let mut ignored = vec![false; table.width];
    table.find_all("--ignore", &flags.read.ignore)?.into_iter().for_each(|at| ignored[at] = true);
    let forced = table.find_all("--categorical", &flags.categorical)?;
    let label = match &flags.read.label {
        Some(name) => table.find("--label", name)?,
        None => {
            ignored.iter().rposition(|ignored| !ignored).context("--ignore names every column")?
        }
    };
    ensure!(!ignored[label], "{} is both the label and in --ignore", table.column(label));

    let mut kinds = Vec::new();
    for (at, &is_ignored) in ignored.iter().enumerate() {
        kinds.push(match () {
            () if at == label => Kind::Label,
            () if is_ignored => Kind::Ignored,
            () if forced.contains(&at) => Kind::Category { categories: vec![], fill: vec![] },
            () => kind(table, &survey.columns[at], at),
        });
    }
    let mut found = distinct(table, survey, &kinds)?;
    for (&at, values) in &found {
        if let Kind::Category { categories, fill } = &mut kinds[at] {
            let (rows, distinct) = (values.rows(), values.counts.len());
            let advice = || format!("leave it out with --ignore {}", table.argument(at));
            ensure!(
                distinct <= MOST_CATEGORIES,
                "{} has more than the limit of 1,000 categories; {}",
                table.column(at),
                advice()
            );
            let is_scattered = distinct > FEW && 2 * distinct > rows
                || distinct == rows && rows == survey.rows && rows > 4;
            ensure!(
                !is_scattered || forced.contains(&at),
                "{} has {distinct} different texts in {rows} rows, like names or dates rather than categories; {}",
                table.column(at),
                advice()
            );
            (*categories, *fill) = (values.sorted(), vec![0.0; distinct]);
        }
    }
    let task = task.or(forced.contains(&label).then_some(Task::Classification));
    let values = found.remove(&label).context("the label was not read")?;
    let target = target(table, &survey.columns[label], label, &values, task)?;
    let columns = kinds.into_iter().enumerate().map(|(at, kind)| Column {
        name: table.named(at).map(str::to_owned),
        kind: if kind.width() == 0 && kind != Kind::Label { Kind::Ignored } else { kind },
    });
    let schema = Schema::new(columns.collect(), target, survey.mark);
    ensure!(schema.width() > 0, "no column is left to be a feature");
    Ok(schema)
}

fn kind(table: &Table, tally: &Tally, at: usize) -> Kind {
    const COUNTERS: [&str; 9] =
        ["id", "index", "idx", "row", "rownames", "no", "no.", "#", "unnamed: 0"];
    // In a file sorted by class, a row's number would give its label away.
    let is_index = match table.named(at) {
        Some(name) => tally.counts_up() && COUNTERS.contains(&folded(name).as_str()),
        None => table.names.is_some() && at == 0,
    };
    if tally.is_empty() {
        if table.named(at).is_some() {
            table.notice(format!("{} has no values, so it is left out", table.column(at)));
        }
        Kind::Ignored
    } else if is_index {
        table.notice(format!("{} only labels the rows, so it is left out", table.column(at)));
        Kind::Ignored
    } else if tally.numbers >= tally.words.count {
        Kind::Number { fill: None }
    } else {
        Kind::Category { categories: vec![], fill: vec![] }
    }
}

/// The different values in a column, up to one more than any limit.
struct Values {
    mark: Mark,
    counts: HashMap<String, usize>,
}

impl Values {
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
    fn join_spellings(&mut self, table: &Table, at: usize) {
        let mut names = self.sorted();
        names.sort_by_key(|name| Reverse(self.counts[name]));
        let (mut usual, mut notices) = (HashMap::new(), [None, None]);
        for name in &names {
            let (common, rows) = (*usual.entry(folded(name)).or_insert(name), self.counts[name]);
            if common == name {
                continue;
            }
            let is_slip = 10 * rows <= self.counts[common];
            let (column, [rare, meant]) =
                (table.column(at), [name, common].map(|name| quote(name)));
            notices[usize::from(is_slip)].get_or_insert(if is_slip {
                format!(
                    "{column}: rare spellings are read as the usual one, such as {rare} as {meant}"
                )
            } else {
                format!("{column} has both {meant} and {rare}, which are kept apart")
            });
            if is_slip {
                self.counts.remove(name);
                self.counts.entry(common.clone()).and_modify(|count| *count += rows);
            }
        }
        notices.into_iter().flatten().for_each(|notice| table.notice(notice));
    }
}

/// The values of the label and of each column of categories.
fn distinct(table: &Table, survey: &Survey, kinds: &[Kind]) -> Result<BTreeMap<usize, Values>> {
    let limit = |kind: &Kind| if *kind == Kind::Label { MOST_CLASSES } else { MOST_CATEGORIES };
    let mut found = BTreeMap::new();
    for (at, kind) in kinds.iter().enumerate() {
        if matches!(kind, Kind::Label | Kind::Category { .. }) {
            found.insert(at, Values { mark: survey.mark_of(table, at)?, counts: HashMap::new() });
        }
    }
    table.for_each(|row| {
        for (&at, Values { mark, counts }) in &mut found {
            let (cell, tally) = (row.cell(at), &survey.columns[at]);
            let is_label = kinds[at] == Kind::Label;
            let is_gap =
                if is_label && tally.words.count == 0 { is_missing_number } else { is_missing };
            if is_gap(cell) || counts.len() > limit(&kinds[at]) {
                continue;
            }
            ensure!(
                !(cell.contains(['\n', '\r'])
                    && cell.contains(table.delimiter as char)
                    && is_label),
                "{}: the label runs over several lines; is a quote left open?",
                table.place(row.start, at)
            );
            let name = category(cell, *mark);
            match counts.get_mut(&*name) {
                Some(count) => *count += 1,
                None => drop(counts.insert(name.into_owned(), 1)),
            }
        }
        Ok(())
    })?;
    // A count that stopped at its limit must stay past it.
    let whole = found.iter_mut().filter(|(at, values)| values.counts.len() <= limit(&kinds[**at]));
    whole.for_each(|(&at, values)| values.join_spellings(table, at));
    Ok(found)
}

fn target(
    table: &Table,
    tally: &Tally,
    at: usize,
    values: &Values,
    task: Option<Task>,
) -> Result<Target> {
    let (column, distinct, rows) = (table.column(at), values.counts.len(), values.rows());
    ensure!(distinct > 0, "the label, {column}, has no values; choose another with --label");
    ensure!(
        distinct > 1,
        "every row has the same label in {column}, so there is nothing to learn; choose another with --label"
    );
    if let Some((start, word)) = &tally.words.first {
        let place =
            || format!("{}: the label {} is not a number", table.place(*start, at), quote(word));
        match task {
            Some(Task::Regression) => bail!("{}, as a regression needs", place()),
            None if tally.numbers > 4 * tally.words.count
                || tally.numbers > tally.words.count && distinct > FEW =>
            {
                bail!("{}, as most are; correct it, or pass --task classification", place())
            }
            _ => ensure!(
                task.is_some() || distinct < rows || !(5..=MOST_CLASSES).contains(&rows),
                "the label, {column}, is different in every row; choose another with --label"
            ),
        }
    } else if task.map_or_else(|| !are_classes(values), |task| task == Task::Regression) {
        return Ok(Target::Regression { shift: 0.0, divisor: 1.0 });
    }
    ensure!(
        distinct <= MOST_CLASSES,
        "the label, {column}, has more than the limit of {} classes; see --label and --task",
        count(MOST_CLASSES)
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
    let [least, most] =
        [f64::min, f64::max].map(|pick| numbers.iter().copied().fold(numbers[0], pick));
    let are_codes = (least == 0.0 || least == 1.0) && most - least + 1.0 == distinct as f64;
    let rarest = values.counts.values().copied().min().unwrap_or(0);
    if distinct <= FEW {
        2 * distinct <= rows || are_codes && distinct < rows
    } else {
        are_codes && distinct <= MOST_CLASSES && rarest >= 5 && 4 * rarest * distinct >= rows
    }
}
