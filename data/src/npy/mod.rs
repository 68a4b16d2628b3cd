//! NumPy's `.npy`, the file of one array. [`Arrays`](crate::Arrays) reads it, and a [`Writer`]
//! writes it.
//!
//! ```
//! use tallygrad_data::{Arrays, npy::{Dtype, Writer}};
//!
//! let mut writer = Writer::new(Vec::new(), Dtype::I64, &[2, 2])?;
//! writer.write(&[1.0, 2.0])?;
//! writer.write(&[3.0, 4.0])?;
//! let file = writer.finish()?;
//!
//! let arrays = Arrays::from_reader("example", &file[..])?.whole(&["x"])?;
//! assert_eq!((arrays[0].dtype, &arrays[0].values[..]), (Dtype::I64, &[1.0, 2.0, 3.0, 4.0][..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod read;

use std::io::{self, ErrorKind, Seek, SeekFrom, Write};

use npyz::{DType, WriteOptions, WriterBuilder, half::f16};

/// The type of an array's numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named as in Rust")]
pub enum Dtype {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

impl Dtype {
    /// Each with NumPy's code, which comes after the byte order.
    const CODES: [(Self, &str); 12] = [
        (Self::Bool, "b1"),
        (Self::I8, "i1"),
        (Self::I16, "i2"),
        (Self::I32, "i4"),
        (Self::I64, "i8"),
        (Self::U8, "u1"),
        (Self::U16, "u2"),
        (Self::U32, "u4"),
        (Self::U64, "u8"),
        (Self::F16, "f2"),
        (Self::F32, "f4"),
        (Self::F64, "f8"),
    ];

    /// Whether it is neither an integer nor a boolean.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    fn little_endian(self) -> io::Result<DType> {
        let (_, code) = Self::CODES[self as usize];
        let order = if code.ends_with('1') { '|' } else { '<' };
        format!("{order}{code}").parse().map(DType::Plain).map_err(io::Error::other)
    }
}

/// Writes an array as its values come, in C order.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    dtype: Dtype,
    /// The values that are still to come.
    left: usize,
}

impl<W: Write> Writer<W> {
    /// Writes the header of an array of this `shape`.
    pub fn new(mut out: W, dtype: Dtype, shape: &[usize]) -> io::Result<Self> {
        let left = shape.iter().try_fold(1, |len: usize, &dim| len.checked_mul(dim));
        let left = left.ok_or_else(|| unfit("the array's shape is too large"))?;
        out.write_all(&header(dtype, shape.iter().map(|&dim| dim as u64))?)?;
        Ok(Self { out, dtype, left })
    }

    /// Writes the next values, in one call of `write_all`. They become integers as by `as`, and
    /// `true` unless they are 0. Fails if they are more than the shape has room for.
    pub fn write(&mut self, values: &[f32]) -> io::Result<()> {
        let left = self.left.checked_sub(values.len());
        self.left =
            left.ok_or_else(|| unfit("there are more values than the array's shape has"))?;
        let mut bytes = Vec::with_capacity(size_of_val(values));
        for &x in values {
            match self.dtype {
                Dtype::Bool => bytes.push((x != 0.0).into()),
                Dtype::I8 => bytes.extend((x as i8).to_le_bytes()),
                Dtype::I16 => bytes.extend((x as i16).to_le_bytes()),
                Dtype::I32 => bytes.extend((x as i32).to_le_bytes()),
                Dtype::I64 => bytes.extend((x as i64).to_le_bytes()),
                Dtype::U8 => bytes.push(x as u8),
                Dtype::U16 => bytes.extend((x as u16).to_le_bytes()),
                Dtype::U32 => bytes.extend((x as u32).to_le_bytes()),
                Dtype::U64 => bytes.extend((x as u64).to_le_bytes()),
                Dtype::F16 => bytes.extend(f16::from_f32(x).to_le_bytes()),
                Dtype::F32 => bytes.extend(x.to_le_bytes()),
                Dtype::F64 => bytes.extend(f64::from(x).to_le_bytes()),
            }
        }
        self.out.write_all(&bytes)
    }

    /// Flushes the output and gives it back. Fails if some of the shape's values have not come.
    pub fn finish(mut self) -> io::Result<W> {
        if self.left > 0 {
            return Err(unfit("there are fewer values than the array's shape has"));
        }
        self.out.flush().map(|()| self.out)
    }
}

/// Writes an array whose first axis is as long as its values turn out to be.
#[derive(Debug)]
pub struct Growing<W> {
    values: Writer<W>,
    /// The other axes.
    row: Vec<u64>,
    /// Where the header is, and its bytes.
    place: (u64, usize),
    written: u64,
}

impl<W: Write + Seek> Growing<W> {
    /// Leaves room for the header of an array whose other axes are those of a `row`.
    pub fn new(mut out: W, dtype: Dtype, row: &[usize]) -> io::Result<Self> {
        let row = Vec::from_iter(row.iter().map(|&dim| dim as u64));
        let len =
            row.iter().try_fold(1, |len: u64, &dim| len.checked_mul(dim)).filter(|&it| it > 0);
        let most = u64::MAX / len.ok_or_else(|| unfit("a row's shape is empty or too large"))?;
        let longest = header(dtype, [most].into_iter().chain(row.iter().copied()))?;
        let place = (out.stream_position()?, longest.len());
        out.write_all(&longest)?;
        Ok(Self { values: Writer { out, dtype, left: 0 }, row, place, written: 0 })
    }

    /// Writes the next values, as [`Writer::write`] does.
    pub fn write(&mut self, values: &[f32]) -> io::Result<()> {
        self.values.left = values.len();
        self.written += values.len() as u64;
        self.values.write(values)
    }

    /// Writes the header, and gives the output back at its end. Fails if the last row is not whole.
    pub fn finish(self) -> io::Result<W> {
        let Self { values: Writer { mut out, dtype, .. }, row, place: (start, room), written } =
            self;
        let len: u64 = row.iter().product();
        if !written.is_multiple_of(len) {
            return Err(unfit("the values are not whole rows"));
        }
        let mut bytes = header(dtype, [written / len].into_iter().chain(row))?;
        // A header is padded with spaces up to its line break, and its length is after the version.
        bytes.splice(bytes.len() - 1.., vec![b' '; room - bytes.len()].into_iter().chain([b'\n']));
        let before = if bytes[6] == 1 { 10 } else { 12 };
        bytes[8..before].copy_from_slice(&((room - before) as u32).to_le_bytes()[..before - 8]);
        let end = out.stream_position()?;
        out.seek(SeekFrom::Start(start))?;
        out.write_all(&bytes)?;
        out.seek(SeekFrom::Start(end))?;
        out.flush().map(|()| out)
    }
}

fn header(dtype: Dtype, shape: impl Iterator<Item = u64>) -> io::Result<Vec<u8>> {
    let header = WriteOptions::new_header_only().dtype(dtype.little_endian()?);
    header.shape(&Vec::from_iter(shape)).writer(Vec::new()).write_header_only()
}

fn unfit(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}
