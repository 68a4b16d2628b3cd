//! Writes an ONNX file with no copy of its tensors.
//!
//! A message's fields can be encoded apart and joined. So each message on the way to the tensors'
//! bytes is cut in two, around the field that holds them.

use std::mem::take;

use prost::{
    Message,
    bytes::Bytes,
    encoding::{WireType, encode_key, encode_varint},
};
use tallygrad_core::{Error, Result};

use crate::{
    Onnx,
    file::TOO_LARGE,
    message::ensure,
    proto::{Graph, Model, Tensor},
};

impl Onnx {
    /// The file, with all its data inside.
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(self.pieces()?.concat())
    }

    /// Passes the bytes of [`Onnx::encode`] to `write` in pieces, and makes no copy of the tensors.
    pub fn write<E: From<Error>>(
        &self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.pieces()?.iter().try_for_each(|piece| write(piece))
    }

    /// The bytes in the file.
    pub fn encoded_len(&self) -> Result<u64> {
        Ok(len(&self.pieces()?) as u64)
    }

    fn pieces(&self) -> Result<Vec<Bytes>> {
        let mut rest = self.header.clone();
        let first = Model {
            ir_version: take(&mut rest.ir_version),
            producer_name: take(&mut rest.producer_name),
            producer_version: take(&mut rest.producer_version),
            domain: take(&mut rest.domain),
            model_version: take(&mut rest.model_version),
            doc_string: take(&mut rest.doc_string),
            ..Model::default()
        };
        let pieces = around(&first, 7, [graph(self.graph.clone())], &rest);
        ensure!(len(&pieces) <= Self::MAX_BYTES, "{TOO_LARGE}");
        Ok(pieces)
    }
}

fn graph(mut rest: Graph) -> Vec<Bytes> {
    let first =
        Graph { node: take(&mut rest.node), name: take(&mut rest.name), ..Graph::default() };
    around(&first, 5, take(&mut rest.initializer).into_iter().map(tensor), &rest)
}

fn tensor(mut first: Tensor) -> Vec<Bytes> {
    let raw = first.raw_data.take().map(|raw| vec![raw]);
    let rest = Tensor {
        double_data: take(&mut first.double_data),
        uint64_data: take(&mut first.uint64_data),
        doc_string: take(&mut first.doc_string),
        external_data: take(&mut first.external_data),
        data_location: take(&mut first.data_location),
        metadata_props: take(&mut first.metadata_props),
        ..Tensor::default()
    };
    around(&first, 9, raw, &rest)
}

/// A message that has the fields of `first`, then each of `values` under `tag`, and then the `rest`.
fn around<M: Message>(
    first: &M,
    tag: u32,
    values: impl IntoIterator<Item = Vec<Bytes>>,
    rest: &M,
) -> Vec<Bytes> {
    let mut pieces = vec![first.encode_to_vec().into()];
    for value in values {
        let mut start = Vec::new();
        encode_key(tag, WireType::LengthDelimited, &mut start);
        encode_varint(len(&value) as u64, &mut start);
        pieces.push(start.into());
        pieces.extend(value);
    }
    pieces.push(rest.encode_to_vec().into());
    pieces
}

fn len(pieces: &[Bytes]) -> usize {
    pieces.iter().map(Bytes::len).fold(0, usize::saturating_add)
}
