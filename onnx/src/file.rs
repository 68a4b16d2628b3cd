//! Reading and writing an ONNX file, with its external data.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    fmt, fs,
    io::Read,
    path::{Component, Path, PathBuf},
};

use prost::{Message, bytes::Bytes};
use tallygrad_core::Result;

use crate::{
    Port, Stored,
    graph::lookup,
    message::{bail, ensure, invalid},
    ops, proto, weights,
};

/// An ONNX model in memory, with its external data. Clones share the tensors.
#[derive(Clone)]
pub struct Onnx {
    /// All but the graph.
    pub(crate) header: proto::Model,
    pub(crate) graph: proto::Graph,
}

impl Onnx {
    /// The most bytes in a model, with its external data. It is protobuf's own limit.
    pub(crate) const MAX_BYTES: usize = i32::MAX as usize;
    /// The most nodes in a model.
    const MAX_NODES: usize = 100_000;

    /// Whether a file starts as an ONNX model does, with its version, and not as one of ours.
    pub fn recognises(bytes: &[u8]) -> bool {
        // A safetensors file starts with the length of its header, as 8 bytes.
        matches!(bytes, [0x08, 1..=0x7f, ..]) && bytes.get(4..8) != Some(&[0; 4])
    }

    /// Reads a file, and the external data that it names, which must be within its folder.
    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(read(path)?, &mut |name| {
            let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
            let folder = folder.unwrap_or(Path::new("."));
            let real = |path: &Path| fs::canonicalize(path).map_err(invalid);
            let (model, data) = (real(path)?, real(&folder.join(name))?);
            // In the Hugging Face cache, both are links into one other folder.
            let is_near = data.starts_with(real(folder)?) || data.parent() == model.parent();
            ensure!(is_near, "it is a link out of the model's folder");
            ensure!(data.is_file(), "it is not a file");
            read(&data)
        })
    }

    /// The files of external data that a model's file names, so that a program can keep from writing
    /// over them. They are not read.
    pub fn external_files(path: &Path) -> Result<Vec<PathBuf>> {
        let mut files = BTreeSet::new();
        Self::parse(read(path)?)?.each_tensor(|tensor| {
            let name = lookup(&tensor.external_data, "location");
            files.extend(name.map(|name| path.with_file_name(name)));
            Ok(())
        })?;
        Ok(files.into_iter().collect())
    }

    /// Parses a model. `external` is asked once for each file of external data, by a relative path
    /// that has no `..` in it.
    pub fn decode(
        bytes: Vec<u8>,
        external: &mut dyn FnMut(&str) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let mut files = External { read: external, files: HashMap::new(), used: bytes.len() };
        let mut onnx = Self::parse(bytes)?;
        onnx.each_tensor(|tensor| files.fill(tensor))?;
        onnx.check_about().map(|()| onnx)
    }

    /// Refuses an opset, operators and attributes that are not supported, all in one error. An import
    /// can still fail on what depends on shapes.
    pub fn check(&self) -> Result<()> {
        ops::check_version(self)?;
        ops::refusals(self).finish()
    }

    /// The tensors that the first output needs, with their roles.
    pub fn tensors(&self) -> Vec<Stored> {
        let mut flat = self.clone();
        flat.hoist();
        weights::tensors(&flat)
    }

    fn parse(bytes: Vec<u8>) -> Result<Self> {
        ensure!(bytes.len() <= Self::MAX_BYTES, "{TOO_LARGE}");
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "it is a Git LFS pointer, and not the model itself: run `git lfs pull`"
        );
        let model = proto::Model::decode(Bytes::from(bytes));
        Self::of(model.map_err(|error| {
            invalid(format!("it is truncated, or is not an ONNX model ({error})"))
        })?)
    }

    fn each_tensor(
        &mut self,
        mut visit: impl FnMut(&mut proto::Tensor) -> Result<()>,
    ) -> Result<()> {
        self.graph.each_mut(&mut |graph| {
            let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
            let constants = attributes.filter_map(|attribute| attribute.t.as_deref_mut());
            graph.initializer.iter_mut().chain(constants).try_for_each(&mut visit)
        })
    }

    pub(crate) fn of(mut header: proto::Model) -> Result<Self> {
        let Some(graph) = header.graph.take().filter(|graph| !graph.output.is_empty()) else {
            bail!("it is not an ONNX model, or its graph has no output");
        };
        let (nodes, most) = (graph.nodes().len(), Self::MAX_NODES);
        ensure!(nodes <= most, "the model has {nodes} nodes, and the limit is {most}");
        Ok(Self { header, graph })
    }

    /// The inputs that it must be given.
    pub fn inputs(&self) -> Vec<Port> {
        let time_major = self.graph.time_major();
        let port = |it: &proto::ValueInfo| Port {
            is_time_major: time_major.contains(&*it.name),
            ..Port::of(it)
        };
        self.graph.given().into_iter().map(port).collect()
    }

    /// Its outputs. The first is the one that is trained.
    pub fn outputs(&self) -> Vec<Port> {
        self.graph.output.iter().map(Port::of).collect()
    }

    /// How many nodes it has of each operator.
    pub fn operations(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for node in self.graph.nodes() {
            *counts.entry(node.op_type.clone()).or_default() += 1;
        }
        counts
    }

    /// The version of ONNX's operators that it uses, or 0 if it names none.
    pub fn opset(&self) -> i64 {
        let mut sets = self.header.opset_import.iter();
        sets.find(|set| is_standard(&set.domain)).map_or(0, |set| set.version)
    }

    pub(crate) fn first_output(&self) -> &str {
        &self.graph.output[0].name
    }
}

impl fmt::Debug for Onnx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Onnx");
        fields.field("inputs", &self.inputs()).field("outputs", &self.outputs());
        fields.finish_non_exhaustive()
    }
}

pub const TOO_LARGE: &str = "the model is larger than the limit of 2 GiB";

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let (file, most) = (fs::File::open(path).map_err(invalid)?, Onnx::MAX_BYTES as u64);
    let len = file.metadata().map_err(invalid)?.len();
    ensure!(len <= most, "{TOO_LARGE}");
    let mut bytes = Vec::with_capacity(len as usize);
    file.take(most + 1).read_to_end(&mut bytes).map_err(invalid)?;
    Ok(bytes)
}

/// The files of external data that have been read.
struct External<'a> {
    read: &'a mut dyn FnMut(&str) -> Result<Vec<u8>>,
    files: HashMap<String, Bytes>,
    /// The bytes that the model has so far.
    used: usize,
}

impl External<'_> {
    fn fill(&mut self, tensor: &mut proto::Tensor) -> Result<()> {
        const EXTERNAL: i32 = 1;
        if tensor.data_location == EXTERNAL {
            let file = lookup(&tensor.external_data, "location").unwrap_or_default();
            let part = self.part(file, &tensor.external_data).map_err(|error| {
                invalid(format!("the external data \"{file}\" of {}: {error}", tensor.name))
            })?;
            tensor.clear_values();
            tensor.raw_data = Some(part);
        }
        Ok(())
    }

    fn part(&mut self, file: &str, place: &[proto::Entry]) -> Result<Bytes> {
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let is_inside = !file.is_empty() && Path::new(file).components().all(is_plain);
        ensure!(is_inside, "it must be within the model's folder");
        let bytes = match self.files.entry(file.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((self.read)(file)?.into()),
        };
        let number = |key| lookup(place, key).map(str::parse::<usize>).transpose().map_err(invalid);
        let start = number("offset")?.unwrap_or(0);
        let end = number("length")?.map_or(bytes.len(), |len| start.saturating_add(len));
        let len = bytes.len();
        ensure!(start <= end && end <= len, "it has {len} bytes, but {start} to {end} are needed");
        self.used = self.used.saturating_add(end - start);
        ensure!(self.used <= Onnx::MAX_BYTES, "{TOO_LARGE}");
        Ok(bytes.slice(start..end))
    }
}
