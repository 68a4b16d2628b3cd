//! Reads one array, of any byte order and in C or Fortran order.

use std::io::{self, BufReader, ErrorKind, Read};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar, half::f16};
use tallygrad_core::{Error, Result};

use super::Dtype;
use crate::{
    message::{bail, count, ensure, invalid},
    rows::{MOST_EXACT, Values, room},
};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own headers are near 128 bytes.
const MOST_HEADER: usize = 4096;
/// NumPy's own limit.
const MOST_AXES: usize = 64;
const MOST_ELEMENTS: u64 = (1 << 31) - 1;
const DAMAGED: &str = "its header is damaged";

/// An array whose header has been read.
pub struct Npy<'a> {
    pub shape: Vec<usize>,
    /// `None` for text.
    pub dtype: Option<Dtype>,
    code: TypeChar,
    file: NpyFile<BufReader<Box<dyn Read + 'a>>>,
}

impl<'a> Npy<'a> {
    /// Fails unless the file's `len` bytes are what its header needs.
    pub fn new(file: Box<dyn Read + 'a>, len: u64) -> Result<Self> {
        let mut file = BufReader::new(file);
        let bytes = header_bytes(&mut file)?;
        let header = NpyHeader::from_reader(&bytes[..]).map_err(|_| invalid(DAMAGED))?;
        ensure!(
            !header.uses_pickled_array(),
            "it holds Python objects as a pickle, which is never read since it can run code; convert it with astype(\"float32\") or astype(str), and pad rows to one length"
        );
        let DType::Plain(ty) = header.dtype() else { bail!("{DAMAGED}") };
        let (name, code) = (ty.to_string(), ty.type_char());
        let dtype = Dtype::CODES.iter().find(|(_, code)| name[1..] == **code).map(|it| it.0);
        let is_text = matches!(code, TypeChar::UnicodeStr | TypeChar::ByteStr);
        ensure!(
            dtype.is_some() || is_text && (1..=4096).contains(&ty.size_field()),
            "its dtype is {name}, but only booleans, integers, floats of up to 64 bits and short texts are read"
        );
        let needed = header.len() * ty.num_bytes().unwrap_or(0) as u64;
        let found = len.saturating_sub(bytes.len() as u64);
        ensure!(found >= needed, "it is truncated: it has {found} of {needed} bytes of data");
        ensure!(
            found == needed,
            "it has more than the {needed} bytes of data that its header gives; save several arrays with numpy.savez"
        );
        let shape = header.shape().iter().map(|&dim| dim as usize).collect();
        Ok(Self { shape, dtype, code, file: NpyFile::with_header(header, file) })
    }

    /// Its numbers in C order. Fails for text, and for an integer that an `f32` would round.
    pub fn numbers(mut self) -> Result<Values> {
        fn integer(x: impl Into<i128>) -> Result<f32, String> {
            match x.into() {
                x if x.unsigned_abs() <= MOST_EXACT.into() => Ok(x as i32 as f32),
                x => Err(format!("{x}, past the limit of 2^24 for an integer")),
            }
        }
        fn narrow(x: f64) -> Result<f32, String> {
            match x as f32 {
                near if near.is_finite() || !x.is_finite() => Ok(near),
                _ => Err(format!("{x:e}, which is too large for a 32-bit float")),
            }
        }
        let Some(dtype) = self.dtype.take() else { bail!("it holds text, but numbers are needed") };
        let floats = match dtype {
            Dtype::Bool => return self.elements(|x: bool| Ok(x.into())).map(Values::Bytes),
            Dtype::U8 => return self.elements(Ok).map(Values::Bytes),
            Dtype::I8 => self.elements::<i8, _>(integer),
            Dtype::I16 => self.elements::<i16, _>(integer),
            Dtype::I32 => self.elements::<i32, _>(integer),
            Dtype::I64 => self.elements::<i64, _>(integer),
            Dtype::U16 => self.elements::<u16, _>(integer),
            Dtype::U32 => self.elements::<u32, _>(integer),
            Dtype::U64 => self.elements::<u64, _>(integer),
            Dtype::F16 => self.elements(|x: f16| Ok(x.to_f32())),
            Dtype::F32 => self.elements(Ok),
            Dtype::F64 => self.elements(narrow),
        };
        floats.map(Values::Floats)
    }

    /// Like [`Npy::numbers`], but a NaN or an infinity fails too.
    pub fn finite_numbers(self) -> Result<Values> {
        let width: usize = self.shape.iter().skip(1).product();
        let values = self.numbers()?;
        if let Values::Floats(floats) = &values
            && let Some(at) = floats.iter().position(|x| !x.is_finite())
        {
            bail!(
                "row {} (from 0) has {}, but every number must be finite",
                at / width,
                floats[at]
            );
        }
        Ok(values)
    }

    /// Its elements as text, in C order. Integers keep all their digits.
    pub fn texts(self) -> Result<Vec<String>> {
        fn shown(x: impl ToString) -> Result<String, String> {
            Ok(x.to_string())
        }
        match (self.dtype, self.code) {
            (None, TypeChar::UnicodeStr) => self.elements(Ok),
            (None, _) => self.elements(|text: Vec<u8>| Ok(String::from_utf8_lossy(&text).into())),
            (Some(Dtype::I32), _) => self.elements::<i32, _>(shown),
            (Some(Dtype::I64), _) => self.elements::<i64, _>(shown),
            (Some(Dtype::U32), _) => self.elements::<u32, _>(shown),
            (Some(Dtype::U64), _) => self.elements::<u64, _>(shown),
            (Some(Dtype::F64), _) => self.elements::<f64, _>(shown),
            _ => Ok(self.numbers()?.into_floats()?.iter().map(f32::to_string).collect()),
        }
    }

    /// Each element as `convert` gives it, whose error says what the element is.
    fn elements<T: Deserialize, U: Clone + Default>(
        self,
        convert: impl Fn(T) -> Result<U, String>,
    ) -> Result<Vec<U>> {
        let Self { shape, file, .. } = self;
        let (header, mut source) = (file.header().clone(), file.into_inner());
        let len = header.len() as usize;
        let mut elements = room(len)?;
        elements.resize(len, U::default());
        let is_fortran = header.order() == Order::Fortran;
        let stored = NpyFile::with_header(header, &mut source).data::<T>().map_err(invalid)?;
        for (at, element) in stored.enumerate() {
            let at = if is_fortran { in_c_order(at, &shape) } else { at };
            elements[at] = convert(element.map_err(unreadable)?).map_err(|fault| {
                let row = at / shape.iter().skip(1).product::<usize>();
                invalid(format!("row {row} (from 0) has {fault}"))
            })?;
        }
        // An archive compares its checksum when the end is reached.
        let is_longer = source.read(&mut [0]).map_err(unreadable)? > 0;
        ensure!(!is_longer, "it is damaged: it is longer than the archive says");
        Ok(elements)
    }
}

/// The place in C order of the element that Fortran order has `at` some place.
fn in_c_order(mut at: usize, shape: &[usize]) -> usize {
    shape.iter().fold(0, |place, &dim| {
        let index = at % dim;
        at /= dim;
        place * dim + index
    })
}

/// The file up to its data. `npyz` allocates, recurses and multiplies as a header says, so it is
/// given only one that is short and flat, with a shape within the limit.
fn header_bytes(file: &mut impl Read) -> Result<Vec<u8>> {
    let mut bytes = vec![0; 12];
    file.read_exact(&mut bytes).map_err(unreadable)?;
    let (start, len) = match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _, a, b, _, _] => (10, u32::from_le_bytes([a, b, 0, 0]) as usize),
        [2 | 3, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => bail!("it is not a NumPy array of format 1 to 3"),
    };
    ensure!((2..=MOST_HEADER).contains(&len), "{DAMAGED}, or past the limit of 4,096 bytes");
    bytes.resize(start + len, 0);
    file.read_exact(&mut bytes[12..]).map_err(unreadable)?;

    let text = String::from_utf8_lossy(&bytes[start..]);
    ensure!(
        !text.contains('['),
        "it is a structured array with named fields, or holds times; save a plain array of numbers"
    );
    ensure!(text.matches(['{', '(']).count() == 2, "{DAMAGED}");
    let shape = text.split(['(', ')']).nth(1).ok_or_else(|| invalid(DAMAGED))?;
    ensure!(shape.matches(',').count() <= MOST_AXES, "{DAMAGED}");
    let mut elements = 1_u64;
    for dim in shape.split(',').map(str::trim).filter(|dim| !dim.is_empty()) {
        elements =
            elements.saturating_mul(dim.parse::<u64>().map_err(|_| invalid(DAMAGED))?.max(1));
    }
    ensure!(
        elements <= MOST_ELEMENTS,
        "its shape ({shape}) has more than the limit of {} elements",
        count(MOST_ELEMENTS as usize)
    );
    Ok(bytes)
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => invalid("it is truncated"),
        _ => invalid(format!("it is damaged: {error}")),
    }
}
