//! Finds the table in the start of a text: its delimiter, its width, and its header among titles,
//! comments, units and data.

use std::collections::{HashMap, HashSet};

use tallygrad_core::Result;

use super::{
    cell::{is_missing_number, is_number, is_unit, name_key, same_name},
    edges::{Ending, lacks_start},
    rows::{Cursor, Row, Splitter},
    table::{Counts, Table},
    text::Text,
};
use crate::{
    message::{ensure, quote},
    schema::{Kind, Schema},
    source::{Options, Purpose},
};

const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
/// The most rows of titles that are looked through, besides the comments and the narrow ones.
const MOST_TITLES: usize = 40;
/// The most rows of numbers above a header.
const MOST_STRAYS: usize = 8;
const MOST_COMMENTS: usize = 10_000;
/// The most rows that are too few to show which columns have numbers.
const FEW_ROWS: usize = 2;

/// Whether enough of a text has been read to find the table in it.
pub fn has_enough(text: &Text) -> bool {
    let len = text.buffer.len() - text.cursor.at;
    let lines = || memchr::memchr2_iter(b'\n', b'\r', text.buffer.as_bytes()).take(16).count();
    text.is_whole || len >= 2 * SAMPLE_BYTES && (len >= 32 * SAMPLE_BYTES || lines() == 16)
}

pub fn find(
    text: &Text,
    schema: Option<&Schema>,
    purpose: Purpose,
    options: &Options,
) -> Result<Table> {
    let mut sample = Sample::take(text, schema, options)?;
    ensure!(!sample.rows.is_empty(), "the file has no rows");
    let Options { delimiter, decimal, header, skip, .. } = options;
    sample.table.is_exact =
        delimiter.is_some() && decimal.is_some() && header.is_some() && skip.is_some();
    let (first, role) = sample.top(schema, options)?;
    let (from, line) = (sample.rows[0].line, sample.rows[first].line);
    if first > 0 {
        sample.table.notice(format!(
            "the table starts at line {line}; the text from line {from} on is read as a title (see --skip)"
        ));
    }
    if role == Role::LikelyHeader {
        sample.table.notice(format!(
            "line {line} is read as a header, though it has numbers; if it is data, pass --header no"
        ));
    }
    sample.rows.drain(..first);
    if role == Role::Data {
        // The sample lacks the rows of empty cells, which a prediction answers too.
        sample.table.body = if first == 0 { sample.start.line } else { line };
        sample.skip_cut_row(options);
    } else {
        // Labelled rows are judged as training judged them, so that both pass over the same lines.
        let is_judged = purpose != Purpose::Prediction && sample.rows.len() > 1 + FEW_ROWS;
        sample.take_header(schema.filter(|_| !is_judged));
        sample.skip_units(options);
        sample.skip_tail();
    }
    if !sample.table.is_exact {
        let last = sample.table.width.saturating_sub(1);
        sample.table.ending = Ending::of(&sample.column(0, last));
    }
    Ok(sample.table)
}

/// What a table's first row is.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Header,
    /// It could well be data.
    LikelyHeader,
    Data,
}

/// The first rows of a text, as one delimiter cuts them.
struct Sample<'a> {
    text: &'a Text<'a>,
    start: Cursor,
    /// None is blank.
    rows: Vec<Row>,
    /// The most common number of cells in a row. The table's width lacks the empty ones at the end.
    len: usize,
    table: Table,
}

/// Whether a row says nothing of how the table is cut.
fn is_aside(row: &Row) -> bool {
    row.is_remark() || row.len() == 1 && row.marked().is_some()
}

impl<'a> Sample<'a> {
    fn take(text: &'a Text, schema: Option<&Schema>, options: &Options) -> Result<Self> {
        let (mut start, mut next) = (text.cursor, text.cursor);
        let rest = start.rest(&text.buffer);
        let first = rest.split(['\r', '\n']).next().unwrap_or_default();
        // Excel takes the delimiter from such a line.
        if let &[b's', b'e', b'p', b'=', mark] = first.trim_matches('"').as_bytes() {
            next.skip_line(&text.buffer, text.is_whole)?;
            return Self::cut(text, next, options.delimiter.unwrap_or(mark));
        }
        if let Some(delimiter) = options.delimiter {
            return Self::cut(text, start, delimiter);
        }
        // Under the name of a model's only feature, commas can only be within numbers.
        if let Some([only]) = schema.map(|schema| Vec::from_iter(schema.features())).as_deref()
            && let Some(name) = &only.name
            && same_name(name, first.trim().trim_matches('"'))
        {
            return Self::cut(text, start, b'\t');
        }
        // Commas come last among equals, since they can be decimal marks too.
        let mut best = Self::cut(text, start, b',')?;
        for &delimiter in b"|;\t".iter().filter(|delimiter| rest.as_bytes().contains(delimiter)) {
            best = std::cmp::max_by_key(best, Self::cut(text, start, delimiter)?, Self::merit);
        }
        // A mark that only comments have cuts nothing.
        if best.len == 1 && best.table.delimiter != b',' && best.rows.iter().any(is_aside) {
            return Self::cut(text, start, b',');
        }
        Ok(best)
    }

    fn cut(text: &'a Text, start: Cursor, delimiter: u8) -> Result<Self> {
        let (mut splitter, mut cursor) = (Splitter::new(delimiter), start);
        let (mut rows, mut row, mut count) = (Vec::new(), Row::default(), 0);
        while (count < 8 || count < SAMPLE_ROWS && cursor.at - start.at < SAMPLE_BYTES)
            && rows.len() < MOST_COMMENTS
            && splitter.read(&text.buffer, text.is_whole, &mut cursor, &mut row)?
        {
            if row.used() > 0 {
                count += usize::from(!is_aside(&row));
                rows.push(row.clone());
            }
        }
        let plain = Vec::from_iter(rows.iter().filter(|row| count == 0 || !is_aside(row)));
        let of_len = |len: usize| plain.iter().filter(move |row| row.len() == len);
        // Between equals, a row that the end of the file has cut is the one to lose.
        let lens = plain.iter().take(SAMPLE_ROWS).filter(|row| !row.is_unended || count < 3);
        let len = lens.map(|row| row.len()).max_by_key(|&len| of_len(len).count()).unwrap_or(1);
        let width = of_len(len).map(|row| row.used()).max().unwrap_or(1);

        let whole = Vec::from_iter(plain.iter().filter(|row| row.fits(width)));
        let later = &whole[(whole.len() / 2).max(whole.len().saturating_sub(25))..];
        let is_numeric = |&column: &usize| {
            let Counts { numbers, words } = Counts::of(later.iter().map(|row| row.cell(column)));
            numbers > words
        };
        let numeric = (0..width).filter(is_numeric).collect();
        let table = Table { delimiter, width, numeric, ..Table::default() };
        Ok(Self { text, start, rows, len, table })
    }

    /// The best delimiter gives the most rows one length, and then the most numbers.
    fn merit(&self) -> impl Ord + use<> {
        let plain = || self.rows.iter().filter(|row| !is_aside(row));
        let whole = || plain().filter(|row| row.len() == self.len);
        // A row or two more may only mean that a title has this mark in it.
        let is_even = 10 * whole().count() >= 9 * plain().count();
        (self.len > 1, is_even, Counts::of(whole().flat_map(Row::cells)).numbers, whole().count())
    }

    /// The row at which the table starts, and what it is.
    fn top(&self, schema: Option<&Schema>, options: &Options) -> Result<(usize, Role)> {
        let (width, mut titles) = (self.table.width, 0);
        let is_within = |row: &&Row| {
            titles += usize::from(!is_aside(row) && row.len() >= width);
            titles <= MOST_TITLES
        };
        let reach =
            if options.skip.is_none() { self.rows.iter().take_while(is_within).count() } else { 1 };
        let rows = &self.rows[..reach];
        if let Some(schema) = schema.filter(|_| options.header != Some(false))
            && let Some(first) = rows.iter().position(|row| names_features(row, schema))
        {
            // A line above the header may repeat the features' names, so training's choice comes first.
            let chosen = self.top(None, options).ok().map(|(at, _)| at);
            let chosen = chosen.filter(|&at| names_features(&rows[at], schema));
            return Ok((chosen.unwrap_or(first), Role::Header));
        }
        if let Some(first) = self.late_header(rows).filter(|_| options.header != Some(false)) {
            return Ok((first, Role::Header));
        }
        // Of the rows above the first one of numbers, the first that is most like a header is that.
        let data = rows.iter().position(|row| self.is_data(row));
        let above = (0..data.unwrap_or(rows.len())).filter(|&at| !self.is_title(&rows[at]));
        let above =
            above.filter(|&at| options.header != Some(false) || rows[at].marked().is_none());
        let is_wide = |at: &usize| rows[*at].len() + 1 >= width;
        let first = match data {
            Some(data) => {
                let likeness = |at: &usize| (is_wide(at), self.likeness(*at, options));
                above.rev().max_by_key(likeness).unwrap_or(data)
            }
            None => {
                // Names such as `Q1: age` look like settings, but no header follows them.
                let is_header = |at: usize| matches!(self.judge(at), Ok(Role::Header));
                let mut wide = above.filter(is_wide);
                let top = wide.clone().next().unwrap_or(0);
                let plain = wide.find(|&at| !is_preamble(&rows[at])).unwrap_or(0);
                if plain > top && options.header != Some(false) && !is_header(plain) {
                    top
                } else {
                    plain
                }
            }
        };
        let mut role = match options.header {
            Some(true) => Role::Header,
            Some(false) => Role::Data,
            None => self.judge(first)?,
        };
        // A model knows its columns' names, so there is no need to guess.
        if let Some(schema) = schema.filter(|it| role == Role::LikelyHeader && it.label().is_some())
        {
            role = if has_names(&rows[first], schema) { Role::Header } else { Role::Data };
        }
        // Only a header shows for sure that a row with numbers above it is no part of the table.
        let is_part = |row: &Row| {
            let is_title = self.table.is_comment(row) || !row.fits(width) && self.is_title(row);
            role == Role::Data && row.cells().any(is_number) && !is_title
        };
        Ok((rows[..first].iter().position(is_part).unwrap_or(first), role))
    }

    /// A header below a few rows with numbers: a logger's calibration, or what was left in a serial
    /// port's buffer when the device restarted.
    fn late_header(&self, rows: &[Row]) -> Option<usize> {
        let table = &self.table;
        let is_names = |row: &Row| {
            let is_name =
                |cell: &&str| !is_missing_number(cell) && !is_number(cell) && !is_unit(cell);
            let names = HashSet::<_>::from_iter(row.cells().filter(is_name));
            row.fits(table.width) && row.marked().is_none() && names.len() == table.width
        };
        let has_numbers = |row: &Row| {
            let Counts { numbers, words } = table.counts(row);
            numbers > words && row.fits(table.width) && !table.is_comment(row)
        };
        let stray = rows.iter().position(has_numbers)?;
        let at = stray + rows[stray..].iter().take(MOST_STRAYS + 1).position(is_names)?;
        // A row of words within a table that has begun is a fault, and a name is no category.
        let may_be_header =
            |row: &Row| row.fits(table.width) && !self.is_title(row) && !is_preamble(row);
        let has_begun = rows[..stray].iter().any(may_be_header)
            && rows[stray..at].iter().any(|row| self.is_data(row));
        let (header, below) = (&rows[at], &self.rows[at + 1..]);
        let shares = |row: &Row| {
            has_numbers(row) && row.cells().zip(header.cells()).any(|(cell, name)| cell == name)
        };
        let is_copy = |row: &Row| row.cells().eq(header.cells());
        let is_new = !below.iter().any(shares) && !rows[..at].iter().any(is_copy);
        (table.width > 1 && !has_begun && is_new && below.len() > at - stray).then_some(at)
    }

    /// How much a row above the data is like a header, by what counts most.
    fn likeness(&self, at: usize, options: &Options) -> impl Ord + use<> {
        let (row, label) = (&self.rows[at], options.label.as_deref());
        (
            label.is_some_and(|label| {
                !is_number(label) && row.cells().any(|it| same_name(it, label))
            }),
            row.used() <= self.table.width,
            2 * row.cells().filter(|cell| is_unit(cell)).count() <= row.filled(),
            !is_preamble(row),
            !self.table.is_comment(row) || row.cell(0).len() == 1,
            row.filled(),
            self.rows.get(at + 1).is_some_and(|next| next.line == row.next_line),
        )
    }

    fn is_data(&self, row: &Row) -> bool {
        let Counts { numbers, words } = self.table.counts(row);
        let is_text = self.is_title(row) || self.table.is_comment(row);
        row.fits(self.table.width) && numbers > 0 && words == 0 && !is_text
    }

    /// A title fills at most half of the table's width, and starts with words. A comment is one too,
    /// unless it has a name for each column, as `numpy.savetxt` writes them.
    fn is_title(&self, row: &Row) -> bool {
        let width = self.table.width;
        let is_narrow = 2 * row.filled() <= width && !is_number(row.first());
        let fullest = || self.rows.iter().map(Row::filled).max().unwrap_or(0);
        let has_values =
            || self.table.is_comment(row) && row.marked().is_some_and(|it| is_number(it.trim()));
        is_narrow && 2 * row.filled() <= fullest()
            || row.marked().is_some() && (!row.fits(width) || has_values())
    }

    fn judge(&self, first: usize) -> Result<Role> {
        let (row, width) = (&self.rows[first], self.table.width);
        let below = Vec::from_iter(self.rows[first + 1..].iter().filter(|row| !is_aside(row)));
        let Counts { numbers, words } = self.table.counts(row);
        let ends_alike = |other: &&Row| other.cell(width - 1) == row.cell(row.len() - 1);
        if row.len() < width && below.iter().filter(|it| it.fits(width)).any(ends_alike) {
            return Ok(Role::Data);
        }
        if words > numbers {
            return Ok(Role::Header);
        }
        // Years, or the numbers of a data frame's columns.
        let counted = Vec::from_iter(row.cells().filter_map(|cell| cell.parse::<i64>().ok()));
        let counts_up = numbers > 1
            && counted.len() == numbers
            && counted.is_sorted_by(|a, b| a.checked_add(1) == Some(*b));
        if words > 0 {
            return Ok(if counts_up { Role::LikelyHeader } else { Role::Data });
        }
        let is_frame = counts_up && counted[0] == 0 && numbers + 1 >= width;
        let has_fractions =
            |row: &&Row| row.cells().any(|cell| is_number(cell) && cell.contains(['.', ',']));
        if is_frame && (numbers > 4 || below.len() > 4 && below.iter().all(has_fractions)) {
            return Ok(Role::LikelyHeader);
        }
        if numbers > 0 && row.len() < width {
            return Ok(Role::Data);
        }
        let repeats = |&column: &usize| {
            let distinct: HashSet<_> = below.iter().map(|row| row.cell(column)).collect();
            (2 * distinct.len()).max(4) <= below.len() && !is_missing_number(row.cell(column))
        };
        let may_be_name =
            |&column: &usize| is_frame && column + 1 == width || !is_number(row.cell(column));
        let mut new = Vec::from_iter((0..width).filter(may_be_name).filter(repeats));
        if numbers > 0 && self.starts_cut(first) {
            new.retain(|&column| column > 0);
        }
        if new.is_empty() {
            return Ok(if numbers == 0 { Role::Header } else { Role::Data });
        }
        // A name, unlike a category, does not come again below, but for a few times in joined files.
        let is_copy = |other: &Row| other.cells().eq(row.cells());
        let may_be_joined =
            numbers == 0 && 10 * below.iter().filter(|other| is_copy(other)).count() < below.len();
        let (mut splitter, mut cursor) = (Splitter::new(self.table.delimiter), self.start);
        let (mut other, half) = (Row::default(), new.len() / 2);
        while splitter.read(&self.text.buffer, self.text.is_whole, &mut cursor, &mut other)? {
            if other.line > row.line && !(may_be_joined && is_copy(&other)) {
                new.retain(|&column| other.cell(column) != row.cell(column));
            }
            if new.len() <= half {
                return Ok(Role::Data);
            }
        }
        Ok(if numbers == 0 { Role::Header } else { Role::LikelyHeader })
    }

    /// A column's cells in the whole rows of data, from the row `from` on.
    fn column(&self, from: usize, column: usize) -> Vec<&str> {
        let table = &self.table;
        let is_whole =
            |row: &&Row| row.fits(table.width) && !row.is_unended && !table.is_comment(row);
        self.rows[from..].iter().filter(is_whole).map(|row| row.cell(column)).collect()
    }

    fn starts_cut(&self, at: usize) -> bool {
        self.rows[at].fits(self.table.width)
            && lacks_start(self.rows[at].cell(0), &self.column(at + 1, 0))
    }

    /// Starts a table that has no header at its first whole row.
    fn skip_cut_row(&mut self, options: &Options) {
        let (row, width) = (&self.rows[0], self.table.width);
        let is_cut = row.len() < width || options.skip.is_none() && self.starts_cut(0);
        if is_cut && !self.table.is_exact && self.rows.len() > 1 {
            let line = row.line;
            let advice = format!("; if it is whole, pass --skip {}", line - 1);
            let advice = if row.len() < width { "" } else { &advice };
            self.table.notice(lacks_its_start(line) + advice);
            self.table.body = row.next_line;
            self.rows.remove(0);
        }
        self.table.top = self.rows.iter().find(|row| row.fits(width)).map_or(0, |row| row.line);
    }

    /// Passes over the end of a line, where a capture was put under a header.
    fn skip_tail(&mut self) {
        let (table, [row, next, ..]) = (&mut self.table, &self.rows[..]) else { return };
        let Some(lost @ 1..) = table.width.checked_sub(row.len()) else { return };
        let is_alike = |at: usize| match table.numeric.contains(&(lost + at)) {
            true => is_number(row.cell(at)),
            false => self.rows[1..].iter().any(|other| other.cell(lost + at) == row.cell(at)),
        };
        // With only numbers, it could as well lack its end.
        let ends_in_word = !table.numeric.contains(&(table.width - 1));
        let is_tail = ends_in_word && is_alike(row.len() - 1) && (1..row.len()).all(is_alike);
        if is_tail && next.fits(table.width) && !table.is_exact && !table.is_comment(row) {
            table.notice(lacks_its_start(row.line));
            table.body = row.next_line;
            self.rows.remove(0);
        }
    }

    fn take_header(&mut self, schema: Option<&Schema>) {
        let (row, table) = (self.rows.remove(0), &mut self.table);
        let mut names = Vec::from_iter(row.cells().take(row.used()).map(str::to_owned));
        if row.len() + 1 == self.len && table.width == self.len && has_row_names(&self.rows) {
            names.insert(0, String::new());
        } else if !row.fits(table.width) {
            // The rows that do not fit the header are the ones to blame.
            table.width = row.used();
        }
        names.resize(table.width, String::new());
        // A model knows better than a few rows which columns have numbers.
        if let Some(schema) = schema.filter(|schema| names_features(&row, schema)) {
            let are_numbers = HashMap::<_, _>::from_iter(schema.features().filter_map(|column| {
                Some((
                    name_key(column.name.as_deref()?),
                    matches!(column.kind, Kind::Number { .. }),
                ))
            }));
            let has_number = |at: &usize| match are_numbers.get(&name_key(&names[*at])) {
                Some(&is_number) => is_number,
                None => table.numeric.binary_search(at).is_ok(),
            };
            table.numeric = (0..table.width).filter(has_number).collect();
        }
        (table.top, table.body) = (row.line, row.next_line);
        if names.len() > 1 && names.concat().contains(char::is_alphabetic) && !table.is_exact {
            table.heading.push(row);
        }
        table.names = Some(names);
    }

    /// Passes over the rows of words between the header and the first numbers.
    fn skip_units(&mut self, options: &Options) {
        let table = &self.table;
        // A word among categories, as `5more` is, is no unit. A wrong name is refused later.
        let forced = table.find_all("--categorical", &options.categorical).unwrap_or_default();
        let quantities = || table.numeric.iter().filter(|at| !forced.contains(at));
        // A dash is the unit of what has none, unless this file's gaps are dashes.
        let is_dashes = |row: &Row| row.cells().all(|cell| cell.bytes().all(|byte| byte == b'-'));
        let has_dashes = self.rows.iter().skip(2).any(|row| row.cells().any(|cell| cell == "-"));
        let is_units = |row: &Row| {
            // The unit of a ratio is 1.
            let cells = quantities().map(|&at| row.cell(at)).filter(|&cell| cell != "1");
            let Counts { numbers, words } = Counts::of(cells);
            (words > numbers || is_dashes(row) && !has_dashes) && row.used() <= table.width
        };
        let data = self.rows.iter().position(|row| !is_units(row) && !table.is_comment(row));
        let Some(data) = data.filter(|_| !table.is_exact) else { return };
        let (above, below) = self.rows.split_at(data);
        let units = Vec::from_iter(above.iter().filter(|row| !table.is_comment(row)).cloned());
        // A row that shares a class or a category with others is data, however wrong its numbers.
        let is_shared = |row: &Row, at: usize| {
            let is_data = |other: &&Row| !is_units(other);
            Counts::of([row.cell(at)].into_iter()).words > 0
                && below.iter().filter(is_data).any(|other| other.cell(at) == row.cell(at))
        };
        let (Some(first), Some(last)) = (units.first(), units.last()) else { return };
        if units.iter().any(|row| (0..table.width).any(|at| is_shared(row, at))) {
            return;
        }
        let lines = match units.len() {
            1 => format!("line {} is", first.line),
            _ => format!("lines {} to {} are", first.line, last.line),
        };
        table.notice(format!(
            "{lines} read as units ({}), and passed over; if the header is there, pass --skip {}",
            quote(first.first()),
            first.line - 1
        ));
        self.table.body = last.next_line;
        self.table.heading.extend(units);
        self.rows.drain(..data);
    }
}

fn lacks_its_start(line: usize) -> String {
    format!("line {line} lacks its start, as at the start of a capture, so it is left out")
}

/// Whether a row is about a logger or its settings: `rate: 1 Hz`, or Campbell's first line.
fn is_preamble(row: &Row) -> bool {
    let is_setting = |cell: &str| cell.contains('=') || cell.contains(": ") || cell.ends_with(':');
    let settings = row.cells().filter(|cell| is_setting(cell) && !cell.starts_with("Unnamed"));
    ["TOA5", "TOACI1"].contains(&row.cell(0)) || 2 * settings.count() >= row.filled()
}

/// Whether a row has the names of the schema's first features.
fn has_names(row: &Row, schema: &Schema) -> bool {
    let has = |name: &str| row.cells().any(|cell| same_name(cell, name));
    schema.features().take(16).all(|column| column.name.as_deref().is_some_and(has))
}

/// The same, where the names could not be a row of data.
fn names_features(row: &Row, schema: &Schema) -> bool {
    let mut names = schema.features().take(16).filter_map(|column| column.name.as_deref());
    names.any(|name| !is_number(name)) && has_names(row, schema)
}

/// R writes no name over its column of row names, which all differ.
fn has_row_names(rows: &[Row]) -> bool {
    let names: HashSet<_> = rows.iter().map(|row| row.cell(0)).collect();
    names.len() == rows.len()
        && !names.iter().any(|name| name.contains('.') && name.parse::<f64>().is_ok())
}
