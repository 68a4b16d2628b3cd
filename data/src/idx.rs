//! A folder of IDX files, named as MNIST's are.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use flate2::Crc;
use tallygrad_core::{
    Result,
    train::{Examples, Scaling},
};

use crate::{
    file,
    input::Input,
    message::{about, bail, ensure, invalid, named},
    rows::{self, Labels, Values},
    schema::{MOST_FEATURES, Schema, Target},
    source::{Encoded, Options, Purpose, Source, Split},
};

const UNSIGNED_BYTES: u8 = 0x08;
/// The files' names, each before and after a dash or a point.
const NAMES: [[&str; 2]; 4] = [TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS];
const TRAIN_IMAGES: [&str; 2] = ["train-images", "idx3-ubyte"];
const TRAIN_LABELS: [&str; 2] = ["train-labels", "idx1-ubyte"];
const TEST_IMAGES: [&str; 2] = ["t10k-images", "idx3-ubyte"];
const TEST_LABELS: [&str; 2] = ["t10k-labels", "idx1-ubyte"];

pub struct Folder(pub PathBuf);

impl Source for Folder {
    fn split(&self, known: Option<&Schema>, options: &Options) -> Result<Split> {
        about(self.0.display(), || options.check_for_folder())?;
        let (images, labels) = (self.array(TRAIN_IMAGES)?, self.array(TRAIN_LABELS)?);
        let (test_images, test_labels) = (self.array(TEST_IMAGES)?, self.array(TEST_LABELS)?);
        let (shape, test_shape) = (images.image_shape()?, test_images.image_shape()?);
        ensure!(
            shape == test_shape,
            "{}: the images are {test_shape:?}, but those to train on are {shape:?}",
            test_images.name
        );
        let most = labels.elements.iter().chain(&test_labels.elements).max().unwrap_or(&0);
        let target = Target::numbered(usize::from(*most) + 1);
        let schema = match known {
            Some(schema) => {
                let mut schema = schema.clone().trained_on(true);
                if options.new_classes {
                    schema.target = target;
                }
                schema
            }
            None if options.inputs.is_empty() => Schema::plain(shape.iter().product(), target),
            None => Schema::of_inputs(&images.fill(&options.inputs)?, target)?.trained_on(true),
        };
        let image = match *shape {
            [height, width] => Some([height, width, 1]),
            _ => shape.try_into().ok(),
        };
        let mut crc = Crc::new();
        crc.update(&images.elements);
        crc.update(&labels.elements);
        let scaling = options.fixed_scaling(known).unwrap_or(Scaling::Divide(255.0));
        let train = images.into_examples(Some(&labels), &schema)?.scaled(scaling.clone())?;
        let test = test_images.into_examples(Some(&test_labels), &schema)?.scaled(scaling)?;
        ensure!(schema.classes().len() > 1, "{}: every label is 0", labels.name);
        let name = self.0.display().to_string();
        let notices = self.notices(&schema, options);
        Ok(Split { name, train, test, schema, image, checksum: crc.sum(), notices, of_reading: 0 }
            .noting(Vec::new()))
    }

    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded> {
        let folder = self.0.display();
        ensure!(options.keep.is_empty(), "--keep is for tables, but {folder} is a folder");
        let (images, labels) = match purpose {
            Purpose::Training => (self.array(TRAIN_IMAGES)?, Some(self.array(TRAIN_LABELS)?)),
            Purpose::Testing => (self.array(TEST_IMAGES)?, Some(self.array(TEST_LABELS)?)),
            Purpose::Prediction => (self.array(TEST_IMAGES)?, None),
        };
        let examples = images.into_examples(labels.as_ref(), schema)?;
        Ok(Encoded { examples, kept: Vec::new(), notices: self.notices(schema, options) })
    }

    fn inputs(&self, options: &Options) -> Result<Vec<Input>> {
        self.array(TEST_IMAGES)?.fill(&options.inputs)
    }
}

impl Folder {
    fn notices(&self, schema: &Schema, options: &Options) -> Vec<String> {
        let are_raw = schema.pixels.is_none() && schema.inputs().iter().any(|it| !it.is_integer);
        let raw = are_raw.then(|| "the pixels are read as they are, from 0 to 255".into());
        let notices = raw.into_iter().chain(options.unused_for_images()).collect();
        named(&self.0.display().to_string(), notices)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        NAMES.into_iter().filter_map(|name| self.find(name)).collect()
    }

    fn find(&self, [part, kind]: [&str; 2]) -> Option<PathBuf> {
        let names = ["-", "."].map(|dash| ["", ".gz"].map(|gz| format!("{part}{dash}{kind}{gz}")));
        names.into_iter().flatten().map(|name| self.0.join(name)).find(|path| path.is_file())
    }

    fn array(&self, name: [&str; 2]) -> Result<Array> {
        let Some(path) = self.find(name) else {
            bail!(
                "{}: the folder has no {name} or {name}.gz",
                self.0.display(),
                name = name.join("-")
            )
        };
        about(path.display(), || Array::read(&path))
    }
}

/// One file. It has at least one dimension, and none is zero.
struct Array {
    name: String,
    dims: Vec<usize>,
    elements: Vec<u8>,
}

impl Array {
    fn read(path: &Path) -> Result<Self> {
        let mut source = file::unpack(file::open(path)?)?;
        // The header's claim is not trusted with an allocation: this grows as the data arrives.
        let mut next = |len: u64| {
            let mut bytes = Vec::new();
            source.by_ref().take(len).read_to_end(&mut bytes).map_err(invalid).map(|_| bytes)
        };
        let mut word = || {
            let whole = <[u8; 4]>::try_from(next(4)?);
            whole.map_err(|_| invalid("the file is truncated within its header"))
        };
        let [0, 0, element, rank @ 1..=8] = word()? else { bail!("it is not an IDX file") };
        ensure!(
            element == UNSIGNED_BYTES,
            "its elements have the IDX type {element:#04x}, but only unsigned bytes (0x08) are read"
        );
        let dims: Vec<usize> =
            (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<_>>()?;
        let len = dims.iter().fold(1_u64, |len, &dim| len.saturating_mul(dim as u64));
        ensure!(len > 0, "the file holds no data: its dimensions are {dims:?}");
        ensure!(
            len <= file::MOST_BYTES,
            "its dimensions {dims:?} are more than the limit of 2 GiB"
        );

        let elements = next(len + 1)?;
        let found = elements.len() as u64;
        ensure!(found >= len, "the file is truncated: it has {found} of {len} bytes of data");
        ensure!(
            found == len,
            "the file has more than the {len} bytes of data that its header gives"
        );
        Ok(Self { name: path.display().to_string(), dims, elements })
    }

    fn image_shape(&self) -> Result<&[usize]> {
        let (name, shape) = (&self.name, &self.dims[1..]);
        ensure!(!shape.is_empty(), "{name}: the file holds labels, not images");
        let fits = shape.iter().product::<usize>() <= MOST_FEATURES;
        ensure!(fits, "{name}: an image has more than the limit of 2^20 elements");
        Ok(shape)
    }

    /// A model's `inputs`, with the sizes of these images.
    fn fill(&self, inputs: &[Input]) -> Result<Vec<Input>> {
        self.image_shape()?;
        about(&self.name, || match inputs {
            [] => Ok(Vec::new()),
            [input] => Ok(vec![input.fit("the array", &self.dims)?]),
            _ => bail!("the model has {} inputs, but an image is one", inputs.len()),
        })
    }

    /// These images with their classes, if they have any.
    fn into_examples(self, labels: Option<&Self>, schema: &Schema) -> Result<Examples<'static>> {
        let (name, rows, takes) = (&self.name, self.dims[0], schema.width());
        let width: usize = self.image_shape()?.iter().product();
        self.fill(&schema.inputs())?;
        ensure!(
            width == takes,
            "{name}: an image has {width} elements, but the model takes {takes} features"
        );
        let Some(labels) = labels else {
            let labels = Labels::none(rows, &schema.target)?;
            return rows::examples(schema, Values::Bytes(self.elements), labels);
        };
        let [len] = labels.dims[..] else {
            bail!("{}: labels have one dimension, not {}", labels.name, labels.dims.len())
        };
        ensure!(rows == len, "{name} has {rows} images, but {} has {len} labels", labels.name);
        let names = (0..=u8::MAX).map(|label| label.to_string());
        let known =
            Vec::from_iter(names.map(|name| schema.classes().iter().position(|it| *it == name)));
        let class = |&label: &u8| match known[usize::from(label)] {
            Some(class) => Ok(class as i32),
            None => bail!("{}: the model was not trained on the label {label}", labels.name),
        };
        let classes = labels.elements.iter().map(class).collect::<Result<Vec<_>>>()?;
        Examples::bytes(width, self.elements, classes)
    }
}
