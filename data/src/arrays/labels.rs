//! What an array of labels means: classes by number, by name or one-hot, or numbers to predict.

use std::collections::{BTreeSet, HashMap};

use tallygrad_core::Result;

use crate::{
    csv::by_value,
    message::{bail, count, ensure, quote},
    npy::read::Npy,
    rows::Labels,
    schema::{MOST_FEATURES, MOST_INDICES, Mark, Target, Task},
    source::Options,
};

/// An array of labels, once it is known what kind they are.
pub enum Found {
    Indices(Vec<i32>),
    /// Each row's class, and how many columns there were.
    OneHot(Vec<i32>, usize),
    Names(Vec<String>),
    /// With how many there are in a row.
    Numbers(Vec<f32>, usize),
    /// Likewise, and each is 0 or 1.
    Flags(Vec<f32>, usize),
}

impl Found {
    /// The dtype decides, unless the `task` is known. A notice is about the array, and lacks its name.
    pub fn read(array: Npy, task: Option<Task>, notice: &mut Option<String>) -> Result<Self> {
        let (shape, width) = (array.shape.clone(), array.shape.iter().skip(1).product());
        ensure!(
            (1..=MOST_FEATURES).contains(&width),
            "it is {shape:?}, but a label must have from 1 to 2^20 numbers"
        );
        let Some(dtype) = array.dtype else {
            ensure!(
                task.is_none_or(|task| task == Task::Classification),
                "it holds text, but a regression or a multi-label target needs numbers"
            );
            ensure!(width == 1, "it is {shape:?}, but a row has one class");
            return Ok(Self::Names(array.texts()?));
        };
        let numbers = array.finite_numbers()?.into_floats()?;
        if task == Some(Task::MultiLabel) {
            if let Some(at) = numbers.iter().position(|&x| x != 0.0 && x != 1.0) {
                bail!(
                    "row {} (from 0) has {}, but a multi-label target is [rows, labels] of 0 or 1",
                    at / width,
                    numbers[at]
                );
            }
            return Ok(Self::Flags(numbers, width));
        }
        let fraction = numbers.iter().position(|x| x.fract() != 0.0);
        let hot = || numbers.chunks(width).map(one_hot).collect::<Option<Vec<_>>>();
        if task.map_or(dtype.is_float(), |task| task == Task::Regression) {
            let like = match width {
                _ if task.is_some() || fraction.is_some() => None,
                1 => numbers.iter().all(|&x| x >= 0.0).then_some("whole numbers"),
                _ => hot().map(|_| "one-hot rows"),
            };
            *notice = like.map(|like| {
                format!("holds floats, so this is a regression, though they are {like}; if they are classes, pass --task classification")
            });
            if task.is_none() && like.is_none() && numbers.iter().all(|&x| x == 0.0 || x == 1.0) {
                *notice = Some("holds floats, so this is a regression, though they are 0 or 1; if they are labels, pass --task multi-label".into());
            }
            return Ok(Self::Numbers(numbers, width));
        }
        if width > 1 {
            let is_flat = shape[1..].contains(&width);
            let Some(classes) = hot().filter(|_| is_flat) else {
                ensure!(
                    !is_flat || numbers.iter().any(|&x| x != 0.0 && x != 1.0),
                    "it is {shape:?}, and a row has several classes or none; if it can, pass --task multi-label"
                );
                bail!(
                    "it is {shape:?}, but classes are one whole number for each row, or one-hot rows; for several numbers, pass --task regression"
                )
            };
            *notice = Some(format!("is read as one-hot rows of {} classes", count(width)));
            return Ok(Self::OneHot(classes, width));
        }
        if let Some(row) = fraction.or_else(|| numbers.iter().position(|&x| x < 0.0)) {
            bail!(
                "row {row} (from 0) has {}, but a class is a whole number from 0; renumber the classes, or pass --task regression",
                numbers[row]
            );
        }
        Ok(Self::Indices(numbers.into_iter().map(|class| class as i32).collect()))
    }

    /// What a model would give for all these `parts`, which were read for one task.
    pub fn target(parts: &[&Self], options: &Options, notices: &mut Vec<String>) -> Result<Target> {
        let (mut classes, mut used, mut names) = (0, BTreeSet::new(), BTreeSet::new());
        for part in parts {
            match part {
                Self::Numbers(_, outputs) => return Ok(Target::unscaled(*outputs)),
                Self::Flags(_, labels) => return Ok(Target::plain(Task::MultiLabel, *labels)),
                Self::Names(all) => names.extend(all),
                Self::Indices(all) => used.extend(all),
                Self::OneHot(all, width) => {
                    used.extend(all);
                    classes = classes.max(*width);
                }
            }
        }
        classes = classes.max(used.last().map_or(0, |&most: &i32| most as usize + 1));
        ensure!(
            classes.max(names.len()) <= MOST_INDICES,
            "the labels make more than the limit of 65,536 classes; if they are quantities, pass --task regression"
        );
        let keeps_outputs = !options.inputs.is_empty() && !options.new_classes;
        ensure!(
            keeps_outputs || used.len().max(names.len()) > 1,
            "every row has the same label, so there is nothing to learn"
        );
        if names.is_empty() {
            if !keeps_outputs && 2 * used.len() < classes {
                notices.push(format!(
                    "a label is its class's number, so there are {} classes, of which only {} occur; if they are quantities, pass --task regression",
                    count(classes),
                    count(used.len())
                ));
            }
            return Ok(Target::numbered(classes));
        }
        let classes = names.into_iter().cloned().collect();
        if !keeps_outputs {
            return Ok(Target::Classification { classes });
        }
        let (target, notice) = Target::of_outputs(classes)?;
        notices.extend(notice);
        Ok(target)
    }

    pub fn task(&self) -> Task {
        match self {
            Self::Numbers(..) => Task::Regression,
            Self::Flags(..) => Task::MultiLabel,
            _ => Task::Classification,
        }
    }

    /// The labels for a model with this `target`, whose task they were read for.
    pub fn encode(self, target: &Target) -> Result<Labels> {
        let classes = match *target {
            Target::Classification { ref classes } => classes,
            Target::Regression { shift, divisor, outputs } => {
                let Self::Numbers(mut numbers, width) = self else { bail!("it holds classes") };
                ensure!(
                    width == outputs,
                    "a row has {width} numbers, but the model gives {outputs}"
                );
                numbers.iter_mut().for_each(|y| *y = ((f64::from(*y) - shift) / divisor) as f32);
                return Ok(Labels::Numbers(numbers));
            }
            Target::MultiLabel { ref labels } => {
                let Self::Flags(flags, width) = self else { bail!("it holds no labels of 0 or 1") };
                let outputs = labels.len();
                ensure!(width == outputs, "a row has {width} labels, but the model has {outputs}");
                return Ok(Labels::Numbers(flags));
            }
        };
        let values = Vec::from_iter(classes.iter().map(|name| by_value(name, Mark::Point)));
        let names =
            values.iter().map(|it| &**it).zip(0..).chain(classes.iter().map(|it| &**it).zip(0..));
        let known = HashMap::<_, _>::from_iter(names);
        let by_name = |(row, name): (usize, String)| match known.get(&*name) {
            Some(&class) => Ok(class),
            None => bail!(
                "row {row} (from 0) has the label {}, which is none of the model's {} classes",
                quote(&name),
                count(classes.len())
            ),
        };
        // Where a table's classes were 1, 2 and 3, the label 1 is still the class of that name.
        let are_numbers = values.iter().all(|name| name.parse::<i64>().is_ok());
        let indices = match self {
            Self::Numbers(..) | Self::Flags(..) => bail!("it holds no classes"),
            Self::Names(names) => {
                names.into_iter().enumerate().map(by_name).collect::<Result<_>>()?
            }
            Self::Indices(all) if are_numbers => {
                all.iter().map(i32::to_string).enumerate().map(by_name).collect::<Result<_>>()?
            }
            Self::Indices(all) | Self::OneHot(all, _) => all,
        };
        if let Some(row) = indices.iter().position(|&class| class as usize >= classes.len()) {
            let (class, last) = (indices[row], classes.len() - 1);
            bail!("row {row} (from 0) has the class {class}, but the model's are 0 to {last}");
        }
        Ok(Labels::Classes(indices))
    }
}

/// The place of a row's one 1, if the rest are 0.
fn one_hot(row: &[f32]) -> Option<i32> {
    let mut hot = row.iter().zip(0..).filter(|&(&x, _)| x != 0.0);
    match (hot.next(), hot.next()) {
        (Some((1.0, class)), None) => Some(class),
        _ => None,
    }
}
