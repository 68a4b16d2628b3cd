//! The shape of one row of each input, from the file and from what the user says.

use std::collections::HashMap;

use tallygrad_core::Result;

use crate::{
    Dim, Element, Onnx, Options, Port,
    message::{bail, ensure, list, not_by_rows},
};

/// One input's part of a row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Input {
    /// The input's name.
    pub name: String,
    /// Its type in the file.
    pub element: Element,
    /// Its dimensions without the batch.
    pub shape: Vec<usize>,
    pub(crate) batch_axis: usize,
}

impl Input {
    /// Its dimensions in a batch of so many `rows`.
    pub(crate) fn dims(&self, rows: usize) -> Vec<usize> {
        let mut dims = self.shape.clone();
        dims.insert(self.batch_axis, rows);
        dims
    }
}

pub struct Rows {
    pub inputs: Vec<Input>,
    /// The rows that the file takes at once, if it takes only that many.
    pub fixed: Option<usize>,
}

impl Rows {
    pub fn of(onnx: &Onnx, options: &Options) -> Result<Self> {
        let (mut ports, mut sizes, mut fixed) = (onnx.inputs(), HashMap::new(), None);
        if ports.is_empty() {
            return Err(not_by_rows("the model has no inputs"));
        }
        for (name, _) in &options.shapes {
            ensure!(ports.iter().any(|it| it.name == *name), "the model has no input {name}");
        }
        let shown = Vec::from_iter(ports.iter().map(Port::to_string));
        let mut rows = Vec::new();
        for (port, shown) in ports.iter_mut().zip(&shown) {
            let given = options.shapes.iter().find(|it| it.0 == port.name).map(|it| &it.1);
            let (batch_axis, unknown) = (port.batch_axis(), given.map(|it| it.len() + 1));
            let Some(mut dims) = port.dims.take().or(unknown.map(|rank| vec![Dim::Unknown; rank]))
            else {
                bail!("the file gives no shape for the input {shown}, so data must");
            };
            match (!dims.is_empty()).then(|| dims.remove(batch_axis)) {
                Some(Dim::Fixed(rows @ 1..)) if fixed.is_none_or(|it| it == rows) => {
                    fixed = Some(rows)
                }
                Some(Dim::Named(_) | Dim::Unknown) => {}
                _ => {
                    return Err(not_by_rows(format!(
                        "the input {shown} has no axis for the batch"
                    )));
                }
            }
            for (at, dim) in dims.iter_mut().enumerate().filter(|it| *it.1 == Dim::Unknown) {
                *dim = Dim::Named(port.dim_name(at + usize::from(at >= batch_axis)));
            }
            if let Some(given) = given {
                let mut agrees = |(dim, &size): (&Dim, &usize)| match dim {
                    Dim::Named(name) => *sizes.entry(name.clone()).or_insert(size) == size,
                    fixed => *fixed == Dim::Fixed(size),
                };
                let fits = given.len() == dims.len() && dims.iter().zip(given).all(&mut agrees);
                ensure!(fits, "the model takes {shown}, but a row of the data is {given:?}");
            }
            rows.push((batch_axis, dims));
        }

        let dims = rows.iter().flat_map(|(_, dims)| dims);
        let mut free =
            Vec::from_iter(dims.filter(|it| !matches!(it, Dim::Fixed(_))).map(Dim::to_string));
        free.sort();
        free.dedup();
        for (name, size) in &options.dims {
            let has = list(&shown);
            ensure!(
                free.contains(name),
                "no row has a free dimension {name}: the inputs are {has}"
            );
            let found = *sizes.entry(name.clone()).or_insert(*size);
            ensure!(found == *size, "{name} is given as {size}, and also found to be {found}");
        }
        free.retain(|name| sizes.get(name).is_none_or(|&size| size == 0));
        if let [first, ..] = &free[..] {
            bail!("the size of {} is not known: give it as with --dim {first}=32", list(&free));
        }
        let size =
            |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { sizes[&dim.to_string()] };
        let input = |(port, (batch_axis, dims)): (Port, (usize, Vec<Dim>))| Input {
            name: port.name,
            element: port.element,
            shape: dims.iter().map(size).collect(),
            batch_axis,
        };
        Ok(Self { inputs: ports.into_iter().zip(rows).map(input).collect(), fixed })
    }
}
