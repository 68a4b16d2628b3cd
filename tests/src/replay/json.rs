//! Reads the pieces of a case.

use serde_json::Value;
use tallygrad::{Float, Shape};

use super::Failure;

/// An element type of the recordings.
pub trait Element: Float + Into<f64> {}

impl<T: Float + Into<f64>> Element for T {}

pub fn integer(value: &Value) -> Result<i64, Failure> {
    Ok(value.as_i64().ok_or_else(|| format!("expected an integer, found {value}"))?)
}

pub fn text(value: &Value) -> Result<&str, Failure> {
    Ok(value.as_str().ok_or_else(|| format!("expected a string, found {value}"))?)
}

pub fn list<'a, T>(
    value: &'a Value,
    item: impl FnMut(&'a Value) -> Result<T, Failure>,
) -> Result<Vec<T>, Failure> {
    value
        .as_array()
        .ok_or_else(|| format!("expected a list, found {value}"))?
        .iter()
        .map(item)
        .collect()
}

/// A dimension of null or -1 is unknown.
pub fn shape(value: &Value) -> Result<Shape, Failure> {
    let dim = |dim: &Value| {
        Ok(if dim.is_null() || dim == -1 { Shape::ANY } else { integer(dim)?.try_into()? })
    };
    Ok(Shape::from_slice(&list(value, dim)?).ok_or("the rank is above 8")?)
}

pub fn optional_shape(value: &Value) -> Result<Option<Shape>, Failure> {
    (!value.is_null()).then(|| shape(value)).transpose()
}

pub fn tensor<T: Element>(value: &Value) -> Result<(Shape, Vec<T>), Failure> {
    let element = |x: &Value| {
        Ok(T::nearest(x.as_f64().map_or_else(|| Ok::<_, Failure>(text(x)?.parse()?), Ok)?))
    };
    Ok((shape(&value["shape"])?, list(&value["data"], element)?))
}

/// Compares bits, except that any NaN matches any other.
pub fn check_tensor<T: Element>(
    expected: &Value,
    shape: Shape,
    found: &[T],
) -> Result<(), Failure> {
    let bits = |values: &[T]| -> Vec<_> {
        values
            .iter()
            .map(|&x| x.into())
            .map(|x: f64| (!x.is_nan()).then_some(x.to_bits()))
            .collect()
    };
    let (expected_shape, expected) = tensor::<T>(expected)?;
    if (expected_shape, bits(&expected)) == (shape, bits(found)) {
        return Ok(());
    }
    Err(format!("expected {expected_shape} {expected:?}, found {shape} {found:?}").into())
}
