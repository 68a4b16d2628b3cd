//! Finds a schema's columns in another table: by name if both have names, and else by position.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result, bail};

use super::{
    Kind, ReadFlags, Schema, quote,
    table::{Table, folded},
};

/// For each of a schema's columns, the table's column to read it from.
pub type Places = Vec<Option<usize>>;

/// The places in the table that the schema was made from.
pub fn in_order(schema: &Schema) -> Places {
    (0..schema.columns.len()).map(Some).collect()
}

/// Unless the rows are to be `labelled`, the label has no place, and the table need not have it.
pub fn places(table: &Table, flags: &ReadFlags, schema: &Schema, labelled: bool) -> Result<Places> {
    let has_names = table.names.is_some() && schema.features().all(|column| column.name.is_some());
    let label = schema.columns.iter().position(|column| column.kind == Kind::Label);
    let label = label.context("the schema has no label")?;
    let mut places = if has_names {
        by_name(table, schema)?
    } else {
        by_position(table, flags, schema, labelled)?
    };
    if !labelled {
        places[label] = None;
    } else if has_names && places[label].is_none() {
        places[label] = Some(match &flags.label {
            Some(name) => table.find("--label", name)?,
            // A label with no name can only be known by its place.
            None if schema.label().is_none()
                && table.width == schema.columns.len()
                && table.named(label).is_none() =>
            {
                label
            }
            None => bail!(
                "there is no column{} for the label, and no --label; {}",
                schema.label().map(|name| format!(" {}", quote(name))).unwrap_or_default(),
                table.listing()
            ),
        });
    }
    Ok(places)
}

fn by_name(table: &Table, schema: &Schema) -> Result<Places> {
    let (mut places, mut taken) = (vec![None; schema.columns.len()], vec![false; table.width]);
    // Exact names come first. Columns of one name are matched in their order.
    for key in [str::to_owned, folded] {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for at in (0..table.width).filter(|&at| !taken[at]) {
            free.entry(table.named(at).map(key)).or_default().push_back(at);
        }
        for (place, column) in
            places.iter_mut().zip(&schema.columns).filter(|(place, _)| place.is_none())
        {
            let name = column.name.as_deref().map(key).filter(|name| !name.is_empty());
            *place = name.and_then(|name| free.get_mut(&Some(name))?.pop_front());
            place.iter().for_each(|&at| taken[at] = true);
        }
    }
    let pairs = places.iter().zip(&schema.columns);
    let mut absent = pairs.filter(|(place, column)| place.is_none() && column.kind.width() > 0);
    if let Some((_, column)) = absent.next() {
        let more = match absent.count() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let name = quote(column.name.as_deref().unwrap_or_default());
        bail!("the model needs the column {name}{more}, but {}", table.listing());
    }
    Ok(places)
}

/// The table may lack the columns that training ignored, and the label if that is not needed.
fn by_position(
    table: &Table,
    flags: &ReadFlags,
    schema: &Schema,
    labelled: bool,
) -> Result<Places> {
    // A schema with names came with the same flags, which a table with none cannot follow.
    let is_followed =
        table.names.is_some() || schema.columns.iter().all(|column| column.name.is_none());
    let label = flags
        .label
        .as_ref()
        .filter(|_| is_followed)
        .map(|name| table.find("--label", name))
        .transpose()?;
    let ignored = if is_followed { table.find_all("--ignore", &flags.ignore)? } else { Vec::new() };
    let have =
        Vec::from_iter((0..table.width).filter(|at| Some(*at) != label && !ignored.contains(at)));

    for (with_ignored, with_label) in [(true, true), (true, false), (false, true), (false, false)] {
        let is_wanted = |&at: &usize| match schema.columns[at].kind {
            Kind::Label => with_label,
            Kind::Ignored => with_ignored,
            _ => true,
        };
        let wanted = Vec::from_iter((0..schema.columns.len()).filter(is_wanted));
        let is_allowed = if label.is_some() { !with_label } else { with_label || !labelled };
        if is_allowed && wanted.len() == have.len() {
            let mut places = Vec::from_iter(
                schema.columns.iter().map(|column| label.filter(|_| column.kind == Kind::Label)),
            );
            wanted.into_iter().zip(have).for_each(|(at, place)| places[at] = Some(place));
            if table.names.is_some() || !is_followed {
                table.notice("the columns are matched by position, since they have no names in the file or in the model".into());
            }
            return Ok(places);
        }
    }
    bail!(
        "the file has {} columns, but the model takes {} features{}",
        have.len() + usize::from(label.is_some()),
        schema.features().count(),
        if labelled { " and a label" } else { "" }
    )
}
