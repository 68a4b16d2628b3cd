//! A table's rows as numbers, in which a category is its index.

use crc32fast::Hasher;
use tallygrad_core::{
    Result,
    train::{Examples, Field},
};

use crate::{
    message::ensure,
    rows::{self, Labels, Values, room},
    schema::{Kind, Schema, Target},
};

pub struct Matrix {
    /// The cells in a row: one for each column that gives features.
    columns: usize,
    /// A NaN is a missing cell.
    pub cells: Vec<f32>,
    /// The numbers in a label.
    pub outputs: usize,
    pub labels: Vec<f64>,
}

impl Matrix {
    pub fn new(rows: usize, columns: usize, outputs: usize) -> Result<Self> {
        let (cells, labels) = (rows.saturating_mul(columns), rows.saturating_mul(outputs));
        Ok(Self { columns, cells: room(cells)?, outputs, labels: room(labels)? })
    }

    pub fn rows(&self) -> usize {
        self.labels.len() / self.outputs
    }

    /// Sets the schema's fills from the rows that are not `held` out.
    pub fn fit(&self, schema: &mut Schema, held: &[bool]) {
        let mut kinds = Vec::from_iter(schema.columns.iter_mut().map(|column| &mut column.kind));
        kinds.retain(|kind| kind.width() > 0);
        // For each column, the sum of its numbers or the rows of each category, and its cells.
        let mut totals = Vec::from_iter(kinds.iter().map(|kind| (vec![0.0; kind.width()], 0_u32)));
        let are_numbers = Vec::from_iter(kinds.iter().map(|it| matches!(it, Kind::Number { .. })));
        for (row, _) in self.cells.chunks(self.columns).zip(held).filter(|&(_, &is_held)| !is_held)
        {
            for ((&x, (sums, cells)), &is_number) in row.iter().zip(&mut totals).zip(&are_numbers) {
                if !x.is_nan() {
                    let (at, term) = if is_number { (0, x.into()) } else { (x as usize, 1.0) };
                    sums[at] += term;
                    *cells += 1;
                }
            }
        }
        for (kind, (sums, cells)) in kinds.into_iter().zip(totals) {
            let mut means = sums.into_iter().map(|sum| (sum / f64::from(cells.max(1))) as f32);
            match kind {
                Kind::Number { fill, .. } => *fill = means.next(),
                Kind::Category { fill, .. } => *fill = means.collect(),
                Kind::Array { .. } | Kind::Label | Kind::Ignored => {}
            }
        }
    }

    /// Sets a regression's scaling from the rows that are not `held` out.
    pub fn standardise(&self, target: &mut Target, held: &[bool]) {
        if let Target::Regression { shift, divisor, .. } = target {
            let labels = || self.labels.iter().zip(held).filter(|it| !it.1).map(|it| it.0);
            let rows = labels().count() as f64;
            *shift = labels().sum::<f64>() / rows;
            let squares = labels().map(|label| (label - *shift) * (label - *shift));
            let deviation = (squares.sum::<f64>() / rows).sqrt();
            *divisor = if deviation.is_normal() { deviation } else { 1.0 };
        }
    }

    /// Fills the gaps among the numbers. A category's are filled when it is expanded.
    pub fn impute(&mut self, table: &Schema) {
        let fills = Vec::from_iter(table.features().map(|column| match column.kind {
            Kind::Number { fill, .. } => fill.unwrap_or(0.0),
            _ => f32::NAN,
        }));
        for row in self.cells.chunks_mut(self.columns) {
            row.iter_mut()
                .zip(&fills)
                .for_each(|(x, &fill)| *x = if x.is_nan() { fill } else { *x });
        }
    }

    /// The CRC-32 that the features would have with their categories expanded, and then the labels.
    pub fn checksum(&self, table: &Schema) -> u32 {
        let fills = table.features().enumerate().filter_map(|(at, column)| match &column.kind {
            Kind::Category { fill, .. } => Some((at, Block::new(fill))),
            _ => None,
        });
        let (blocks, mut crc, mut from) = (Vec::from_iter(fills), 0, 0);
        for row in (0..self.cells.len()).step_by(self.columns) {
            for (at, block) in &blocks {
                crc =
                    block.after(crc_after(crc, &self.cells[from..row + at]), self.cells[row + at]);
                from = row + at + 1;
            }
        }
        crc_after(crc_after(crc, &self.cells[from..]), &self.labels)
    }

    /// The labels as a model with this target is trained on them.
    pub fn labels(&self, target: &Target) -> Result<Labels> {
        let labels = self.labels.iter();
        Ok(match *target {
            Target::Classification { .. } => Labels::Classes(labels.map(|&it| it as i32).collect()),
            Target::MultiLabel { .. } => Labels::Numbers(labels.map(|&it| it as f32).collect()),
            Target::Regression { shift, divisor, outputs: 1 } => {
                Labels::Numbers(labels.map(|label| ((label - shift) / divisor) as f32).collect())
            }
            Target::Regression { .. } => Labels::none(self.rows(), target)?,
        })
    }

    /// The rows for a model with this `schema`, whose arrays the columns of `table` may fill.
    pub fn into_examples(self, table: &Schema, schema: &Schema) -> Result<Examples<'static>> {
        let (labels, outputs) = (self.labels(&schema.target)?, schema.target.outputs());
        let fields = Vec::from_iter(table.features().map(|column| match &column.kind {
            Kind::Category { fill, .. } => Field::Category(fill.clone().into()),
            _ => Field::Number,
        }));
        if fields.iter().all(|field| matches!(field, Field::Number)) {
            return rows::examples(schema, Values::Floats(self.cells), labels);
        }
        ensure!(schema.pixels.is_none(), "the model takes images, so it cannot take categories");
        rows::joined(self.columns, Values::Floats(self.cells), outputs, labels)?.expanded(fields)
    }
}

fn crc_after(before: u32, numbers: &[impl bytemuck::Pod]) -> u32 {
    if numbers.is_empty() {
        return before;
    }
    let mut crc = Hasher::new_with_initial(before);
    crc.update(bytemuck::cast_slice(numbers));
    crc.finalize()
}

/// What one category's features do to a CRC. That is linear in the bits of the CRC before them, so
/// they need not be gone through for each row.
struct Block {
    /// The CRC of each category's features, and last of the fill.
    alone: Vec<u32>,
    /// What each bit of the CRC before them adds.
    bits: [u32; 32],
}

impl Block {
    fn new(fill: &[f32]) -> Self {
        let mut features = vec![0.0_f32; fill.len()];
        let bits =
            std::array::from_fn(|bit| crc_after(1 << bit, &features) ^ crc_after(0, &features));
        let hot = (0..fill.len()).map(|at| {
            features.fill(0.0);
            features[at] = 1.0;
            crc_after(0, &features)
        });
        Self { alone: hot.chain([crc_after(0, fill)]).collect(), bits }
    }

    fn after(&self, before: u32, cell: f32) -> u32 {
        let alone = self.alone[if cell.is_nan() { self.alone.len() - 1 } else { cell as usize }];
        (0..32).fold(alone, |crc, bit| crc ^ (self.bits[bit] * (before >> bit & 1)))
    }
}
