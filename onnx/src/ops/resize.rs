//! Resizing, one axis at a time. Each result is a weighted sum of a few fixed elements.

use tallygrad_core::Result;

use super::{Operator, one, shape::repeat};
use crate::{
    Element,
    array::count,
    lower::{Call, Tensor, in_order},
    message::{bail, ensure},
};

pub const OPERATORS: &[Operator] = &[
    one(
        "Resize",
        "antialias=0|1 axes:is cubic_coeff_a:f exclude_outside=0|1 extrapolation_value:f \
        coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize \
        keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic \
        nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
        resize,
    ),
    one("Upsample", "mode=nearest|linear", resize),
];

#[derive(Clone, Copy)]
struct Stretch {
    old: usize,
    new: usize,
    scale: f64,
    /// The part of the input to take, as fractions of it.
    region: Option<[f64; 2]>,
}

fn resize<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let x = c.x()?;
    let axes = c.ints("axes").map_or(Ok(in_order(x.rank())), |axes| x.axes(axes))?;
    let scales = c.known(if c.opset < 11 { 1 } else { 2 })?;
    let (given, are_sizes) = match (scales, c.known(3)?) {
        (Some(scales), None) => (scales, false),
        (None, Some(sizes)) => (sizes, true),
        _ => bail!("it must have either scales or sizes"),
    };
    let fits = given.len() == axes.len() && given.iter().all(|it| (1e-9..1e9).contains(it));
    ensure!(fits && x.len() > 0, "it cannot resize {:?} by {given:?}", x.dims);
    let pairs = || axes.iter().map(|&axis| x.dims[axis]).zip(given.iter().map(|&it| f64::from(it)));
    let ratios = pairs().map(|(old, size)| size / old as f64);
    let shared = match c.text("keep_aspect_ratio_policy", "stretch") {
        "not_larger" => ratios.reduce(f64::min),
        "not_smaller" => ratios.reduce(f64::max),
        _ => None,
    };
    let is_cropped = c.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
    let region = if is_cropped { c.known(1)? } else { None };
    let fits = region.as_ref().is_none_or(|it| are_sizes && it.len() == 2 * axes.len());
    ensure!(fits && is_cropped == region.is_some(), "to crop, it needs sizes and a region");
    axes.iter().zip(pairs()).enumerate().try_fold(x.clone(), |x, (at, (&axis, (old, given)))| {
        let (new, scale) = match shared {
            _ if !are_sizes => ((old as f32 * given as f32) as usize, given),
            Some(scale) => ((old as f64 * scale).round() as usize, scale),
            // A file for a fixed batch has its size here too.
            None if c.spans_rows(&[axis])? => (old, 1.0),
            None => (given as usize, given / old as f64),
        };
        let region = region.as_ref().map(|it| [it[at].into(), it[at + axes.len()].into()]);
        let stretch = Stretch { old, new, scale, region };
        match region {
            None | Some([0.0, 1.0]) if (new, scale) == (old, 1.0) => Ok(x),
            None => along(c, &x, axis, stretch),
            Some(_) => {
                let is_inside = |at| (0.0..=old as f64 - 1.0).contains(&source(c, stretch, at));
                let inside = c.graph.integers((0..new).map(|at| is_inside(at).into()))?;
                let outside = c.float("extrapolation_value", 0.0);
                inside.along(axis, x.rank())?.select(along(c, &x, axis, stretch)?, outside)
            }
        }
    })
}

/// Where in the input a result's element is.
fn source(c: &Call, Stretch { old, new, scale, region }: Stretch, at: usize) -> f64 {
    let (at, old, exact) = (at as f64, old as f64, old as f64 * scale);
    if let Some([start, end]) = region {
        let share = if new == 1 { 0.5 } else { at / (exact - 1.0) };
        return (start + share * (end - start)) * (old - 1.0);
    }
    let centred = (at + 0.5) / scale - 0.5;
    let default = if c.opset < 11 { "asymmetric" } else { "half_pixel" };
    match c.text("coordinate_transformation_mode", default) {
        "asymmetric" => at / scale,
        "tf_half_pixel_for_nn" => (at + 0.5) / scale,
        "align_corners" | "pytorch_half_pixel" if new == 1 => 0.0,
        "align_corners" => at * (old - 1.0) / (exact - 1.0),
        "half_pixel_symmetric" => old / 2.0 * (1.0 - new as f64 / exact) + centred,
        _ => centred,
    }
}

fn along<'g>(
    c: &Call<'_, 'g>,
    x: &Tensor<'g>,
    axis: usize,
    stretch: Stretch,
) -> Result<Tensor<'g>> {
    let Stretch { old, new, scale, .. } = stretch;
    let inside = |at: f64| (at as usize).min(old - 1);
    let (mode, a) = (c.text("mode", "nearest"), f64::from(c.float("cubic_coeff_a", -0.75)));
    c.graph.spend(new)?;
    if mode == "nearest" {
        let round = match c.text("nearest_mode", if c.opset < 11 { "floor" } else { "" }) {
            "floor" => f64::floor,
            "ceil" => f64::ceil,
            "round_prefer_ceil" => |at: f64| (at + 0.5).floor(),
            _ => |at: f64| (at - 0.5).ceil(),
        };
        // A place that should be whole, or a half, can be a rounding error short of that in f64.
        let place = |at| inside(round(f64::from(source(c, stretch, at) as f32)));
        let is_repeat = new % old == 0 && (0..new).all(|at| place(at) == at / (new / old));
        return if is_repeat {
            repeat(x, axis, [1, new / old])
        } else {
            x.take(axis, (0..new).map(place))
        };
    }

    let weight = |distance: f64| match (mode, distance) {
        ("linear", d) => (1.0 - d).max(0.0),
        (_, d @ ..=1.0) => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        (_, d @ ..2.0) => (((d - 5.0) * d + 8.0) * d - 4.0) * a,
        _ => 0.0,
    };
    let sharpness = if c.flag("antialias") { scale.min(1.0) } else { 1.0 };
    let radius = (if mode == "linear" { 1.0 } else { 2.0 } / sharpness).ceil();
    let taps = (2.0 * radius) as usize;
    c.graph.spend(count(&[new, taps]))?;
    let (mut indices, mut weights) = (Vec::new(), Vec::new());
    for centre in (0..new).map(|at| source(c, stretch, at)) {
        let places = (0..taps).map(|tap| centre.floor() - radius + 1.0 + tap as f64);
        let share = |at: f64| match c.flag("exclude_outside") && !(0.0..old as f64).contains(&at) {
            true => 0.0,
            false => weight((at - centre).abs() * sharpness),
        };
        let total: f64 = places.clone().map(share).sum();
        indices.extend(places.clone().map(inside));
        weights.extend(places.map(|at| (share(at) / total) as f32));
    }
    let dims = [&[new, taps], &vec![1; x.rank() - axis - 1][..]].concat();
    let terms = x.take(axis, indices.into_iter())?.replace_axis(axis, &[new, taps])?;
    let weighted = terms.mul(c.graph.constant(Element::F32, &dims, &weights)?)?;
    weighted.sum(&[axis + 1])?.replace_axis(axis + 1, &[])
}
