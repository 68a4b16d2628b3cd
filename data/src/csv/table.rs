//! A table whose layout is known: its rows of data, and the names of its columns.

use std::cell::RefCell;

use tallygrad_core::Result;

use super::{
    cell::same_name,
    rows::{Row, RowReader, line_at},
};
use crate::message::{bail, counted, listed, named, quote};

pub struct Table<'a> {
    text: &'a str,
    pub delimiter: u8,
    pub width: usize,
    /// The header's cells.
    pub names: Option<Vec<String>>,
    /// Where the first row is, and the first row of data.
    top: usize,
    pub body: usize,
    notices: RefCell<Vec<String>>,
}

impl<'a> Table<'a> {
    /// A table with no header, whose first row is at `top`.
    pub fn new(text: &'a str, delimiter: u8, width: usize, top: usize) -> Self {
        Self { text, delimiter, width, names: None, top, body: top, notices: RefCell::default() }
    }

    /// Calls `each` for every row of data. A header that comes again, as in joined files, is none.
    pub fn for_each(&self, mut each: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut rows = RowReader::new(self.text, self.body, self.delimiter);
        let mut row = Row::default();
        let names = self.names.as_deref().unwrap_or_default();
        let may_repeat = names.len() > 1 && names.concat().contains(char::is_alphabetic);
        while rows.read(&mut row)? {
            if !row.fits(self.width) || row.end == self.text.len() {
                self.check_shape(&row)?;
            }
            if !(may_repeat && row.cells().zip(names).all(|(cell, name)| cell == name)) {
                each(&row)?;
            }
        }
        Ok(())
    }

    fn check_shape(&self, row: &Row) -> Result<()> {
        let raw = self.text[row.start..row.end].trim_matches(['\r', '\n']);
        let opens = raw.split(self.delimiter as char).any(|cell| cell.starts_with('"'));
        if opens
            && raw.matches('"').count() % 2 == 1
            && (raw.contains(['\r', '\n']) || !raw.ends_with('"'))
        {
            bail!("line {} has a quote that is never closed", self.line(row.start));
        }
        if row.fits(self.width) {
            return Ok(());
        }
        let is_short = row.len() < self.width;
        let hint = if is_short && row.end == self.text.len() && !self.text.ends_with(['\r', '\n']) {
            " (is the file truncated?)"
        } else if is_short && self.text[row.end..].trim().is_empty() {
            " (if it is a note or a total below the table, remove it)"
        } else if !is_short && self.delimiter == b',' {
            " (a cell with a comma in it needs quotes)"
        } else {
            ""
        };
        let columns = counted(if is_short { row.len() } else { row.used() }, "column");
        let (line, top) = (self.line(row.start), self.line(self.top));
        bail!("line {line} has {columns}, but line {top} has {}{hint}", self.width)
    }

    /// The line of the row that starts at `start`. It counts from the top, so it is for messages only.
    pub fn line(&self, start: usize) -> usize {
        line_at(self.text.as_bytes(), start)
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
    pub fn place(&self, start: usize, column: usize) -> String {
        format!("line {}, {}", self.line(start), self.column(column))
    }

    /// A column as it can be typed after a flag.
    pub fn argument(&self, column: usize) -> String {
        let name = self.name_or_number(column);
        let is_word = name.len() < 40 && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_found = self.find("", &name).ok() == Some(column);
        if is_word && is_found { name } else { (column + 1).to_string() }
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

    /// Keeps something to tell the user once the file has been read.
    pub fn notice(&self, notice: String) {
        self.notices.borrow_mut().push(notice);
    }

    pub fn into_notices(self, name: &str) -> Vec<String> {
        named(name, self.notices.take())
    }
}
