//! Image files, in a folder for each class as torchvision's `ImageFolder` has them. The folder is
//! listed, a plan says how an image becomes a row, and each file is then decoded into its row.

mod decode;
mod listing;
mod plan;
mod resize;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    thread,
};

use tallygrad_core::{
    Result,
    train::{Examples, Scaling},
};

pub use self::decode::recognises;
use self::{
    decode::Image,
    listing::{Listing, Selection},
    plan::{Plan, Survey},
};
use crate::{
    file,
    input::Input,
    message::{about, bail, count, ensure, invalid, named, quote},
    pixels::{Layout, Pixels},
    rows::{self, Labels, Values},
    schema::{Schema, Target, Task, sorted_notice},
    source::{Encoded, Kept, Options, Purpose, Source, Split},
    ties::{self, Ties},
};

/// A folder of images, or one image.
pub struct Images {
    name: String,
    root: PathBuf,
    listing: Listing,
    /// The one image, which may have come from a pipe.
    lone: Option<Vec<u8>>,
}

impl Images {
    pub fn folder(root: &Path) -> Result<Self> {
        let name = root.display().to_string();
        let listing = about(&name, || Listing::of_folder(root))?;
        Ok(Self { name, root: root.into(), listing, lone: None })
    }

    pub fn one(path: &Path, bytes: Vec<u8>) -> Self {
        let listing = Listing::of_image(path.file_name().unwrap_or_default().into());
        Self { name: path.display().to_string(), root: PathBuf::new(), listing, lone: Some(bytes) }
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.listing.images.iter().map(|path| self.root.join(path)).collect()
    }

    /// What `read` makes of an image. Its errors start with the image's path in the folder.
    fn with<T>(&self, path: &Path, read: impl FnOnce(Image) -> Result<T>) -> Result<T> {
        match &self.lone {
            Some(bytes) => read(Image::new(bytes)?),
            None => about(path.display(), || {
                read(Image::new(&file::read(file::open(&self.root.join(path))?, |_| Ok(()))?)?)
            }),
        }
    }

    fn survey(&self, images: &[&Path]) -> Result<Survey> {
        let header = |path: &&Path| self.with(path, |image| Ok((image.size(), image.has_colour())));
        let headers = images.iter().map(header).collect::<Result<Vec<_>>>()?;
        let described = |at: usize| {
            let [height, width] = headers[at].0;
            format!("{} is {height} by {width}", images[at].display())
        };
        let size = match headers.iter().position(|(size, _)| *size != headers[0].0) {
            None => Ok(headers[0].0),
            Some(at) => {
                Err(invalid(format!("{}, but {}; pass --resize", described(0), described(at))))
            }
        };
        Ok(Survey { size, has_colour: headers.iter().any(|&(_, has_colour)| has_colour) })
    }

    /// How images become the rows of a model with this schema.
    fn pixels(
        &self,
        schema: &Schema,
        images: &[&Path],
        options: &Options,
        notices: &mut Vec<String>,
    ) -> Result<Pixels> {
        if let Some(stored) = &schema.pixels {
            plan::check_stored(stored, options)?;
            return Ok(stored.clone());
        }
        let mut inputs = schema.inputs();
        if inputs.is_empty() {
            // IDX files and tables of pixels have them from 0 to 255.
            inputs.push(Input::new("x", vec![Some(schema.width())], true));
        }
        let plan = Plan::new(&inputs, schema.bytes, options, || self.survey(images))?;
        notices.extend(plan.notice(options));
        Ok(plan.pixels)
    }

    /// The images' rows. Decoding is slow, so each core takes a share.
    fn decode(&self, images: &[&Path], pixels: &Pixels) -> Result<Vec<u8>> {
        let len = pixels.len();
        let mut bytes = about(format!("{} images", count(images.len())), || {
            rows::room(images.len().saturating_mul(len))
        })?;
        bytes.resize(images.len() * len, 0);
        let share = images.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
        let decode = |images: &[&Path], rows: &mut [u8]| {
            let mut pairs = images.iter().zip(rows.chunks_mut(len));
            pairs.try_for_each(|(path, row)| self.with(path, |image| image.write_row(pixels, row)))
        };
        thread::scope(|scope| {
            let shares = images.chunks(share).zip(bytes.chunks_mut(share * len));
            let threads =
                Vec::from_iter(shares.map(|(images, rows)| scope.spawn(|| decode(images, rows))));
            threads.into_iter().try_for_each(|it| {
                it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })?;
        Ok(bytes)
    }

    /// The unscaled examples of a part, and their checksum.
    fn examples(
        &self,
        Selection { images, classes, .. }: &Selection,
        schema: &Schema,
        pixels: &Pixels,
        notices: &mut Vec<String>,
    ) -> Result<(Examples<'static>, u32)> {
        let labels = match classes[..] {
            [] => Labels::none(images.len(), &schema.target)?,
            _ => labels(classes, &schema.target, notices)?,
        };
        let mut features = Values::Bytes(self.decode(images, pixels)?);
        // A model that has not stored this normalisation will not apply it.
        if schema.pixels.is_none() && !matches!(pixels.scaling(), Scaling::Divide(1.0)) {
            let mut floats = features.into_floats()?;
            for (x, (shift, divisor)) in floats.iter_mut().zip(pixels.steps().cycle()) {
                *x = (*x - shift) / divisor;
            }
            features = Values::Floats(floats);
        }
        let checksum = rows::checksum(&features, &labels);
        Ok((rows::examples(schema, features, labels)?, checksum))
    }

    fn notices(&self, used: &[&Selection], mut notices: Vec<String>) -> Vec<String> {
        notices.dedup();
        named(&self.name, [self.listing.notices(used), notices].concat())
    }
}

impl Source for Images {
    fn split(&self, known: Option<&Schema>, options: &Options) -> Result<Split> {
        about(&self.name, || {
            ensure!(
                options.task.is_none_or(|task| task == Task::Classification),
                "a folder of images has classes, but a regression needs numbers, and a multi-label target several labels; save the data as .npz"
            );
            options.check_for_folder()?;
            let (train, mut test) = (self.listing.choose(Purpose::Training)?, None);
            for &part in train.part.tests().iter().filter(|_| !options.train_on_all) {
                test = test.or(self.listing.select(part, true)?);
            }
            let used = Vec::from_iter([&train].into_iter().chain(&test));
            let images = Vec::from_iter(used.iter().flat_map(|it| it.images.iter().copied()));
            let mut notices = Vec::new();
            let (mut schema, pixels) = match known {
                Some(schema) => {
                    (schema.clone(), self.pixels(schema, &images, options, &mut notices)?)
                }
                None => {
                    let plan = Plan::new(&options.inputs, false, options, || self.survey(&images))?;
                    notices.extend(plan.notice(options));
                    (Schema::of_inputs(&[plan.input], Target::numbered(0))?, plan.pixels)
                }
            };
            // Under a scaling that is for normalised rows, the two cannot be one.
            let is_one_scaling = options.scaling.is_none() || options.scales_bytes();
            if is_one_scaling && schema.inputs().len() == 1 {
                (schema.pixels, schema.bytes) = (Some(pixels.clone()), false);
            }
            let own = sorted(&train.classes);
            if options.labelled_by(known).is_none() {
                schema.target = infer(own, options, &mut notices)?;
            } else if is_by_order(&own, &schema.target) {
                notices.push(sorted_notice(&own));
                schema.target = Target::Classification { classes: own };
            }
            let (all, checksum) = self.examples(&train, &schema, &pixels, &mut notices)?;
            let [train, test] = match &test {
                Some(test) => [all, self.examples(test, &schema, &pixels, &mut notices)?.0],
                None => Ties::default().hold_out(all, options)?,
            };
            let of_parts =
                if used.len() > 1 { vec![] } else { ties::notices(&train, &test, &schema) };
            let scaling =
                options.fixed_scaling(Some(&schema)).unwrap_or_else(|| train.standard_scaling());
            let (train, test) = (train.scaled(scaling.clone())?, test.scaled(scaling)?);
            let is_hwc = pixels.layout == Layout::Hwc || pixels.channels() == 1;
            let image = is_hwc.then(|| [pixels.height, pixels.width, pixels.channels()]);
            let (name, notices) = (self.name.clone(), self.notices(&used, notices));
            Ok(Split { name, train, test, schema, image, checksum, notices, of_reading: 0 }
                .noting(of_parts))
        })
    }

    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded> {
        about(&self.name, || {
            ensure!(
                options.keep.is_empty(),
                "--keep is for tables and arrays; an image's file name is always kept"
            );
            let (selection, mut notices) = (self.listing.choose(purpose)?, Vec::new());
            let pixels = self.pixels(schema, &selection.images, options, &mut notices)?;
            let (examples, _) = self.examples(&selection, schema, &pixels, &mut notices)?;
            let cells = selection.images.iter().map(|path| path.display().to_string()).collect();
            let kept = vec![Kept { name: "file".into(), cells }];
            Ok(Encoded { examples, kept, notices: self.notices(&[&selection], notices) })
        })
    }

    fn inputs(&self, options: &Options) -> Result<Vec<Input>> {
        about(&self.name, || {
            let survey = || self.survey(&self.listing.choose(Purpose::Prediction)?.images);
            Ok(vec![Plan::new(&options.inputs, false, options, survey)?.input])
        })
    }
}

fn sorted(classes: &[String]) -> Vec<String> {
    BTreeSet::from_iter(classes).into_iter().cloned().collect()
}

fn infer(classes: Vec<String>, options: &Options, notices: &mut Vec<String>) -> Result<Target> {
    ensure!(
        classes.len() > 1,
        "every image is in {}, so there is nothing to learn; each class needs a folder beside it",
        quote(&classes[0])
    );
    let target = Target::Classification { classes: classes.clone() };
    if !options.inputs.is_empty()
        && !options.new_classes
        && target != Target::numbered(classes.len())
    {
        notices.push(sorted_notice(&classes));
    }
    Ok(target)
}

/// Whether a model's classes are only numbered, and there are as many named ones.
fn is_by_order(names: &[String], target: &Target) -> bool {
    names.iter().all(|name| name.parse::<u64>().is_err())
        && *target == Target::numbered(names.len())
}

/// The index of each of these `names` among a model's classes, or else in sorted order.
fn labels(names: &[String], target: &Target, notices: &mut Vec<String>) -> Result<Labels> {
    let Target::Classification { classes } = target else {
        bail!("a folder of images has classes, but the model is for a regression")
    };
    let own = sorted(names);
    let is_by_order = is_by_order(&own, target);
    notices.extend(is_by_order.then(|| sorted_notice(&own)));
    let known =
        HashMap::<_, _>::from_iter(if is_by_order { &own } else { classes }.iter().zip(0..));
    let index = |name: &String| match known.get(name) {
        Some(&index) => Ok(index),
        None => bail!("the model was not trained on the class {}", quote(name)),
    };
    names.iter().map(index).collect::<Result<_>>().map(Labels::Classes)
}
