//! Finds the features and the labels among an archive's arrays, by the names that people give them.

use tallygrad_core::Result;

use super::archive::Archive;
use crate::{
    message::{bail, listed, quote},
    part::Part,
    source::{Options, Purpose},
};

/// Names in order of preference. Two arrays with names from one list are ambiguous.
const FEATURES: [&[&str]; 2] =
    [&["x"], &["data", "features", "image", "images", "input", "inputs"]];
const LABELS: [&[&str]; 2] = [&["y"], &["label", "labels", "target", "targets"]];

/// The arrays of one part.
pub struct Chosen {
    pub part: Part,
    /// One for each input.
    pub features: Vec<usize>,
    pub labels: Option<usize>,
}

pub struct Finder<'a> {
    archive: &'a Archive,
    /// The names of the model's inputs.
    inputs: Vec<&'a str>,
    label: Option<&'a str>,
    pub ignored: Vec<usize>,
}

impl<'a> Finder<'a> {
    pub fn new(archive: &'a Archive, inputs: Vec<&'a str>, options: &'a Options) -> Result<Self> {
        let ignored = find_all(archive, "--ignore", &options.ignore)?;
        Ok(Self { archive, inputs, label: options.label.as_deref(), ignored })
    }

    /// The best part for a `purpose` that has every input. Failing that, a model with one input takes
    /// the one array that is not the labels, or the first of two that were saved with no names.
    pub fn choose(&self, purpose: Purpose) -> Result<Chosen> {
        for part in Part::preferred(purpose) {
            if let Some(chosen) = self.part(part)? {
                return Ok(chosen);
            }
        }
        let (part, names) = (Part::Whole, &self.archive.names);
        let labels = self.labels(part, &[])?;
        let rest = Vec::from_iter(self.free(labels.as_slice()));
        match (&self.inputs[..], &rest[..]) {
            ([_], &[x]) => return Ok(Chosen { part, features: vec![x], labels }),
            ([_], &[x, y]) if labels.is_none() && names[x] == "arr_0" && names[y] == "arr_1" => {
                return Ok(Chosen { part, features: vec![x], labels: Some(y) });
            }
            ([_], []) if self.label.is_some() && labels.is_some() => {
                return Ok(Chosen { part, features: Vec::from_iter(labels), labels });
            }
            _ => {}
        }
        let needed = match self.inputs[..] {
            ["x"] => "the features must be in an array \"x\"".into(),
            [name] => format!("the features must be in an array \"x\" or {}", quote(name)),
            _ => format!(
                "the model needs an array for each of {}",
                listed(self.inputs.iter().map(|name| quote(name)))
            ),
        };
        bail!("{needed}, but {}", self.archive.listing())
    }

    /// The arrays of a part, if it has every input.
    pub fn part(&self, part: Part) -> Result<Option<Chosen>> {
        let mut features = Vec::new();
        for &name in &self.inputs {
            let usual: &[&[&str]] = if self.inputs.len() == 1 { &FEATURES } else { &[] };
            let named =
                self.label.map(|label| self.find(part, label, &[], &features)).transpose()?;
            let taken = Vec::from_iter(features.iter().copied().chain(named.flatten()));
            // An autoencoder's label is its input.
            let is_input = |label: &str| [name, "x"].map(letters).contains(&letters(label));
            let own = named
                .flatten()
                .filter(|_| self.inputs.len() == 1 && self.label.is_some_and(is_input));
            let Some(at) = self.find(part, name, usual, &taken)?.or(own) else { return Ok(None) };
            features.push(at);
        }
        Ok(Some(Chosen { part, labels: self.labels(part, &features)?, features }))
    }

    fn labels(&self, part: Part, taken: &[usize]) -> Result<Option<usize>> {
        match self.label {
            Some(name) => self.find(part, name, &[], &[]),
            None => self.find(part, "y", &LABELS, taken),
        }
    }

    fn free(&self, taken: &[usize]) -> impl Iterator<Item = usize> {
        (0..self.archive.names.len()).filter(|at| !taken.contains(at) && !self.ignored.contains(at))
    }

    /// The array with just this `name`, or else with one like it, or else with a `usual` one.
    fn find(
        &self,
        part: Part,
        name: &str,
        usual: &[&[&str]],
        taken: &[usize],
    ) -> Result<Option<usize>> {
        let names = &self.archive.names;
        if let Some(at) = self.free(taken).find(|&at| part == Part::Whole && names[at] == name) {
            return Ok(Some(at));
        }
        for stems in [&[name][..]].into_iter().chain(usual.iter().copied()) {
            let mut spellings = Vec::new();
            for stem in stems.iter().map(|stem| letters(stem)) {
                let both = |word| [format!("{stem}{word}"), format!("{word}{stem}")];
                spellings.extend(part.words().iter().flat_map(both));
            }
            let mut found = self.free(taken).filter(|&at| spellings.contains(&letters(&names[at])));
            match (found.next(), found.next()) {
                (None, _) => {}
                (found, None) => return Ok(found),
                (Some(first), Some(second)) => bail!(
                    "both {} and {} could be {}; leave one out with --ignore",
                    quote(&names[first]),
                    quote(&names[second]),
                    quote(name)
                ),
            }
        }
        Ok(None)
    }
}

/// A name without its folder, its case and its punctuation.
fn letters(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The arrays in `lists`, each of which is some names with commas between them.
pub fn find_all(archive: &Archive, flag: &str, lists: &[String]) -> Result<Vec<usize>> {
    let names = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let find = |name| {
        let exact = archive.names.iter().position(|it| it == name);
        match exact.or_else(|| archive.names.iter().position(|it| it.eq_ignore_ascii_case(name))) {
            Some(at) => Ok(at),
            None => bail!("{flag}: there is no array {}; {}", quote(name), archive.listing()),
        }
    };
    names.filter(|name| !name.is_empty()).map(find).collect()
}
