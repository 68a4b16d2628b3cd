//! Reads users' data into examples. A [`Source`] is a table, some arrays or a folder of images, and
//! a [`Schema`] says how its rows become a model's features and labels. Nothing here trains or
//! prints: what the user should be told comes back as notices.
//!
//! ```
//! use tallygrad_data::{Csv, Options, Purpose, Source};
//!
//! let pets = Csv::new("pets", "kg,kind\n4,cat\n30,dog\n3,cat\n25,dog\n5,cat".into())?;
//! let schema = pets.split(None, &Options::default())?.schema;
//! assert_eq!(schema.classes(), ["cat", "dog"]);
//!
//! let new = Csv::new("new", "name;KG\nRex;27,5\nTom;#N/A".into())?;
//! let rows = new.read(&schema, Purpose::Prediction, &Options::default())?;
//! assert!(rows.notices[0].starts_with("new: imputed 1 missing cell"));
//! # Ok::<(), tallygrad_core::Error>(())
//! ```

mod alignment;
mod answer;
mod arrays;
mod csv;
mod file;
mod idx;
#[cfg(feature = "images")]
mod images;
mod input;
mod message;
pub mod npy;
mod origin;
mod part;
mod pixels;
mod range;
mod rows;
mod schema;
mod signature;
mod source;
mod ties;
mod times;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use tallygrad_core::Result;

pub use self::{
    alignment::Alignment,
    answer::Answer,
    arrays::{Array, Arrays, Lent},
    csv::Csv,
    input::Input,
    schema::{Column, Kind, Mark, Schema, Target, Task},
    signature::Signature,
    source::{Batch, Encoded, HELD_OUT, Kept, Options, Purpose, Source, Split},
};

use self::{
    message::{about, invalid},
    origin::Origin,
};

/// Opens a CSV or TSV file, NumPy's `.npz` or `.npy`, or a folder of IDX files. With the feature
/// `images`, it also opens an image or a folder of them. A file is known by its content, and may be
/// gzipped.
///
/// [`Csv`] and [`Arrays`] say how those are read. An IDX folder has `train-images-idx3-ubyte` and
/// `train-labels-idx1-ubyte` to train on, and the same with `t10k` for `train` to test on and to
/// predict for. Each may end in `.gz`, and its elements are unsigned bytes.
///
/// In a folder of images, each folder is a class, with any folders inside it. Classes are sorted as
/// text, so `10` comes before `9`. They may be within `train` and `test`, or else `val`, which is
/// the part to test on and to predict for. Hidden files and those with other extensions are passed
/// over, with a notice. A damaged image is an error, and so is a class with no images.
///
/// An image is turned upright by its EXIF orientation, which torchvision's `ImageFolder` ignores.
/// It becomes 8-bit RGB or grey, without alpha, and has its channels first or last, as the model's
/// input shows. A model that is built for the data has them last, and has one if every image is
/// grey. A model that was trained on images normalises nothing twice: `uint8` arrays and IDX files
/// are taken for pixels, and other arrays and tables for numbers that are normalised already.
pub fn open(path: &Path) -> Result<Box<dyn Source>> {
    let name = path.display().to_string();
    if path.is_dir() {
        let idx = idx::Folder(path.into());
        #[cfg(feature = "images")]
        if idx.files().is_empty() {
            return Ok(Box::new(images::Images::folder(path)?));
        }
        return Ok(Box::new(idx));
    }
    let origin = about(&name, || {
        let file = File::open(path).map_err(invalid)?;
        let is_regular = file.metadata().map_err(invalid)?.is_file();
        if is_regular { Ok(Origin::File(file.into())) } else { Origin::pipe(Box::new(file)) }
    })?;
    recognise(&name, origin)
}

/// Opens what can be read only once, such as standard input, as [`open`] does a file. Messages call it
/// `name`. A table is not kept in memory if all that it is asked is [`Source::stream`].
pub fn open_pipe(name: &str, pipe: impl Read + Send + 'static) -> Result<Box<dyn Source>> {
    recognise(name, about(name, || Origin::pipe(Box::new(pipe)))?)
}

fn recognise(name: &str, origin: Origin) -> Result<Box<dyn Source>> {
    let start = about(name, || origin.start(file::START))?;
    #[cfg(feature = "images")]
    if images::recognises(&start) {
        return Ok(Box::new(images::Images::one(
            name.as_ref(),
            about(name, || origin.into_bytes())?,
        )));
    }
    if Arrays::recognises(&start) {
        return Ok(Box::new(Arrays::from_bytes(name, about(name, || origin.into_bytes())?)?));
    }
    about(name, || file::check_table(&start))?;
    Ok(Box::new(Csv::of(name, origin)))
}

/// The files that [`open`] would read, so that a program can keep from writing over them.
pub fn files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let idx = idx::Folder(path.into()).files();
    #[cfg(feature = "images")]
    if idx.is_empty() {
        return images::Images::folder(path).map(|images| images.files()).unwrap_or_default();
    }
    idx
}
