//! Starts a model from the tensors of any safetensors file, in our layout or in PyTorch's.

use alloc::{
    borrow::Cow,
    format,
    string::{String, ToString},
    vec,
    vec::Vec,
};

use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use super::{
    ModelFile, Places,
    tensors::{KEY, invalid},
};
use crate::{
    compiler::uses::{Form, Order, Use, uses},
    error::{Error, Result},
    ops::{ensure, misfit},
    program::Parameter,
    train::model::list,
};

/// How a file lays out the tensors whose shapes do not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeightLayout {
    /// A dense layer is inputs by outputs, a filter is HWIO, and images are flattened as HWC.
    /// Keras does the same.
    Tallygrad,
    /// A dense layer is outputs by inputs, a filter is OIHW, and images are flattened as CHW.
    PyTorch,
}

/// What [`ModelFile::take_weights`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct TakenWeights {
    /// What was converted, assumed, missing or not used.
    pub notices: Vec<String>,
    /// Whether every parameter was in the file.
    pub is_complete: bool,
    /// Whether any was in PyTorch's layout.
    pub is_converted: bool,
    /// Whether it gave a parameter that meets the inputs first, and so depends on their scaling.
    pub reads_inputs: bool,
    /// The parameters that were taken in our layout because the others are. Had someone converted a
    /// PyTorch file by its shapes, they would have missed just these.
    pub assumed: Vec<String>,
    /// The file itself, if [`ModelFile::take_weights`] was given a model file.
    pub source: Option<ModelFile>,
    /// Whether [`ModelFile::take_model`] moved the features to their places.
    pub has_moved_features: bool,
    /// The same of the outputs.
    pub has_moved_outputs: bool,
}

/// A parameter, and the file's tensor of its name.
struct Pair<'a> {
    parameter: &'a Parameter,
    used: Use,
    tensor: &'a TensorView<'a>,
}

/// What wrote some tensors.
#[derive(Clone, Copy)]
enum Origin<'a> {
    /// They are a model file's, which is here unless it is damaged.
    Own(Option<&'a ModelFile>),
    Foreign {
        says_pytorch: bool,
    },
}

/// Which layouts a tensor's shape allows.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    /// The layouts are the same for it.
    Same,
    /// They differ, and its shape does not tell which it has.
    Either,
    Only(WeightLayout),
    Neither,
}

impl ModelFile {
    /// Replaces the weights by the tensors of the same names in a safetensors file, of F32, F64, F16
    /// or BF16. A parameter that the file lacks, or has in another shape, stays as it is.
    ///
    /// PyTorch's tensors are converted. Some fit both layouts: a square matrix, or a dense layer
    /// after a flatten. For those, `layout` decides, or else the file's other tensors, or else its
    /// metadata. Fails with `InvalidArgument`, and changes nothing, if none of them does, if no
    /// layer fits, or if a value is not finite.
    pub fn take_weights(
        &mut self,
        file: &[u8],
        layout: Option<WeightLayout>,
    ) -> Result<TakenWeights> {
        let unreadable =
            |error| misfit(format_args!("it is truncated, or is not a safetensors file ({error})"));
        let tensors = SafeTensors::deserialize(file).map_err(unreadable)?;
        let (_, header) = SafeTensors::read_metadata(file).map_err(unreadable)?;
        let about = |key: &str| header.metadata().as_ref()?.get(key).map(String::as_str);
        let source = about(KEY).map(|_| Self::load(file));
        let origin = match &source {
            None => Origin::Foreign { says_pytorch: about("format") == Some("pt") },
            Some(source) => Origin::Own(source.as_ref().ok()),
        };
        let mut taken = self.take(&Vec::from_iter(tensors.iter()), origin, layout)?;
        match source {
            Some(Ok(source)) => taken.source = Some(source),
            Some(Err(error)) => taken
                .notices
                .push(format!("its tensors are used, but not its scaling or columns: {error}")),
            None => {}
        }
        Ok(taken)
    }

    /// [`ModelFile::take_weights`] from a model that is loaded already, and whose features and
    /// outputs may be in other `places` than this one's.
    ///
    /// Only a dense layer at the very start or end of `source` can follow them. The result says
    /// whether it did; if not, that layer is taken by position. `tallygrad_data::Alignment` finds the
    /// places by the names of columns and classes.
    pub fn take_model(
        &mut self,
        source: &Self,
        places: &Places,
        layout: Option<WeightLayout>,
    ) -> Result<TakenWeights> {
        let arranged = places.arrange(source)?;
        let bytes = Vec::from_iter(arranged.tensors.iter().map(|it| little_endian(&it.values)));
        let tensors = arranged.tensors.iter().zip(&bytes).map(|(tensor, bytes)| {
            let view = TensorView::new(Dtype::F32, tensor.dims.clone(), bytes);
            Ok((tensor.name, view.map_err(invalid)?))
        });
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let mut taken = self.take(&tensors, Origin::Own(Some(source)), layout)?;
        [taken.has_moved_features, taken.has_moved_outputs] = arranged.has_moved;
        Ok(taken)
    }

    fn take(
        &mut self,
        tensors: &[(&str, TensorView<'_>)],
        origin: Origin<'_>,
        layout: Option<WeightLayout>,
    ) -> Result<TakenWeights> {
        let parameters = self.model.parameters();
        let (mut pairs, mut lacking) = (Vec::new(), Vec::new());
        for (parameter, used) in parameters.iter().zip(self.uses()) {
            match tensors.iter().find(|(name, _)| *name == parameter.name) {
                Some((_, tensor)) => pairs.push(Pair { parameter, used, tensor }),
                None => lacking.push(parameter.name.as_str()),
            }
        }
        let (is_own, says_pytorch) = match origin {
            Origin::Own(source) => (source.is_none_or(|it| it.is_like(&pairs)), false),
            Origin::Foreign { says_pytorch } => (false, says_pytorch),
        };
        ensure!(
            !is_own || layout != Some(WeightLayout::PyTorch),
            "it is a tallygrad model file, so its layout is not PyTorch's"
        );
        let fits = Vec::from_iter(pairs.iter().map(|pair| pair.fit(is_own)));
        let names = |wanted: &dyn Fn(Fit) -> bool| {
            let chosen = pairs.iter().zip(&fits).filter(|(_, fit)| wanted(**fit));
            Vec::from_iter(chosen.map(|(pair, _)| pair.parameter.name.as_str()))
        };
        let settled = settle(|wanted| names(&|fit| fit == wanted), layout, says_pytorch)?;
        let is_converted = |fit| {
            fit == Fit::Only(WeightLayout::PyTorch)
                || fit == Fit::Either && settled == WeightLayout::PyTorch
        };

        let (mut taken, mut misfits) = (Vec::new(), Vec::new());
        for (pair, &fit) in pairs.iter().zip(&fits) {
            let Parameter { name, shape, .. } = pair.parameter;
            if fit != Fit::Neither {
                let values = pair.values(is_converted(fit));
                let values = values.map_err(|error| error.named(&format!("the tensor {name}")))?;
                taken.push((pair, values));
                continue;
            }
            let found = pair.tensor.shape();
            let difference = format!("{name} is {found:?} in the file, but {shape} in the model");
            let mut dims = [found.to_vec(), shape.dims().collect()];
            dims.iter_mut().for_each(|dims| dims.sort_unstable());
            ensure!(dims[0] != dims[1], "{difference}; transpose it");
            misfits.push(difference);
        }
        let mut unused = Vec::from_iter(tensors.iter().map(|(name, _)| *name));
        unused.retain(|name| parameters.get(name).is_none());
        unused.sort_unstable();
        if let Some(difference) = misfits.first() {
            let has_layer = taken.iter().any(|(pair, _)| pair.parameter.shape.rank() > 1);
            ensure!(has_layer, "no layer fits: {difference}");
        }
        ensure!(
            !taken.is_empty(),
            "the file has {}, but the model has {}",
            list(&unused),
            list(&lacking)
        );

        let is_assumed = layout.is_none() && settled == WeightLayout::Tallygrad;
        let assumed = names(&|fit| fit == Fit::Either && is_assumed);
        // So a model can get a new last layer, for other classes.
        let (one, many) = match self.is_untrained() {
            true => ("starts afresh", ", which start afresh"),
            false => ("stays as it is", ", which stay as they are"),
        };
        let mut notices = Vec::from_iter(misfits.iter().map(|it| format!("{it}, so it {one}")));
        let mut tell = |before: &str, names: &[&str], after: &str| {
            notices.extend((!names.is_empty()).then(|| format!("{before}{}{after}", list(names))));
        };
        tell("converted from PyTorch's layout: ", &names(&is_converted), "");
        tell(
            "taken in tallygrad's layout, as the other tensors are: ",
            &assumed,
            "; if they are still in PyTorch's, pass --init-layout pytorch",
        );
        tell("it lacks ", &lacking, many);
        tell("the model has no use for ", &unused, "");
        for (pair, values) in &taken {
            self.weights[pair.parameter.range.clone()].copy_from_slice(values);
        }
        Ok(TakenWeights {
            notices,
            is_complete: lacking.is_empty() && misfits.is_empty(),
            is_converted: fits.iter().copied().any(is_converted),
            reads_inputs: taken.iter().any(|(pair, _)| pair.used.is_first),
            assumed: assumed.iter().map(ToString::to_string).collect(),
            source: None,
            has_moved_features: false,
            has_moved_outputs: false,
        })
    }

    /// How each parameter is read. An imported layer that is laid out as PyTorch's came from there, and
    /// reads its features in the order that it had there.
    fn uses(&self) -> Vec<Use> {
        let mut uses = uses(self.model.prediction(), self.model.parameters());
        let is_pytorchs = |it: &&mut Use| self.origin.is_some() && it.form != Form::InputsByOutputs;
        uses.iter_mut().filter(is_pytorchs).for_each(|it| it.order = Order::Plain);
        uses
    }

    /// Whether this file's model reads its tensors as the model of `pairs` does. One that was
    /// imported may not.
    fn is_like(&self, pairs: &[Pair]) -> bool {
        self.model.parameters().iter().zip(self.uses()).all(|(own, used)| {
            let other = pairs.iter().find(|pair| pair.parameter.name == own.name);
            other.is_none_or(|other| other.used.form == used.form)
        })
    }
}

/// The layout of the tensors that fit either. `names` lists the tensors by how they fit.
fn settle<'a>(
    names: impl Fn(Fit) -> Vec<&'a str>,
    given: Option<WeightLayout>,
    says_pytorch: bool,
) -> Result<WeightLayout> {
    use WeightLayout::{PyTorch, Tallygrad};
    let [ours, theirs, either] = [Fit::Only(Tallygrad), Fit::Only(PyTorch), Fit::Either].map(names);
    match (given, &ours[..], &theirs[..]) {
        (Some(Tallygrad), [], [name, ..]) => Err(misfit(format_args!(
            "{name} has the shape of PyTorch's layout, not of tallygrad's"
        ))),
        (Some(layout), ..) => Ok(layout),
        (None, [_, ..], []) => Ok(Tallygrad),
        (None, [], [_, ..]) => Ok(PyTorch),
        (None, [], []) if says_pytorch => Ok(PyTorch),
        _ if either.is_empty() => Ok(Tallygrad),
        _ => Err(misfit(format_args!(
            "{} could be in PyTorch's layout or in tallygrad's, and the file does not tell which; pass --init-layout pytorch or --init-layout tallygrad",
            list(&either)
        ))),
    }
}

impl<'a> Pair<'a> {
    /// For each of the parameter's axes, that of PyTorch's tensor.
    fn axes(&self) -> Vec<usize> {
        match self.used.form {
            Form::InputsByOutputs => vec![1, 0],
            Form::Filter => vec![2, 3, 1, 0],
            Form::OutputsByInputs | Form::Other => (0..self.tensor.shape().len()).collect(),
        }
    }

    /// The parameter's axis that runs over flattened images, if it has one.
    fn flattened_axis(&self) -> Option<usize> {
        let shape = &self.parameter.shape;
        let axis = match self.used.form {
            Form::InputsByOutputs => 0,
            _ => shape.rank().checked_sub(1)?,
        };
        let is_flattened = matches!(self.used.order, Order::Flattened(_) | Order::Tangled);
        (is_flattened && shape.at(axis) > 1).then_some(axis)
    }

    fn has_pytorchs_shape(&self) -> bool {
        let (found, axes) = (self.tensor.shape(), self.axes());
        found.len() == axes.len()
            && axes.iter().map(|&it| found[it]).eq(self.parameter.shape.dims())
    }

    fn fit(&self, is_own: bool) -> Fit {
        let shape = &self.parameter.shape;
        let has_ours = self.tensor.shape().iter().copied().eq(shape.dims());
        let is_flattened = self.flattened_axis().is_some();
        let is_permuted = matches!(self.used.form, Form::InputsByOutputs | Form::Filter)
            && shape.elements() != Some(1);
        match (has_ours, self.has_pytorchs_shape()) {
            (false, false) => Fit::Neither,
            (false, true) if is_own => Fit::Neither,
            (false, true) => Fit::Only(WeightLayout::PyTorch),
            (true, _) if is_own => Fit::Same,
            // Its shape may have been converted, and the order of its rows not.
            (true, _) if is_flattened => Fit::Either,
            (true, false) => Fit::Only(WeightLayout::Tallygrad),
            (true, true) if is_permuted => Fit::Either,
            (true, true) => Fit::Same,
        }
    }

    /// The tensor's elements in the parameter's order.
    fn values(&self, is_pytorchs: bool) -> Result<Cow<'a, [f32]>> {
        let mut values = floats(self.tensor)?;
        if is_pytorchs && self.has_pytorchs_shape() {
            values = transposed(&values, self.tensor.shape(), &self.axes()).into();
        }
        if let Some(axis) = self.flattened_axis().filter(|_| is_pytorchs) {
            let dims = Vec::from_iter(self.parameter.shape.dims());
            let channels = match self.used.order {
                Order::Flattened(channels) if dims[axis].is_multiple_of(channels) => channels,
                _ => {
                    let reason = "it reads flattened images that were then cut or joined, so their order cannot be converted from PyTorch's";
                    return Err(Error::invalid(reason));
                }
            };
            let [before, after] = [&dims[..axis], &dims[axis + 1..]].map(|it| it.iter().product());
            let split = [before, channels, dims[axis] / channels, after];
            values = transposed(&values, &split, &[0, 2, 1, 3]).into();
        }
        Ok(values)
    }
}

/// Axis `i` of the result is axis `axes[i]` of `values`, which have these `dims`.
fn transposed(values: &[f32], dims: &[usize], axes: &[usize]) -> Vec<f32> {
    let strides = Vec::from_iter((1..=dims.len()).map(|it| dims[it..].iter().product::<usize>()));
    let source = |mut at: usize| {
        let mut from = 0;
        for &axis in axes.iter().rev() {
            from += at % dims[axis] * strides[axis];
            at /= dims[axis];
        }
        values[from]
    };
    (0..values.len()).map(source).collect()
}

fn little_endian(values: &[f32]) -> Cow<'_, [u8]> {
    match cfg!(target_endian = "little") {
        true => bytemuck::cast_slice(values).into(),
        false => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
    }
}

/// They are read in place if they can be.
fn floats<'a>(tensor: &TensorView<'a>) -> Result<Cow<'a, [f32]>> {
    fn each<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f32) -> Cow<'_, [f32]> {
        bytes.as_chunks().0.iter().copied().map(read).collect()
    }
    let values = match tensor.dtype() {
        Dtype::F32 => match bytemuck::try_cast_slice(tensor.data()) {
            Ok(values) if cfg!(target_endian = "little") => values.into(),
            _ => each(tensor.data(), f32::from_le_bytes),
        },
        Dtype::F64 => each(tensor.data(), |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::F16 => each(tensor.data(), |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => each(tensor.data(), |bytes| bf16::from_le_bytes(bytes).to_f32()),
        other => return Err(misfit(format_args!("it is {other:?}, not F32, F64, F16 or BF16"))),
    };
    ensure!(values.iter().all(|value| value.is_finite()), "it has a NaN or an infinity");
    Ok(values)
}
