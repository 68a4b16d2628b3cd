//! CSV and TSV. The start of the text shows the table's layout. A first pass surveys its cells, and a
//! schema is inferred from that, or a known one is matched to the columns. A second pass encodes each
//! row. The text is never held whole, unless it comes from a pipe.
//!
//! ```text
//! bytes -> text -> rows -> body -> survey -> infer, matching -> encode -> matrix -> examples
//!                    +-> layout -> table
//! ```

mod body;
mod cell;
mod column;
mod edges;
mod encode;
mod infer;
mod layout;
mod markers;
mod matching;
mod matrix;
mod names;
mod plain;
mod rows;
mod stream;
mod survey;
mod table;
mod text;
mod training;

use std::io::Read;

use tallygrad_core::Result;

pub(crate) use self::cell::{by_value, folded, is_missing};
use self::{
    body::{Body, Empty},
    encode::Encoder,
    markers::Declared,
    matrix::Matrix,
    rows::Row,
    survey::{Counted, Survey, no_rows},
    table::Table,
    text::Text,
};
use crate::{
    file,
    message::{about, named},
    origin::Origin,
    schema::{Kind, Mark, Schema},
    source::{Batch, Encoded, Kept, Options, Purpose, Source, Split},
    ties::{Groups, Ties},
    times::Times,
};

/// The text of a table, with any delimiter.
///
/// All these forms of a table give the same rows. Whatever is passed over gets a notice, and any
/// other row that does not fit is an error that names its line.
///
/// - The text is UTF-8, UTF-16 with a byte-order mark, or Windows-1252. With no mark, it is UTF-8
///   if its first letter beyond ASCII is, and is refused if a later one is not. Any other is read
///   as Windows-1252, with a notice.
/// - The delimiter is a comma, a semicolon, a tab or `|`, or what Excel's `sep=` line says.
/// - Lines end in LF, CRLF or CR. There may be quotes, blank rows, spaces around cells, and empty
///   columns at either side.
/// - Up to 40 rows of titles may be above the table, or 90 narrow ones if the table is longer. Up
///   to 8 may be rows of numbers. Up to 40 rows of notes or totals may be below it.
/// - The header may be absent, commented as `numpy.savetxt` writes it, or repeated where files were
///   joined. Rows of units may follow it.
/// - A comment starts with `#`, `//`, `;` or `%`, and could not be data, as `#N/A` and `#ff0000`
///   can.
/// - A first or last line is taken for cut if it has too few cells, or if its outer cell is plainly
///   part of one. So is a short first row under a header, if its last cell is a class. A prediction
///   still answers a last row that only ends in a short number.
/// - A number is written as in `1.5`, `1,5`, `1,234.5`, `1.234,5`, `1 234`, `$12`, `(12)` for -12,
///   or `12%` for 0.12. A column's decimal mark is the one that its own cells show, or else the
///   file's. `1,234` is refused if nothing shows the mark, and so is `1.234` between semicolons.
///
/// A column that is at least half numbers may have no text. A column that is the same in every
/// training row has no effect, whatever it holds later. Classes and categories keep their spelling,
/// so `001` stays `001`, and `1.1` is not `1.10`, but a whole number is the same with `.0` after
/// it. A spelling that differs from a ten times commoner one only in case or spacing is read as
/// that one.
///
/// The rows are shuffled by position, so a file that is sorted by class trains as well as any
/// other, but another order of rows gives other weights.
///
/// A row has at most 16 MiB and 65,536 columns. A split reads a file twice, or three times if it
/// has markers or offsets, and never holds its text unless it comes from a pipe. These are single
/// runs of `open(path)?.split(None, &options)` on generated tables with a class, in a release build
/// on one core of a shared x86-64 machine, as `wait4` reports them:
///
/// - 1,000,000 rows of 16 numbers (127 MiB) take 1.6 s of CPU time and 87 MiB.
/// - 1,000,000 rows of 10 numbers and 2 categories, with some gaps (80 MiB), take 1.3 s and 71 MiB.
/// - 500,000 rows of 2 numbers and a column of 1,000 categories (10 MiB) take 0.5 s and 20 MiB.
#[derive(Debug)]
pub struct Csv {
    name: String,
    origin: Origin,
}

impl Csv {
    /// Messages call it `name`.
    pub fn new(name: &str, text: String) -> Result<Self> {
        Self::from_bytes(name, text.into())
    }

    /// The same from a file's bytes, which may be gzipped, in any encoding that spreadsheets save.
    pub fn from_reader(name: &str, file: impl Read) -> Result<Self> {
        Self::from_bytes(name, about(name, || file::read(file, file::check_table))?)
    }

    /// Fails unless they are text.
    fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        about(name, || Text::new(Box::new(&bytes[..])).skip_to(usize::MAX))?;
        Ok(Self::of(name, Origin::Bytes(bytes)))
    }

    pub(crate) fn of(name: &str, origin: Origin) -> Self {
        Self { name: name.into(), origin }
    }
}

impl Source for Csv {
    fn split(&self, known: Option<&Schema>, options: &Options) -> Result<Split> {
        about(&self.name, || {
            // Arrays that no table has filled have no columns to keep under a new head.
            let has_columns = |it: &&Schema| it.table.is_some() || it.inputs().is_empty();
            let kept =
                options.labelled_by(known).or(known.filter(has_columns)).map(Schema::for_table);
            let reading = Reading::of(
                self,
                &start(self.origin.checked()?, options)?,
                kept.as_ref(),
                Purpose::Training,
                options,
            )?;
            reading.split(known, kept)
        })
    }

    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded> {
        about(&self.name, || {
            let columns = schema.for_table();
            let reading = Reading::of(
                self,
                &start(self.origin.checked()?, options)?,
                Some(&columns),
                purpose,
                options,
            )?;
            let (table, mut kept) = (&reading.table, reading.kept(purpose)?);
            let places = matching::places(table, &columns, purpose, options)?;
            let (empty, by) = (reading.empty(&columns, purpose), reading.tie_columns(None)?);

            let survey = reading.survey(Some(&columns), empty, |_| Counted::None)?;
            let mut encoder =
                Encoder::new(table, &survey, &columns, &places, purpose == Purpose::Prediction)?;
            encoder.watch_ranges(&columns, options);
            let (mut matrix, ties) =
                reading.encode(&mut encoder, survey.rows, empty, &by, &mut kept)?;
            encoder.report(matrix.rows())?;
            matrix.impute(&columns);
            let examples = ties.tie(matrix.into_examples(&columns, schema)?)?;
            let kept = kept.into_iter().map(|(_, kept)| kept).collect();
            Ok(Encoded { examples, kept, notices: reading.notices() })
        })
    }

    fn stream(
        &self,
        schema: &Schema,
        purpose: Purpose,
        options: &Options,
        each: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<Vec<String>> {
        about(&self.name, || {
            let (source, is_live) = (self.origin.once()?, self.origin.is_live());
            let mut text = if is_live { Text::new(source) } else { start(source, options)? };
            let reading = match is_live {
                true => Reading::arriving(self, &mut text, schema, options)?,
                false => Reading::of(self, &text, Some(&schema.for_table()), purpose, options)?,
            };
            reading.stream(text, schema, purpose, each)?;
            Ok(reading.notices())
        })
    }

    fn has_labels(&self, schema: &Schema, options: &Options) -> bool {
        let start = self.origin.first_lines().map(|lines| Self::of("", Origin::Bytes(lines)));
        start.is_ok_and(|start| start.read(schema, Purpose::Testing, options).is_ok())
    }
}

/// A text of which enough has been read to show the layout.
fn start<'a>(source: Box<dyn Read + 'a>, options: &Options) -> Result<Text<'a>> {
    let mut text = Text::new(source);
    text.skip_to(options.skip.unwrap_or(0).saturating_add(1))?;
    while !layout::has_enough(&text) {
        text.double()?;
    }
    Ok(text)
}

/// One reading of a table.
struct Reading<'a> {
    csv: &'a Csv,
    options: &'a Options,
    table: Table,
}

/// The columns of `--keep`, each with its cells so far.
type Keeping = [(usize, Kept)];

fn keep(kept: &mut Keeping, row: &Row) {
    kept.iter_mut().for_each(|(at, kept)| kept.cells.push(row.cell(*at).to_owned()));
}

impl<'a> Reading<'a> {
    fn of(
        csv: &'a Csv,
        text: &Text,
        schema: Option<&Schema>,
        purpose: Purpose,
        options: &'a Options,
    ) -> Result<Self> {
        let table = layout::find(text, schema, purpose, options)?;
        options.unused_for_images().into_iter().for_each(|notice| table.notice(notice));
        Ok(Self { csv, options, table })
    }

    /// Another pass over the rows.
    fn body(&self, empty: Empty) -> Result<Body<'_>> {
        Body::new(&self.table, Text::new(self.csv.origin.whole()?), empty)
    }

    /// A prediction has a row for each row, if the model can fill all its cells.
    fn empty(&self, schema: &Schema, purpose: Purpose) -> Empty {
        match purpose {
            Purpose::Prediction if schema.features().any(|it| it.kind == Kind::number(None)) => {
                Empty::Tell
            }
            Purpose::Prediction => Empty::Keep,
            _ => Empty::Skip,
        }
    }

    fn kept(&self, purpose: Purpose) -> Result<Vec<(usize, Kept)>> {
        let names = if purpose == Purpose::Prediction { &self.options.keep[..] } else { &[] };
        let empty = |at| (at, Kept { name: self.table.name_or_number(at), cells: Vec::new() });
        Ok(self.table.find_all("--keep", names)?.into_iter().map(empty).collect())
    }

    /// The columns of the groups and of the times: those in the options, or else the `known` ones.
    fn tie_columns(&self, known: Option<&Schema>) -> Result<[Vec<usize>; 2]> {
        let (table, mut notices) = (&self.table, Vec::new());
        let by = crate::ties::find(known, self.options, &mut notices, |flag, names| {
            table.find_all(flag, names)
        });
        notices.into_iter().for_each(|notice| table.notice(notice));
        by
    }

    fn blank_survey(&self, schema: Option<&Schema>) -> Result<Survey> {
        let declared = Declared::all(&self.table, self.options)?;
        Ok(Survey::new(declared, self.options.decimal, schema.and_then(|it| it.decimal)))
    }

    fn survey(
        &self,
        schema: Option<&Schema>,
        empty: Empty,
        counted: impl Fn(usize) -> Counted,
    ) -> Result<Survey> {
        let mut survey = self.blank_survey(schema)?;
        survey.columns.iter_mut().enumerate().for_each(|(at, tally)| tally.counted = counted(at));
        self.body(empty)?.for_each(|row| {
            survey.add(&self.table, row);
            Ok(())
        })?;
        survey.finish();
        if survey.rows == 0 { Err(no_rows()) } else { Ok(survey) }
    }

    /// All the rows, of which there are at most so many, with their groups and times.
    fn encode(
        &self,
        encoder: &mut Encoder,
        rows: usize,
        empty: Empty,
        by: &[Vec<usize>; 2],
        kept: &mut Keeping,
    ) -> Result<(Matrix, Ties)> {
        let (table, mut matrix) = (&self.table, encoder.matrix(rows)?);
        let (mut groups, mut times) = (Groups::default(), Times::default());
        self.body(empty)?.for_each(|row| {
            let before = matrix.labels.len();
            encoder.add(row, &mut matrix)?;
            if matrix.labels.len() == before {
                return Ok(());
            }
            keep(kept, row);
            let place = |columns: &[usize]| table.place(row.line, columns[0]);
            if let [_, ..] = by[0][..] {
                let cells = by[0].iter().map(|&at| names::whole(row.cell(at), Mark::Point));
                groups.add(cells).or_else(|error| about(place(&by[0]), || Err(error)))?;
            }
            if let [_, ..] = by[1][..] {
                let cells = Vec::from_iter(by[1].iter().map(|&at| row.cell(at)));
                times.add(&cells.join(" ")).or_else(|error| about(place(&by[1]), || Err(error)))?;
            }
            Ok(())
        })?;
        Ok((matrix, Ties::new(groups, times)?))
    }

    fn notices(&self) -> Vec<String> {
        named(&self.csv.name, self.table.notices.take())
    }
}
