//! Which tensors a run trains, by the names that the user gives.

use std::collections::HashSet;

use tallygrad_core::Result;

use crate::{
    Options, Role, Stored,
    ending::Ending,
    lora,
    message::{bail, ensure, list},
    network::Network,
};

/// Applies `only`, `freeze` and `lora` to a network whose `fresh` tensors are always trained. Gives
/// the parameters that this run leaves alone.
pub fn choose(network: &mut Network, options: &Options, fresh: &[String]) -> Result<Vec<String>> {
    for tensor in network.tensors.iter_mut().filter(|it| it.role == Role::Constant) {
        if tensor.element.is_float() && options.only.contains(&tensor.name) {
            (tensor.role, tensor.is_guess) = (Role::Weight, false);
        }
    }
    let last = network.onnx.graph.needed(Ending::of(network.onnx).stored());
    let named = |patterns| named(patterns, &network.tensors, &last);
    let (only, freeze) = (named(&options.only)?, named(&options.freeze)?);
    let is_chosen = |it: &Stored| {
        let is_in = options.only.is_empty() || only.contains(&*it.name) || fresh.contains(&it.name);
        (is_in || it.role == Role::Statistic) && !freeze.contains(&*it.name)
    };
    let own = || network.tensors.iter().filter(|it| it.tied_to.is_none());
    let weights = || own().filter(|it| it.role == Role::Weight);
    if !weights().any(is_chosen) {
        match weights().next() {
            Some(_) => {
                bail!("no weight is left to train, of {}", list(weights().map(|it| &it.name)))
            }
            None => bail!("the model has no weights of floats to train; --head gives it some"),
        }
    }
    let Some(rank) = options.lora else {
        let changing = own().filter(|it| matches!(it.role, Role::Weight | Role::Statistic));
        return Ok(changing.filter(|it| !is_chosen(it)).map(|it| it.name.clone()).collect());
    };

    ensure!((1..=1 << 12).contains(&rank), "the rank of --lora must be from 1 to 4096");
    // A last layer that is asked for by name is small, and is trained whole.
    let asks_head = options.only.iter().any(|it| it.trim() == "head");
    let is_whole = |it: &Stored| fresh.contains(&it.name) || asks_head && last.contains(&*it.name);
    let matrices = weights().filter(|it| it.is_matrix && is_chosen(it) && !is_whole(it));
    let adapted = Vec::from_iter(matrices.map(|it| it.name.clone()));
    ensure!(!adapted.is_empty(), "--lora adapts the matrices of dense layers, but none is chosen");
    let taken = adapted.iter().flat_map(|name| lora::names(name));
    if let Some(name) = taken.into_iter().find(|name| own().any(|it| it.name == *name)) {
        bail!("the model has a tensor {name} already");
    }
    let whole = weights().filter(|it| is_whole(it) && is_chosen(it));
    let trained = whole.map(|it| it.name.clone()).collect();
    let frozen = own().filter(|it| it.role == Role::Statistic && !is_chosen(it));
    let frozen = frozen.map(|it| it.name.clone()).collect();
    network.adapters = adapted.into_iter().map(|name| (name, rank)).collect();
    network.trained = Some(trained);
    Ok(frozen)
}

/// The tensors that some patterns mean. If nothing is called `head`, that means the `last` layer's.
fn named<'a>(
    patterns: &[String],
    tensors: &'a [Stored],
    last: &HashSet<&str>,
) -> Result<HashSet<&'a str>> {
    let mut all = HashSet::new();
    for pattern in patterns {
        let mut found = Vec::from_iter(tensors.iter().filter(|it| it.is_named(pattern)));
        if found.is_empty() && pattern.trim() == "head" {
            found.extend(tensors.iter().filter(|it| last.contains(&*it.name)));
        }
        if found.is_empty() {
            let weights = tensors.iter().filter(|it| it.role == Role::Weight);
            let known = list(weights.map(|it| it.layer.as_ref().unwrap_or(&it.name)));
            bail!("there is no tensor or layer \"{pattern}\"; the model has {known}");
        }
        all.extend(found.into_iter().map(|it| &**it.tied_to.as_ref().unwrap_or(&it.name)));
    }
    Ok(all)
}
