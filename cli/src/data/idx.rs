//! A folder of IDX files, named as MNIST's are.

use std::{
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::Crc;
use tallygrad::train::{Examples, Scaling};

use super::{Data, Schema, Target, file};

const MOST_FEATURES: usize = 1 << 20;
const UNSIGNED_BYTES: u8 = 0x08;

pub fn read(folder: &Path, schema: Option<&Schema>) -> Result<Data> {
    let [train_images, train_labels, test_images, test_labels] = files(folder)?;
    let mut crc = Crc::new();
    let (train, shape, most) = read_pair(&train_images, &train_labels, schema, &mut crc)?;
    let (test, test_shape, test_most) =
        read_pair(&test_images, &test_labels, schema, &mut Crc::new())?;
    ensure!(
        shape == test_shape,
        "{}: the images are {test_shape:?}, but those to train on are {shape:?}",
        test_images.display()
    );
    let schema = schema.cloned().unwrap_or_else(|| {
        let classes = (0..=most.max(test_most)).map(|label| label.to_string()).collect();
        Schema::plain(train.width(), Target::Classification { classes })
    });
    ensure!(schema.classes().len() > 1, "{}: every label is 0", train_labels.display());
    let image = match shape[..] {
        [height, width] => Some([height, width, 1]),
        _ => shape.try_into().ok(),
    };
    Ok(Data { name: folder.display().to_string(), train, test, schema, image, checksum: crc.sum() })
}

/// The training examples alone. The folder needs no others.
pub fn read_training(folder: &Path, schema: &Schema) -> Result<Examples<'static>> {
    let images = find(folder, "train-images", "idx3")?;
    let labels = find(folder, "train-labels", "idx1")?;
    Ok(read_pair(&images, &labels, Some(schema), &mut Crc::new())?.0)
}

/// The test images alone, each with the label 0.
pub fn read_test_images(folder: &Path, schema: &Schema) -> Result<Examples<'static>> {
    let (dims, pixels) = read_images(&find(folder, "t10k-images", "idx3")?, Some(schema))?;
    Ok(Examples::bytes(pixels.len() / dims[0], pixels, vec![0; dims[0]])?)
}

/// The training images and labels, and then the test ones.
pub fn files(folder: &Path) -> Result<[PathBuf; 4]> {
    Ok([
        find(folder, "train-images", "idx3")?,
        find(folder, "train-labels", "idx1")?,
        find(folder, "t10k-images", "idx3")?,
        find(folder, "t10k-labels", "idx1")?,
    ])
}

fn find(folder: &Path, part: &str, kind: &str) -> Result<PathBuf> {
    let names = ["-", "."]
        .into_iter()
        .flat_map(|dash| ["", ".gz"].map(|gz| format!("{part}{dash}{kind}-ubyte{gz}")));
    let found = names.map(|name| folder.join(name)).find(|path| path.is_file());
    found.with_context(|| {
        format!(
            "{}: the folder has no {part}-{kind}-ubyte or {part}-{kind}-ubyte.gz",
            folder.display()
        )
    })
}

/// The examples, the dimensions of one image, and the largest label.
fn read_pair(
    images: &Path,
    labels: &Path,
    schema: Option<&Schema>,
    crc: &mut Crc,
) -> Result<(Examples<'static>, Vec<usize>, u8)> {
    let name = || labels.display().to_string();
    let ((label_dims, classes), (dims, pixels)) =
        (read_array(labels).with_context(name)?, read_images(images, schema)?);
    ensure!(
        label_dims.len() == 1,
        "{}: labels have one dimension, not {}",
        name(),
        label_dims.len()
    );
    ensure!(
        dims[0] == classes.len(),
        "{} has {} images, but {} has {} labels",
        images.display(),
        dims[0],
        name(),
        classes.len()
    );
    crc.update(&pixels);
    crc.update(&classes);
    let most = classes.iter().copied().max().unwrap_or(0);
    let numbers = Vec::from_iter((0..=most).map(|label| match schema {
        Some(schema) => schema.classes().iter().position(|class| *class == label.to_string()),
        None => Some(label.into()),
    }));
    let number = |label: u8| {
        let number = numbers[usize::from(label)].map(|number| number as i32);
        number
            .with_context(|| format!("{}: the model was not trained on the label {label}", name()))
    };
    let classes = classes.into_iter().map(number).collect::<Result<Vec<_>>>()?;
    let examples = Examples::bytes(pixels.len() / dims[0], pixels, classes)?;
    Ok((examples.scaled(Scaling::Divide(255.0))?, dims[1..].to_vec(), most))
}

fn read_images(path: &Path, schema: Option<&Schema>) -> Result<(Vec<usize>, Vec<u8>)> {
    let read = || {
        let (dims, pixels) = read_array(path)?;
        ensure!(dims.len() > 1, "the file holds labels, not images");
        let width = pixels.len() / dims[0];
        ensure!(width <= MOST_FEATURES, "an image has more than the limit of 2^20 elements");
        let takes = schema.map_or(width, Schema::width);
        ensure!(
            width == takes,
            "an image has {width} elements, but the model takes {takes} features"
        );
        Ok((dims, pixels))
    };
    read().with_context(|| path.display().to_string())
}

/// An array's dimensions, of which there is at least one and none is zero, and its elements.
fn read_array(path: &Path) -> Result<(Vec<usize>, Vec<u8>)> {
    let mut file = file::open(path)?;
    let mut word = || {
        let mut bytes = [0; 4];
        match file.read_exact(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                bail!("the file is truncated within its header")
            }
            read => Ok(read.map(|()| bytes)?),
        }
    };
    let [0, 0, element, rank @ 1..=8] = word()? else { bail!("it is not an IDX file") };
    ensure!(
        element == UNSIGNED_BYTES,
        "its elements have the IDX type {element:#04x}, but only unsigned bytes (0x08) are read"
    );
    let dims: Vec<usize> =
        (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<_>>()?;
    let len = dims.iter().fold(1_usize, |len, &dim| len.saturating_mul(dim));
    ensure!(len > 0, "the file holds no data: its dimensions are {dims:?}");
    ensure!(
        len as u64 <= file::MOST_BYTES,
        "its dimensions {dims:?} are more than the limit of 2 GiB"
    );

    // The header's claim is not trusted with an allocation: this grows as the data arrives.
    let mut elements = Vec::new();
    file.take(len as u64 + 1).read_to_end(&mut elements)?;
    ensure!(
        elements.len() >= len,
        "the file is truncated: it has {} of {len} bytes of data",
        elements.len()
    );
    ensure!(
        elements.len() == len,
        "the file has more than the {len} bytes of data that its header gives"
    );
    Ok((dims, elements))
}
