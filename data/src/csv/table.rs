//! A table whose layout is known: where its rows start, and the names of its columns.

use std::cell::RefCell;

use tallygrad_core::Result;

use super::{
    cell::{is_missing_number, is_number, same_name},
    edges::Ending,
    rows::Row,
};
use crate::message::{bail, count, listed, quote};

#[derive(Default)]
pub struct Table {
    pub delimiter: u8,
    pub width: usize,
    /// The header's cells.
    pub names: Option<Vec<String>>,
    /// The header and the units, which come again where files were joined.
    pub heading: Vec<Row>,
    /// The columns that are mostly numbers near the top.
    pub numeric: Vec<usize>,
    /// What a whole cell of the last column looks like.
    pub ending: Ending,
    /// Whether the options settle the layout, so that every row is data.
    pub is_exact: bool,
    /// The line that shows the width, and the one where the data starts.
    pub top: usize,
    pub body: usize,
    pub notices: RefCell<Vec<String>>,
}

/// Cells or rows of one kind.
#[derive(Clone, Default)]
pub struct Seen {
    pub count: usize,
    /// The first one's line, and its cell.
    pub first: Option<(usize, String)>,
}

impl Seen {
    pub fn add(&mut self, line: usize, cell: &str) {
        self.count += 1;
        self.first.get_or_insert_with(|| (line, cell.to_owned()));
    }
}

/// The cells that are not missing.
pub struct Counts {
    pub numbers: usize,
    pub words: usize,
}

impl Counts {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let present = Vec::from_iter(cells.filter(|cell| !is_missing_number(cell)));
        let numbers = present.iter().filter(|cell| is_number(cell)).count();
        Self { numbers, words: present.len() - numbers }
    }
}

impl Table {
    /// What a row has in the columns of numbers.
    pub fn counts(&self, row: &Row) -> Counts {
        Counts::of(self.numeric.iter().map(|&column| row.cell(column)))
    }

    /// Whether a row starts with a word where a number should be.
    pub fn starts_oddly(&self, row: &Row) -> bool {
        self.numeric.first() == Some(&0) && Counts::of(row.cells().take(1)).words > 0
    }

    /// Whether a row starts as a comment does, and could not be data.
    pub fn is_comment(&self, row: &Row) -> bool {
        if row.marked().is_none() || self.is_exact || is_missing_number(row.cell(0)) {
            return false;
        }
        let Counts { numbers, words } = self.counts(row);
        let is_remark = row.is_remark() && (!self.numeric.is_empty() || self.width > row.filled());
        // A category can start with the rarer marks, as `% of GDP` does.
        let is_category = numbers > 0 && row.cell(0).starts_with(['%', ';']);
        is_remark && !is_category
            || !row.fits(self.width)
            || self.starts_oddly(row)
            || words > numbers
    }

    pub fn name_or_number(&self, column: usize) -> String {
        self.named(column).map_or_else(|| (column + 1).to_string(), str::to_owned)
    }

    pub fn named(&self, column: usize) -> Option<&str> {
        self.names.as_ref().map(|names| names[column].as_str()).filter(|name| !name.is_empty())
    }

    /// A column, for a message.
    pub fn column(&self, column: usize) -> String {
        let name = self.named(column).map(|name| format!(" ({})", quote(name)));
        format!("column {}{}", column + 1, name.unwrap_or_default())
    }

    /// A cell, for a message.
    pub fn place(&self, line: usize, column: usize) -> String {
        format!("line {line}, {}", self.column(column))
    }

    /// A column as it can be typed after a flag.
    pub fn argument(&self, column: usize) -> String {
        let name = self.name_or_number(column);
        let is_word = name.len() < 40 && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_found = self.find("", &name).ok() == Some(column);
        if is_word && is_found { name } else { (column + 1).to_string() }
    }

    /// A column as a schema remembers it.
    pub fn reference(&self, column: usize) -> String {
        let name = self.named(column).filter(|name| self.find("", name).ok() == Some(column));
        name.map_or_else(|| (column + 1).to_string(), str::to_owned)
    }

    /// The column that a flag names: exactly, but for its case, or by its number.
    pub fn find(&self, flag: &str, wanted: &str) -> Result<usize> {
        let wanted = wanted.trim();
        for same in [|a: &str, b: &str| a == b, same_name] {
            let has_name =
                |&column: &usize| self.named(column).is_some_and(|name| same(name, wanted));
            match Vec::from_iter((0..self.width).filter(has_name))[..] {
                [] => {}
                [column] => return Ok(column),
                [first, second, ..] => bail!(
                    "{flag}: columns {} and {} are both called {}; give the number of one",
                    first + 1,
                    second + 1,
                    quote(wanted)
                ),
            }
        }
        match wanted.parse::<usize>() {
            Ok(number @ 1..) if number <= self.width => Ok(number - 1),
            _ => bail!("{flag}: there is no column {}; {}", quote(wanted), self.listing()),
        }
    }

    /// The columns in `lists`, each of which is one name or several with commas between them.
    pub fn find_all(&self, flag: &str, lists: &[String]) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for list in lists {
            if let Ok(column) = self.find(flag, list) {
                found.push(column);
                continue;
            }
            for name in list.split(',').filter(|name| !name.trim().is_empty()) {
                found.push(self.find(flag, name)?);
            }
        }
        Ok(found)
    }

    /// Says which columns there are.
    pub fn listing(&self) -> String {
        let Some(names) = &self.names else {
            return format!("the file has no header, so its columns are 1 to {}", self.width);
        };
        format!("the file has {}", listed(names.iter().map(|name| quote(name))))
    }

    /// Keeps something to tell the user, once, when the file has been read.
    pub fn notice(&self, notice: String) {
        let mut notices = self.notices.borrow_mut();
        if !notices.iter().rev().take(64).any(|known| *known == notice) {
            notices.push(notice);
        }
    }

    /// Keeps only the first few notices of something that is done for each column.
    pub fn briefly(&self, work: impl FnOnce()) {
        let most = self.notices.borrow().len() + 8;
        work();
        let mut notices = self.notices.borrow_mut();
        if let Some(more @ 2..) = notices.len().checked_sub(most) {
            notices.truncate(most);
            notices.push(format!("and {} more notices like these", count(more)));
        }
    }

    /// Keeps no notice of something that is only tried.
    pub fn quietly<T>(&self, work: impl FnOnce() -> T) -> T {
        let (before, result) = (self.notices.take(), work());
        self.notices.replace(before);
        result
    }
}
