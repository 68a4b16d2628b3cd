//! A CSV or TSV file whose delimiter, header and width have been found.

use std::cell::RefCell;

use anyhow::{Context, Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

use super::{
    ReadFlags, Schema,
    header::{Finder, Top},
    quote,
    sniff::{Row, Rows, Sample},
    text::{ends_line, line_at},
};

pub struct Table {
    /// What messages call the file.
    pub title: String,
    text: String,
    pub delimiter: u8,
    pub width: usize,
    /// The header's cells.
    pub names: Option<Vec<String>>,
    /// Where the first row is, and the first row of data.
    top: usize,
    body: usize,
    notices: RefCell<Vec<String>>,
}

impl Table {
    pub fn new(
        title: String,
        text: String,
        flags: &ReadFlags,
        schema: Option<&Schema>,
    ) -> Result<Self> {
        let (start, sample) = sample(&text, flags, schema)?;
        ensure!(!sample.rows.is_empty(), "the file has no rows");
        let whole = sample.rows.iter().filter(|row| row.len() == sample.len);
        let mut width = whole.map(Row::used).max().unwrap_or(0);
        let Top { first, is_header, is_guess } =
            Finder::new(&text, &sample, width).find(flags.skip.is_none(), flags.header, schema)?;
        let (row, below) = (&sample.rows[first], &sample.rows[first + 1..]);

        let mut names = Vec::from_iter(row.cells().take(row.used()).map(str::to_owned));
        if is_header && row.len() + 1 == sample.len && width == sample.len && has_row_names(below) {
            names.insert(0, String::new());
        } else if is_header && !row.fits(width) {
            // The rows that do not fit the header are the ones to blame.
            width = row.used();
        }
        names.resize(width, String::new());
        let table = Self {
            title,
            delimiter: sample.delimiter,
            width,
            names: is_header.then_some(names),
            top: row.start,
            body: if is_header { row.end } else { row.start },
            notices: RefCell::default(),
            text,
        };
        let line = table.line(row.start);
        if first > 0 {
            let from = table.line(start);
            table.notice(format!(
                "the table starts at line {line}; the text from line {from} on is read as a title (see --skip)"
            ));
        }
        if is_guess {
            table.notice(format!(
                "line {line} is read as a header, though it has numbers; if it is data, pass --header no"
            ));
        }
        Ok(table)
    }

    /// Calls `each` for every row of data. A header that comes again, as in joined files, is none.
    pub fn for_each(&self, mut each: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let (mut rows, mut row) =
            (Rows::new(&self.text, self.body, self.delimiter), Row::default());
        let has_words =
            |names: &&Vec<String>| names.iter().any(|name| name.contains(char::is_alphabetic));
        let header = self.names.as_ref().filter(|names| names.len() > 1).filter(has_words);
        while rows.read(&mut row)? {
            if !row.fits(self.width) || row.end == self.text.len() {
                self.check_shape(&row)?;
            }
            if !header.is_some_and(|names| row.cells().zip(names).all(|(cell, name)| cell == name))
            {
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
        let hint = match row.len() < self.width {
            _ if row.fits(self.width) => return Ok(()),
            true if row.end == self.text.len() && !self.text.ends_with(['\r', '\n']) => {
                " (is the file truncated?)"
            }
            true if self.text[row.end..].trim().is_empty() => {
                " (if it is a note or a total below the table, remove it)"
            }
            false if self.delimiter == b',' => " (a cell with a comma in it needs quotes)",
            _ => "",
        };
        let len = if row.len() < self.width { row.len() } else { row.used() };
        bail!(
            "line {} has {}, but line {} has {}{hint}",
            self.line(row.start),
            crate::output::counted(len, "column"),
            self.line(self.top),
            self.width
        )
    }

    /// The line of the row that starts at `start`. It counts from the top, so it is for messages only.
    pub fn line(&self, start: usize) -> usize {
        line_at(self.text.as_bytes(), start)
    }

    /// A column's name, or else its number.
    pub fn name(&self, column: usize) -> String {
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
        let is_word =
            |name: &&str| name.len() < 40 && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let name = self
            .named(column)
            .filter(is_word)
            .filter(|name| self.find("", name).ok() == Some(column));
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
        let number = wanted.parse().ok().filter(|number| (1..=self.width).contains(number));
        number.map(|number: usize| number - 1).with_context(|| {
            format!("{flag}: there is no column {}; {}", quote(wanted), self.listing())
        })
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
        const SHOWN: usize = 12;
        let Some(names) = &self.names else {
            return format!("the file has no header, so its columns are 1 to {}", self.width);
        };
        let shown = Vec::from_iter(names.iter().take(SHOWN).map(|name| quote(name))).join(", ");
        match names.len().saturating_sub(SHOWN) {
            0 => format!("the file has {shown}"),
            more => format!("the file has {shown} and {more} more"),
        }
    }

    /// Keeps something to tell the user once the file has been read.
    pub fn notice(&self, notice: String) {
        self.notices.borrow_mut().push(notice);
    }

    pub fn into_notices(self) -> Vec<String> {
        self.notices.into_inner()
    }
}

/// Where the rows start, and the first of them.
fn sample(text: &str, flags: &ReadFlags, schema: Option<&Schema>) -> Result<(usize, Sample)> {
    let after = |start: usize, lines: usize| {
        let mut ends = (start..text.len()).filter(|&at| ends_line(text.as_bytes(), at));
        lines.checked_sub(1).map_or(start, |last| ends.nth(last).map_or(text.len(), |end| end + 1))
    };
    let (mut start, mut delimiter) = (after(0, flags.skip.unwrap_or(0)), flags.delimiter);
    let first = text[start..after(start, 1)].trim_end_matches(['\r', '\n']);
    // Excel takes the delimiter from such a line.
    if let &[b's', b'e', b'p', b'=', mark] = first.trim_matches('"').as_bytes() {
        (start, delimiter) = (after(start, 1), delimiter.or(Some(mark)));
    }
    // Under the name of a model's only feature, commas can only be within numbers.
    if let Some([only]) = schema.map(|schema| Vec::from_iter(schema.features())).as_deref()
        && only.name.as_deref().is_some_and(|name| same_name(name, first.trim().trim_matches('"')))
    {
        delimiter = delimiter.or(Some(b'\t'));
    }
    let sample =
        delimiter.map_or_else(|| Sample::best(text, start), |mark| Sample::with(text, start, mark));
    Ok((start, sample?))
}

/// R writes no name over its column of row names, which all differ.
fn has_row_names(rows: &[Row]) -> bool {
    let names: std::collections::HashSet<_> = rows.iter().map(|row| row.cell(0)).collect();
    names.len() == rows.len()
        && !names.iter().any(|name| name.contains('.') && name.parse::<f64>().is_ok())
}

/// A name without its case, its runs of spaces and the differences between forms of one letter.
pub fn folded(name: &str) -> String {
    // By way of capitals, so that `ß` matches `SS`, and `ς` matches `Σ`.
    let name = Vec::from_iter(name.split_whitespace()).join(" ").to_lowercase();
    name.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfkc().collect()
}

pub fn same_name(a: &str, b: &str) -> bool {
    a == b || folded(a) == folded(b)
}
