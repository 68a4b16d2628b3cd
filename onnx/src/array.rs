//! Element types, and the numbers in a file's tensors.

use std::fmt;

use half::{bf16, f16};
use tallygrad_core::{Result, Shape};

use crate::{
    message::{bail, ensure},
    proto,
};

/// The type of a tensor's elements in a file. All are computed as `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are named as Rust names them")]
pub enum Element {
    F32,
    F16,
    BF16,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
    /// One that is not supported, by its number in ONNX.
    Other(i32),
}

/// Each one's number in ONNX, and its size in bytes.
const ELEMENTS: [(Element, i32, usize); 13] = [
    (Element::F32, 1, 4),
    (Element::U8, 2, 1),
    (Element::I8, 3, 1),
    (Element::U16, 4, 2),
    (Element::I16, 5, 2),
    (Element::I32, 6, 4),
    (Element::I64, 7, 8),
    (Element::Bool, 9, 1),
    (Element::F16, 10, 2),
    (Element::F64, 11, 8),
    (Element::U32, 12, 4),
    (Element::U64, 13, 8),
    (Element::BF16, 16, 2),
];

impl Element {
    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    pub(crate) fn of(code: i32) -> Self {
        ELEMENTS.iter().find(|it| it.1 == code).map_or(Self::Other(code), |it| it.0)
    }

    pub(crate) fn code(self) -> i32 {
        let Self::Other(code) = self else { return self.entry().1 };
        code
    }

    pub(crate) fn size(self) -> usize {
        self.entry().2
    }

    fn entry(self) -> (Self, i32, usize) {
        ELEMENTS.into_iter().find(|it| it.0 == self).unwrap_or((self, 0, 0))
    }

    pub(crate) fn supported(self) -> Result<Self> {
        ensure!(!matches!(self, Self::Other(_)), "the element type {self} is not supported");
        Ok(self)
    }

    /// The least and the most, of an integer that is narrow enough for `f32` to overflow as it does.
    pub(crate) fn range(self) -> Option<(f32, f32)> {
        match self {
            Self::I8 => Some((-128.0, 127.0)),
            Self::U8 => Some((0.0, 255.0)),
            Self::I16 => Some((-32768.0, 32767.0)),
            Self::U16 => Some((0.0, 65535.0)),
            _ => None,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(0) => f.write_str("non-tensor"),
            Self::Other(8) => f.write_str("string"),
            Self::Other(14 | 15) => f.write_str("complex"),
            Self::Other(17..=20 | 24) => f.write_str("f8"),
            Self::Other(21) => f.write_str("u4"),
            Self::Other(22) => f.write_str("i4"),
            Self::Other(23) => f.write_str("f4"),
            Self::Other(code) => write!(f, "number {code}"),
            known => f.write_str(&format!("{known:?}").to_lowercase()),
        }
    }
}

/// A whole tensor, as [`Onnx::run`](crate::Onnx::run) takes and gives them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Array {
    /// The type that the model has for it.
    pub element: Element,
    /// Its dimensions.
    pub shape: Vec<usize>,
    /// Its elements, in C order.
    pub values: Vec<f32>,
}

impl Array {
    /// An array of these parts, which are checked when it is used.
    pub fn new(element: Element, shape: Vec<usize>, values: Vec<f32>) -> Self {
        Self { element, shape, values }
    }
}

/// The elements in a tensor of these dimensions, or `usize::MAX` if they are too many.
pub fn count(dims: &[usize]) -> usize {
    dims.iter().copied().fold(1, usize::saturating_mul)
}

/// Dimensions from a file, if a tensor can have them.
pub fn sizes(dims: &[i64]) -> Result<Vec<usize>> {
    let sizes = Vec::from_iter(dims.iter().map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX)));
    let most = sizes.iter().fold(1_usize, |all, &size| all.saturating_mul(size.max(1)));
    ensure!(most <= Shape::MAX_ELEMENTS, "{dims:?} is negative, or has over 2^31 - 1 elements");
    Ok(sizes)
}

impl proto::Tensor {
    /// A tensor of `values`, narrowed to `element`.
    pub fn new(name: &str, element: Element, shape: &[usize], values: &[f32]) -> Self {
        let dims = shape.iter().map(|&dim| dim as i64).collect();
        let mut tensor =
            Self { name: name.into(), dims, data_type: element.code(), ..Self::default() };
        tensor.set_values(values);
        tensor
    }

    pub fn element(&self) -> Element {
        Element::of(self.data_type)
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        sizes(&self.dims)
    }

    /// The elements that it holds, whatever its shape says.
    pub fn len(&self) -> usize {
        match (&self.raw_data, self.element()) {
            (_, Element::Other(_)) => 0,
            (Some(raw), element) => raw.len() / element.size(),
            (_, Element::F32) => self.float_data.len(),
            (_, Element::F64) => self.double_data.len(),
            (_, Element::I64) => self.int64_data.len(),
            (_, Element::U32 | Element::U64) => self.uint64_data.len(),
            _ => self.int32_data.len(),
        }
    }

    /// Its shape, if it has as many elements as that, of a supported type.
    pub fn check(&self) -> Result<Vec<usize>> {
        let (_, shape, len) = (self.element().supported()?, self.shape()?, self.len());
        if len != count(&shape) {
            bail!("it has {len} elements, but its shape is {shape:?}");
        }
        Ok(shape)
    }

    /// Its elements, as `f32`.
    pub fn values(&self) -> Vec<f32> {
        fn each<const N: usize>(raw: &[u8], read: impl Fn([u8; N]) -> f32) -> Vec<f32> {
            raw.as_chunks().0.iter().copied().map(read).collect()
        }
        let words = || self.int32_data.iter().copied();
        let Some(raw) = &self.raw_data else {
            return match self.element() {
                Element::F32 => self.float_data.clone(),
                Element::F64 => self.double_data.iter().map(|&it| it as f32).collect(),
                Element::I64 => self.int64_data.iter().map(|&it| it as f32).collect(),
                Element::U32 | Element::U64 => {
                    self.uint64_data.iter().map(|&it| it as f32).collect()
                }
                Element::F16 => words().map(|it| f16::from_bits(it as u16).to_f32()).collect(),
                Element::BF16 => words().map(|it| bf16::from_bits(it as u16).to_f32()).collect(),
                Element::Other(_) => Vec::new(),
                _ => words().map(|it| it as f32).collect(),
            };
        };
        match self.element() {
            Element::F32 => each(raw, f32::from_le_bytes),
            Element::F16 => each(raw, |it| f16::from_le_bytes(it).to_f32()),
            Element::BF16 => each(raw, |it| bf16::from_le_bytes(it).to_f32()),
            Element::F64 => each(raw, |it| f64::from_le_bytes(it) as f32),
            Element::I8 => each(raw, |it| i8::from_le_bytes(it).into()),
            Element::I16 => each(raw, |it| i16::from_le_bytes(it).into()),
            Element::I32 => each(raw, |it| i32::from_le_bytes(it) as f32),
            Element::I64 => each(raw, |it| i64::from_le_bytes(it) as f32),
            Element::U8 => each(raw, |[byte]| byte.into()),
            Element::U16 => each(raw, |it| u16::from_le_bytes(it).into()),
            Element::U32 => each(raw, |it| u32::from_le_bytes(it) as f32),
            Element::U64 => each(raw, |it| u64::from_le_bytes(it) as f32),
            Element::Bool => each(raw, |[byte]| (byte != 0).into()),
            Element::Other(_) => Vec::new(),
        }
    }

    /// Writes its elements to as many `values`. The usual kind of tensor needs no copy on the way.
    pub fn copy_to(&self, values: &mut [f32]) {
        match (&self.raw_data, self.element()) {
            (Some(raw), Element::F32) => {
                let pairs = values.iter_mut().zip(raw.as_chunks().0);
                pairs.for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes));
            }
            _ => values.copy_from_slice(&self.values()),
        }
    }

    /// Replaces its elements, which keep their type.
    pub fn set_values(&mut self, values: &[f32]) {
        let (element, size) = (self.element(), self.element().size());
        let bits = |value: f32| match element {
            Element::F32 => value.to_bits().into(),
            Element::F16 => f16::from_f32(value).to_bits().into(),
            Element::BF16 => bf16::from_f32(value).to_bits().into(),
            Element::F64 => f64::from(value).to_bits(),
            _ => (value as i64).cast_unsigned(),
        };
        let mut raw = Vec::with_capacity(values.len() * size);
        values.iter().for_each(|&value| raw.extend_from_slice(&bits(value).to_le_bytes()[..size]));
        self.clear_values();
        self.raw_data = Some(raw.into());
    }

    pub fn clear_values(&mut self) {
        let Self { dims, data_type, name, doc_string, metadata_props, .. } = std::mem::take(self);
        *self = Self { dims, data_type, name, doc_string, metadata_props, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_type_gives_back_what_it_can_hold() {
        for (element, ..) in ELEMENTS {
            let values: &[f32] = match element {
                Element::Bool => &[1.0, 0.0],
                Element::U8 | Element::U16 | Element::U32 | Element::U64 => &[200.0, 0.0],
                _ if element.is_float() => &[-0.375, 96.0],
                _ => &[-100.0, 7.0],
            };
            let tensor = proto::Tensor::new("t", element, &[2], values);
            assert_eq!((tensor.check().unwrap(), &*tensor.values()), (vec![2], values));
        }
    }
}
