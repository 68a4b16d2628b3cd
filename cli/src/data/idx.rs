//! A folder of IDX files, named as MNIST's are.

use std::{
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use tallygrad::train::{Examples, Scaling};

use super::{Data, file, labels::number_of};

const MOST_BYTES: usize = 1 << 31;
const UNSIGNED_BYTES: u8 = 0x08;

pub fn read(folder: &Path, known: &[String]) -> Result<Data> {
    let [train_images, train_labels, test_images, test_labels] = files(folder)?;
    let (train, shape, most) = read_pair(&train_images, &train_labels, known)?;
    let (test, test_shape, test_most) = read_pair(&test_images, &test_labels, known)?;
    ensure!(
        shape == test_shape,
        "{}: the images are {test_shape:?}, but those to train on are {shape:?}",
        test_images.display()
    );
    let classes = if known.is_empty() {
        (0..=most.max(test_most)).map(|label| label.to_string()).collect()
    } else {
        known.to_vec()
    };
    ensure!(classes.len() > 1, "{}: every label is 0", train_labels.display());
    let image = match shape[..] {
        [height, width] => Some([height, width, 1]),
        _ => shape.try_into().ok(),
    };
    Ok(Data { name: folder.display().to_string(), train, test, classes, image })
}

/// The training images and labels, and then the test ones.
pub fn files(folder: &Path) -> Result<[PathBuf; 4]> {
    let find = |part: &str, kind: &str| {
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
    };
    Ok([
        find("train-images", "idx3")?,
        find("train-labels", "idx1")?,
        find("t10k-images", "idx3")?,
        find("t10k-labels", "idx1")?,
    ])
}

/// The examples, the dimensions of one image, and the largest label.
fn read_pair(
    images: &Path,
    labels: &Path,
    known: &[String],
) -> Result<(Examples<'static>, Vec<usize>, u8)> {
    let read = |path: &Path| read_array(path).with_context(|| path.display().to_string());
    let ((label_dims, classes), (dims, pixels)) = (read(labels)?, read(images)?);
    ensure!(
        label_dims.len() == 1,
        "{}: labels have one dimension, not {}",
        labels.display(),
        label_dims.len()
    );
    ensure!(dims.len() > 1, "{}: the file holds labels, not images", images.display());
    ensure!(
        dims[0] == classes.len(),
        "{} has {} images, but {} has {} labels",
        images.display(),
        dims[0],
        labels.display(),
        classes.len()
    );
    let most = classes.iter().copied().max().unwrap_or(0);
    let number = |label: u8| {
        if known.is_empty() { Ok(label.into()) } else { number_of(&label.to_string(), known) }
    };
    let classes = classes
        .into_iter()
        .map(number)
        .collect::<Result<Vec<_>>>()
        .with_context(|| labels.display().to_string())?;
    let examples = Examples::bytes(pixels.len() / dims[0], pixels, classes)?;
    Ok((examples.scaled(Scaling::Divide(255.0))?, dims[1..].to_vec(), most))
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
    ensure!(len <= MOST_BYTES, "its dimensions {dims:?} are more than the limit of 2 GiB");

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
