//! What ties rows together when some are held out: their groups, and their times.

use std::collections::{BTreeSet, HashMap};

use tallygrad_core::{
    Data, Result,
    train::{Dataset, Examples},
};

use crate::{
    message::{about, count, counted, ensure, listed, quote},
    schema::Schema,
    source::Options,
    times::Times,
};

/// Numbers the groups as they come.
#[derive(Default)]
pub struct Groups {
    known: HashMap<String, u32>,
    rows: Vec<u32>,
    name: String,
}

impl Groups {
    /// Adds a row, whose group these cells name together.
    pub fn add<'a>(&mut self, cells: impl Iterator<Item = &'a str>) -> Result<()> {
        self.name.clear();
        for cell in cells {
            ensure!(!cell.is_empty(), "the row has no group; fill it in, or remove the row");
            self.name.extend([cell, "\0"]);
        }
        let next = self.known.len() as u32;
        let known = self.known.get(&self.name).copied();
        self.rows
            .push(known.unwrap_or_else(|| *self.known.entry(self.name.clone()).or_insert(next)));
        Ok(())
    }
}

#[derive(Default)]
pub struct Ties {
    groups: Option<Data<'static, u32>>,
    times: Option<Data<'static, f64>>,
}

impl Ties {
    /// Either may have no rows.
    pub fn new(groups: Groups, times: Times) -> Result<Self> {
        let times = about("--time", || times.finish())?;
        Ok(Self {
            groups: (!groups.rows.is_empty()).then(|| groups.rows.into()),
            times: (!times.is_empty()).then(|| times.into()),
        })
    }

    pub fn tie(&self, mut rows: Examples<'static>) -> Result<Examples<'static>> {
        if let Some(groups) = &self.groups {
            rows = rows.grouped(groups.clone())?;
        }
        self.times.iter().try_fold(rows, |rows, times| rows.timed(times.clone()))
    }

    /// The rows to train on and those to test on, of data that has no parts of its own.
    pub fn hold_out(
        &self,
        all: Examples<'static>,
        options: &Options,
    ) -> Result<[Examples<'static>; 2]> {
        let held_out = options.held_out(all.rows())?;
        Ok(self.tie(all)?.hold_out(held_out, options.split_seed)?.into())
    }

    /// The checksum of some rows, made to cover these too.
    pub fn checksum(&self, rows: u32) -> u32 {
        let mut crc = crc32fast::Hasher::new_with_initial(rows);
        crc.update(bytemuck::cast_slice(self.groups.as_deref().unwrap_or_default()));
        crc.update(bytemuck::cast_slice(self.times.as_deref().unwrap_or_default()));
        crc.finalize()
    }
}

/// The columns or arrays of the groups and of the times, which `find` looks for: those in the options,
/// or else those that the `known` schema remembers.
pub fn find(
    known: Option<&Schema>,
    options: &Options,
    notices: &mut Vec<String>,
    find: impl Fn(&str, &[String]) -> Result<Vec<usize>>,
) -> Result<[Vec<usize>; 2]> {
    let both = |group, time| Ok([find("--group", group)?, find("--time", time)?]);
    let Some(known) = known.filter(|_| options.group.is_empty() && options.time.is_empty()) else {
        return both(&options.group, &options.time);
    };
    both(&known.group, &known.time).or_else(|_: tallygrad_core::Error| {
        let names = names(&[&known.group[..], &known.time].concat());
        notices.push(format!(
            "the model's rows were split by {names}, which this data lacks, so any rows can be held out; see --group and --time"
        ));
        Ok(Default::default())
    })
}

fn names(names: &[String]) -> String {
    listed(names.iter().map(|name| quote(name)))
}

/// Says how the `test` rows were chosen, and which classes they lack.
pub fn notices(train: &Examples, test: &Examples, schema: &Schema) -> Vec<String> {
    if test.rows() == 0 {
        return Vec::new();
    }
    let (rows, mut notices) = (counted(test.rows(), "row"), Vec::new());
    let (group, time) = (names(&schema.group), names(&schema.time));
    if let Some(groups) = test.groups() {
        let held = BTreeSet::from_iter(test.stored_rows().map(|row| groups[row])).len();
        let all = counted(groups.iter().max().map_or(0, |&last| last as usize + 1), "group");
        let which =
            test.times().map(|_| format!(", those that end last by {time}")).unwrap_or_default();
        notices
            .push(format!("held out {} of the {all} in {group}{which}, with {rows}", count(held)));
    } else if let Some(times) = test.times() {
        let first = test.stored_rows().map(|row| times[row]).fold(f64::INFINITY, f64::min);
        let later = train.stored_rows().filter(|&row| times[row] > first).count();
        let kept =
            format!(", but for {} that a class needs in training", counted(later, "later row"));
        notices.push(format!(
            "held out the latest {rows} by {time}{}",
            if later > 0 { &kept } else { "" }
        ));
    }
    let [trained, tested] = [train, test].map(Examples::class_counts);
    let all = [schema.classes(), schema.labels()].concat();
    let is_untested =
        |&at: &usize| trained.get(at) > Some(&0) && tested.get(at).is_none_or(|&it| it == 0);
    let untested = Vec::from_iter((0..all.len()).filter(is_untested).map(|at| all[at].clone()));
    if !untested.is_empty() {
        let (names, it) = (names(&untested), if untested.len() == 1 { "it" } else { "them" });
        notices.push(format!("no test row has {names}, so the test says nothing of {it}"));
    }
    notices
}
