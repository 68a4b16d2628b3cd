//! Turns a column of labels into classes, numbered in an order that does not depend on the rows'.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

const MOST_CLASSES: usize = 4096;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    /// `7`, `07` and `7.0` are one class.
    Number(i64),
    Text(String),
}

struct Class {
    id: i32,
    first_line: u64,
    rows: usize,
}

#[derive(Default)]
pub struct Labels {
    classes: HashMap<Label, Class>,
    /// Each row's class, numbered in order of appearance.
    rows: Vec<i32>,
}

fn parse(cell: &str) -> Result<Label> {
    ensure!(!cell.is_empty(), "the label is missing");
    match (cell.parse(), cell.parse::<f64>()) {
        (Ok(whole), _) => Ok(Label::Number(whole)),
        (_, Ok(number)) if number.fract() == 0.0 && number.abs() < 1e15 => {
            Ok(Label::Number(number as i64))
        }
        (_, Ok(_)) => bail!("the label {cell} is neither a whole number nor a name"),
        _ => Ok(Label::Text(cell.to_owned())),
    }
}

impl Labels {
    pub fn push(&mut self, cell: &str, line: u64) -> Result<()> {
        let id = self.classes.len() as i32;
        let class =
            self.classes.entry(parse(cell)?).or_insert(Class { id, first_line: line, rows: 0 });
        class.rows += 1;
        self.rows.push(class.id);
        ensure!(
            self.classes.len() <= MOST_CLASSES,
            "the last column has more than {MOST_CLASSES} different labels"
        );
        Ok(())
    }

    /// Whether some row has this label.
    pub fn contains(&self, cell: &str) -> bool {
        parse(cell).is_ok_and(|label| self.classes.contains_key(&label))
    }

    /// Moves the last row to the front.
    pub fn rotate(&mut self) {
        self.rows.rotate_right(1);
    }

    /// Each row's class, and each class's name. If some are `known`, those are the classes.
    pub fn finish(self, known: &[String]) -> Result<(Vec<i32>, Vec<String>)> {
        let mut classes = Vec::from_iter(self.classes);
        classes.sort_by(|(a, _), (b, _)| a.cmp(b));
        ensure!(classes.len() > 1, "every row has the same label, so there is nothing to learn");
        let texts = || {
            classes.iter().filter_map(|(label, class)| {
                if let Label::Text(text) = label { Some((text, class)) } else { None }
            })
        };
        if texts().map(|(_, class)| class.rows).sum::<usize>() * 2 < self.rows.len()
            && let Some((text, class)) = texts().min_by_key(|(_, class)| class.first_line)
        {
            bail!(
                "line {}: the label {} is not a number, as most are",
                class.first_line,
                super::csv::quote(text)
            );
        }
        let name = |label: &Label| match label {
            Label::Number(number) => number.to_string(),
            Label::Text(text) => text.clone(),
        };
        let names = if known.is_empty() {
            classes.iter().map(|(label, _)| name(label)).collect()
        } else {
            known.to_vec()
        };
        let mut numbers = vec![0; classes.len()];
        for (label, class) in &classes {
            numbers[class.id as usize] = number_of(&name(label), &names)
                .with_context(|| format!("line {}", class.first_line))?;
        }
        Ok((self.rows.into_iter().map(|id| numbers[id as usize]).collect(), names))
    }
}

/// The position of a label among a model's classes.
pub fn number_of(label: &str, classes: &[String]) -> Result<i32> {
    let position = classes.iter().position(|class| class == label);
    Ok(position.with_context(|| {
        format!("the model was not trained on the label {}", super::csv::quote(label))
    })? as i32)
}
