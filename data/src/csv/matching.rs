//! Finds a schema's columns in another table: by name if both have names, and else by position.

use std::collections::{HashMap, VecDeque};

use tallygrad_core::Result;

use super::{cell::name_key, table::Table};
use crate::{
    message::{and_more, bail, counted, quote},
    schema::{Kind, Schema},
    source::{Options, Purpose},
};

/// For each of a schema's columns, the table's column to read it from.
type Places = Vec<Option<usize>>;

/// In a prediction the label has no place, and the table need not have it.
pub fn places(
    table: &Table,
    schema: &Schema,
    purpose: Purpose,
    options: &Options,
) -> Result<Places> {
    let is_label = |&at: &usize| schema.columns[at].kind == Kind::Label;
    let labels = Vec::from_iter((0..schema.columns.len()).filter(is_label));
    let has_names = table.names.is_some() && schema.features().all(|column| column.name.is_some());
    let mut places = if has_names {
        by_name(table, schema)?
    } else {
        by_position(table, schema, purpose, options)?
    };
    for (nth, &label) in labels.iter().enumerate() {
        let name = schema.columns[label].name.as_deref();
        places[label] = match (purpose, places[label], &options.label) {
            (Purpose::Prediction, ..) => None,
            (_, Some(place), _) => Some(place),
            (_, None, Some(names)) => match table
                .find_all("--label", std::slice::from_ref(names))?
            {
                found if found.len() == labels.len() => Some(found[nth]),
                _ => bail!("--label: the model's label has {}", counted(labels.len(), "column")),
            },
            // A label with no name can only be known by its place.
            _ if name.is_none() && table.width == places.len() && table.named(label).is_none() => {
                Some(label)
            }
            _ => bail!(
                "there is no column{} for the label, and no --label; {}",
                name.map(|name| format!(" {}", quote(name))).unwrap_or_default(),
                table.listing()
            ),
        };
    }
    Ok(places)
}

fn by_name(table: &Table, schema: &Schema) -> Result<Places> {
    let (mut places, mut taken) = (vec![None; schema.columns.len()], vec![false; table.width]);
    // Exact names come first. Columns of one name are matched in their order.
    for key in [str::to_owned, name_key] {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for at in (0..table.width).filter(|&at| !taken[at]) {
            free.entry(table.named(at).map(key)).or_default().push_back(at);
        }
        for (place, column) in places.iter_mut().zip(&schema.columns) {
            if place.is_none()
                && let Some(name) = column.name.as_deref().map(key).filter(|name| !name.is_empty())
                && let Some(at) = free.get_mut(&Some(name)).and_then(VecDeque::pop_front)
            {
                *place = Some(at);
                taken[at] = true;
            }
        }
    }
    let pairs = places.iter().zip(&schema.columns);
    let mut absent = pairs.filter(|(place, column)| place.is_none() && column.kind.width() > 0);
    if let Some((_, column)) = absent.next() {
        let name = quote(column.name.as_deref().unwrap_or_default());
        let more = and_more(absent.count());
        bail!("the model needs the column {name}{more}, but {}", table.listing());
    }
    Ok(places)
}

/// The table may lack the columns that training ignored, and the label if that is not needed. A
/// label that the options name is left for the caller to place.
fn by_position(
    table: &Table,
    schema: &Schema,
    purpose: Purpose,
    options: &Options,
) -> Result<Places> {
    // A schema with names came with the same options, which a table with none cannot follow.
    let is_followed = table.names.is_some() || schema.columns.iter().all(|it| it.name.is_none());
    let label = options.label.as_ref().filter(|_| is_followed);
    let labels = table.find_all("--label", label.cloned().as_slice())?;
    let ignored = table.find_all("--ignore", if is_followed { &options.ignore } else { &[] })?;
    let have =
        Vec::from_iter((0..table.width).filter(|at| !labels.contains(at) && !ignored.contains(at)));

    for lacking in [&[][..], &[Kind::Label], &[Kind::Ignored], &[Kind::Label, Kind::Ignored]] {
        let is_wanted = |&at: &usize| !lacking.contains(&schema.columns[at].kind);
        let wanted = Vec::from_iter((0..schema.columns.len()).filter(is_wanted));
        let is_allowed = match lacking.contains(&Kind::Label) {
            true => label.is_some() || purpose == Purpose::Prediction,
            false => label.is_none(),
        };
        if is_allowed && wanted.len() == have.len() {
            let mut places = vec![None; schema.columns.len()];
            wanted.into_iter().zip(have).for_each(|(at, place)| places[at] = Some(place));
            if table.names.is_some() || !is_followed {
                table.notice("the columns are matched by position, since they have no names in the file or in the model".into());
            }
            return Ok(places);
        }
    }
    bail!(
        "the file has {} columns, but the model takes {} features{}",
        have.len() + labels.len(),
        schema.features().count(),
        if purpose == Purpose::Prediction { "" } else { " and a label" }
    )
}
