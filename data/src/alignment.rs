//! Starts a model from one that learned from other data, by the names of columns and classes.

use std::collections::{HashMap, VecDeque};

use tallygrad_core::{
    Result,
    train::{ModelFile, Places, Scaling, TakenWeights, WeightLayout},
};

use crate::{
    Column, Kind, Schema, Signature,
    csv::folded,
    message::{listed, quote},
};

/// Where the columns, categories and classes of some data were in a trained model's.
///
/// ```
/// use tallygrad_core::train::{Model, ModelFile};
/// use tallygrad_data::{Alignment, Csv, Options, Source};
///
/// let read = |text: &str| Csv::new("pets", text.into())?.split(None, &Options::default());
/// let old = read("kg,cm,kind\n4,25,cat\n30,60,dog\n3,20,cat\n25,55,dog\n5,30,cat")?;
/// let mut source = ModelFile::new(Model::mlp(2, &[], 2)?, vec![0., 0., 1., 2., 3., 4.]);
/// source.schema = Some(old.schema.to_json());
///
/// let new = read("CM,KG,kind\n25,4,cat\n60,30,dog\n20,3,cat\n55,25,dog\n30,5,cat")?;
/// let mut file = ModelFile::untrained(Model::mlp(2, &[], 2)?, 0)?;
/// let alignment = Alignment::new(&source, &new.schema);
/// let taken = alignment.take(&mut file, None)?;
/// file.scaling = alignment.scaling(&taken, new.train.scaling());
/// assert_eq!(file.weights, [0., 0., 3., 4., 1., 2.]);
/// # Ok::<(), tallygrad_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Alignment<'a> {
    source: &'a ModelFile,
    features: Difference,
    outputs: Difference,
    /// What the reader subtracted from each of the source's features, and from each of the data's.
    offsets: [Vec<f64>; 2],
}

/// How one list of names became another.
#[derive(Debug, Default)]
struct Difference {
    /// Where each feature or output was, unless they are taken by position.
    places: Option<Vec<Option<usize>>>,
    /// Whether they are taken by position though their names differ.
    is_renamed: bool,
    /// What differs, in words.
    changes: Vec<String>,
}

impl<'a> Alignment<'a> {
    /// Matches data of this `schema` to what `source` recorded. Names match whatever their case.
    /// What has no names is taken by position, and so is what has only been renamed.
    pub fn new(source: &'a ModelFile, schema: &Schema) -> Self {
        let (features, outputs, offsets) = Default::default();
        let mut alignment = Self { source, features, outputs, offsets };
        let Ok(Signature { schema: old, is_fitted, .. }) = Signature::of(source) else {
            alignment.features.is_renamed = true;
            return alignment;
        };
        if is_fitted {
            alignment.outputs = Difference::of_outputs(&old, schema);
        }
        let [old, new] = [old.for_table(), schema.for_table()];
        alignment.features = Difference::of_columns(&old, &new);
        alignment.offsets = [old, new].map(|it| {
            let each = |it: &Column| std::iter::repeat_n(it.kind.offset(), it.kind.width());
            it.features().flat_map(each).collect()
        });
        alignment
    }

    /// Gives `file` the source's weights, as [`ModelFile::take_model`] does. A new column or class
    /// starts from zeros. The notices name each difference, and say if a layer could not follow it.
    pub fn take(&self, file: &mut ModelFile, layout: Option<WeightLayout>) -> Result<TakenWeights> {
        let mut places = Places::default();
        places.features = self.features.places.clone();
        places.outputs = self.outputs.places.clone();
        // A model can have more outputs than classes.
        let output = file.model.prediction().outputs().next().and_then(|ty| ty.shape.dim(1));
        if let Some((places, len)) = places.outputs.as_mut().zip(output) {
            places.resize(len, None);
        }
        let mut taken = file.take_model(self.source, &places, layout)?;
        let notices = [
            self.features.notice("columns", "first", taken.has_moved_features),
            self.outputs.notice("classes", "last", taken.has_moved_outputs),
        ];
        taken.notices.splice(..0, notices.into_iter().flatten());
        Ok(taken)
    }

    /// The scaling that the `taken` weights need: the source's, and for a new feature the data's
    /// `own`. It is `None` if they learned from other columns.
    pub fn scaling(&self, taken: &TakenWeights, own: &Scaling<'_>) -> Option<Scaling<'static>> {
        let old = self.source.scaling.clone().unwrap_or(Scaling::Divide(1.0));
        let (Difference { places, is_renamed, .. }, [before, now]) =
            (&self.features, &self.offsets);
        let has_offsets = before.iter().chain(now).any(|&it| it != 0.0);
        if *is_renamed || places.is_some() && !taken.has_moved_features {
            return None;
        } else if !has_offsets && (places.is_none() || matches!(old, Scaling::Divide(_))) {
            return Some(old);
        }
        let of_feature = |at: usize| {
            let Some(place) = places.as_ref().map_or(Some(at), |places| places[at]) else {
                return shift_and_divisor(own, at);
            };
            let (shift, divisor) = shift_and_divisor(&old, place)?;
            Some(((f64::from(shift) + (before.get(place)? - now[at])) as f32, divisor))
        };
        let (shifts, divisors): (Vec<_>, Vec<_>) =
            (0..now.len()).map(of_feature).collect::<Option<_>>()?;
        Some(Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() })
    }
}

fn shift_and_divisor(scaling: &Scaling<'_>, at: usize) -> Option<(f32, f32)> {
    match scaling {
        Scaling::PerFeature { shifts, divisors } => Some((*shifts.get(at)?, *divisors.get(at)?)),
        &Scaling::Divide(divisor) => Some((0.0, divisor)),
        _ => None,
    }
}

impl Difference {
    fn of_outputs(old: &Schema, new: &Schema) -> Self {
        // A schema has at most one of the two.
        let [old, new] = [old, new].map(|it| [it.classes(), it.labels()].concat());
        // Classes that only count from 0 are places and not names: another task's do so too.
        let counts =
            |all: &[String]| all.iter().zip(0_usize..).all(|(it, at)| it.parse() == Ok(at));
        match old.is_empty() || new.is_empty() || counts(&old) && counts(&new) {
            true => Self::default(),
            false => Self::of_names(&old, &new),
        }
    }

    fn of_columns(old: &Schema, new: &Schema) -> Self {
        let [olds, news] = [old, new].map(|it| Vec::from_iter(it.features()));
        let names =
            |all: &[&Column]| Option::<Vec<_>>::from_iter(all.iter().map(|it| it.name.clone()));
        let mut difference = match names(&olds).zip(names(&news)) {
            Some((old, new)) => Self::of_names(&old, &new),
            None => Self { is_renamed: old.width() != new.width(), ..Self::default() },
        };
        let columns = match difference.places.take() {
            Some(places) => places,
            None if difference.is_renamed || olds.len() != news.len() => return difference,
            None => (0..news.len()).map(Some).collect(),
        };
        let starts =
            olds.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + it.kind.width())));
        let (starts, mut places) = (Vec::from_iter(starts), Vec::new());
        for (at, (column, place)) in news.iter().zip(columns).enumerate() {
            let Some(place) = place else {
                places.extend(std::iter::repeat_n(None, column.kind.width()));
                continue;
            };
            let (within, changes) = categories(&olds[place].kind, &column.kind);
            places.extend(within.iter().map(|it| it.map(|it| starts[place] + it)));
            let name =
                || column.name.as_deref().map_or_else(|| format!("column {}", at + 1), quote);
            difference.changes.extend(changes.iter().map(|it| format!("in {}, {it}", name())));
        }
        difference.places = (!is_same(&places, old.width())).then_some(places);
        difference
    }

    fn of_names(old: &[String], new: &[String]) -> Self {
        let places = matched(old, new);
        let (changes, mut placed) = (changes(old, new, &places), places.iter().enumerate());
        let is_in_place =
            old.len() == new.len() && placed.all(|(at, place)| place.is_none_or(|it| it == at));
        match is_in_place || places.iter().all(Option::is_none) {
            true => Self { places: None, is_renamed: places.contains(&None), changes },
            false => Self { places: Some(places), is_renamed: false, changes },
        }
    }

    fn notice(&self, things: &str, end: &str, has_moved: bool) -> Option<String> {
        let changes = Some(listed_changes(&self.changes)).filter(|it| !it.is_empty())?;
        Some(match self.places {
            Some(_) if has_moved => format!("its {things} are matched by name: {changes}"),
            Some(_) => format!(
                "its {things} differ ({changes}), but its {end} layer is not a plain dense one, so they are taken by position; as --model it would read the data in its own order"
            ),
            None => format!("its {things} differ ({changes}), and are taken by position"),
        })
    }
}

/// Where each feature of a column was within the old one, and what differs.
fn categories(old: &Kind, new: &Kind) -> (Vec<Option<usize>>, Vec<String>) {
    match (old, new) {
        (Kind::Category { categories: old, .. }, Kind::Category { categories: new, .. }) => {
            let places = matched(old, new);
            let changes = changes(old, new, &places);
            (places, changes)
        }
        (Kind::Category { .. }, _) => (vec![None], vec!["numbers replace categories".into()]),
        (_, Kind::Category { .. }) => {
            (vec![None; new.width()], vec!["categories replace numbers".into()])
        }
        _ => (vec![Some(0)], Vec::new()),
    }
}

/// The place of each `new` name among the `old` ones. Exact matches come first.
fn matched(old: &[String], new: &[String]) -> Vec<Option<usize>> {
    let by_value = |name: &str| name.parse::<f64>().map_or(name.into(), |it| it.to_string());
    let (mut places, mut is_taken) = (vec![None; new.len()], vec![false; old.len()]);
    for key in [str::to_owned, folded, by_value] {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (at, name) in old.iter().enumerate().filter(|(at, _)| !is_taken[*at]) {
            free.entry(key(name)).or_default().push_back(at);
        }
        for (place, name) in places.iter_mut().zip(new).filter(|(place, _)| place.is_none()) {
            *place = free.get_mut(&key(name)).and_then(VecDeque::pop_front);
            place.inspect(|&at| is_taken[at] = true);
        }
    }
    places
}

fn is_same(places: &[Option<usize>], len: usize) -> bool {
    places.iter().copied().eq((0..len).map(Some))
}

fn changes(old: &[String], new: &[String], places: &[Option<usize>]) -> Vec<String> {
    let mut is_lacking = vec![true; old.len()];
    places.iter().flatten().for_each(|&at| is_lacking[at] = false);
    let lacking = old.iter().zip(is_lacking).filter(|it| it.1).map(|it| it.0);
    let added = new.iter().zip(places).filter(|it| it.1.is_none()).map(|it| it.0);
    let is_reordered = !places.iter().flatten().is_sorted();
    let lists = [
        ("its order was", Vec::from_iter(old.iter().filter(|_| is_reordered))),
        ("the data adds", added.collect()),
        ("the data lacks", lacking.collect()),
    ];
    let told = lists.into_iter().filter(|(_, names)| !names.is_empty());
    told.map(|(how, names)| format!("{how} {}", listed(names.iter().map(|it| quote(it))))).collect()
}

fn listed_changes(changes: &[String]) -> String {
    const SHOWN: usize = 8;
    let more = crate::message::and_more(changes.len().saturating_sub(SHOWN));
    changes[..changes.len().min(SHOWN)].join("; ") + &more
}
