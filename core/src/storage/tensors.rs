//! The safetensors container, as a stream. Its own crate has only whole files.

use alloc::{
    borrow::ToOwned,
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt::Display;

use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::{
    buffer::zeros,
    error::{Code, Error, Result},
    program::{Parameter, Parameters, Program},
};

/// One key of the metadata holds everything, since safetensors writes several in no fixed order.
pub(super) const KEY: &str = "tallygrad";
/// safetensors' own limit.
const MOST_HEADER: usize = 100_000_000;
/// The weights that are converted at a time.
const CHUNK: usize = 1 << 14;

pub(super) fn invalid(reason: impl Display) -> Error {
    Error::with_cause(Code::InvalidArgument, reason.to_string())
}

/// All that comes before the weights of these `parameters`, with `text` under [`KEY`].
pub(super) fn header(parameters: &Parameters, text: String) -> Result<Vec<u8>> {
    let place = |Parameter { name, shape, range, .. }: &Parameter| {
        let (shape, data_offsets) = (shape.dims().collect(), (4 * range.start, 4 * range.end));
        (name.clone(), TensorInfo { dtype: Dtype::F32, shape, data_offsets })
    };
    let about = [(KEY.to_owned(), text)].into_iter().collect();
    let header = Metadata::new(Some(about), parameters.iter().map(place).collect());
    let mut bytes = serde_json::to_vec(&header.map_err(invalid)?).map_err(invalid)?;
    let len = bytes.len().next_multiple_of(8);
    if len > MOST_HEADER {
        return Err(Error::invalid("the programs and the metadata take {} bytes, but {} fit")
            .numbers([len, MOST_HEADER]));
    }
    bytes.resize(len, b' ');
    Ok([&(len as u64).to_le_bytes()[..], &bytes].concat())
}

pub(super) fn write_weights<E>(
    weights: &[f32],
    mut write: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    weights.chunks(CHUNK).try_for_each(|chunk| {
        write(Vec::from_iter(chunk.iter().map(|weight| weight.to_le_bytes())).as_flattened())
    })
}

/// Reads up to the first tensor of a file of `len` bytes, whose tensors must fill the rest.
pub(super) fn read_header<E: From<Error>>(
    len: u64,
    mut read: impl FnMut(&mut [u8]) -> Result<(), E>,
) -> Result<Metadata, E> {
    let foreign = |why: &dyn Display| invalid(format!("it is not a safetensors file ({why})"));
    let truncated = || invalid("the file is truncated, or has bytes after its end");
    let mut start = [0; 9];
    let rest = len.checked_sub(9).ok_or_else(|| foreign(&"header too small"))?;
    read(&mut start)?;
    let [size @ .., brace] = start;
    let size = u64::from_le_bytes(size);
    if start.starts_with(Program::MAGIC) {
        return Err(Error::invalid("it is a program with no weights, not a model file").into());
    } else if size > MOST_HEADER as u64 {
        return Err(foreign(&"header too large").into());
    } else if size == 0 || size - 1 > rest {
        let is_cut = size > 0 && brace == b'{';
        return Err(if is_cut { truncated() } else { foreign(&"invalid header length") }.into());
    }
    let mut text = zeros(size as usize)?;
    text[0] = brace;
    read(&mut text[1..])?;
    let text = str::from_utf8(&text).map_err(|error| foreign(&error))?;
    let header: Metadata = serde_json::from_str(text).map_err(|error| foreign(&error))?;
    if header.data_len() as u64 == rest - (size - 1) { Ok(header) } else { Err(truncated().into()) }
}

/// Reads the rest of the file. It has an F32 tensor for each parameter, and others are passed over.
pub(super) fn read_weights<E: From<Error>>(
    header: &Metadata,
    parameters: &Parameters,
    mut read: impl FnMut(&mut [u8]) -> Result<(), E>,
) -> Result<Vec<f32>, E> {
    let mut weights = zeros::<f32>(parameters.elements())?;
    for name in header.offset_keys() {
        if let Some(Parameter { range, .. }) = parameters.get(&name) {
            read(bytemuck::cast_slice_mut(&mut weights[range.clone()]))?;
        } else if let Some(&TensorInfo { data_offsets: (start, end), .. }) = header.info(&name) {
            let mut unused = zeros(CHUNK.min(end - start))?;
            for at in (start..end).step_by(CHUNK) {
                read(&mut unused[..CHUNK.min(end - at)])?;
            }
        }
    }
    weights.iter_mut().for_each(|it| *it = f32::from_le_bytes(it.to_ne_bytes()));
    Ok(weights)
}
