//! A small model that has each kind of layer, for comparing hosts. `wasm/test/builder.test.mjs`
//! builds it too.

use tallygrad::{
    DType, Result, Shape, TensorType,
    program::{Norm, Window},
    train::Model,
};

/// It sorts 64 features into 10 classes.
pub fn model() -> Result<Model> {
    let (mut g, norm) = (tallygrad::builder(), &Norm::default());
    let window = |stride, dilation, padding, groups| {
        let mut window = Window::default();
        (window.strides, window.dilations) = ([stride; 2], [dilation; 2]);
        (window.padding, window.groups) = ([padding; 2], groups);
        window
    };
    let input = g.input(TensorType::f32([Shape::ANY, 64]))?;
    let mut x = g.reshape(input, [Shape::ANY, 8, 8, 1])?;
    x = g.conv_with("stem", x, [3, 3], 18, &window(2, 1, [0, 1], 1))?;
    x = g.batch_norm("batch", x, norm)?;
    x = g.hard_swish(x)?;
    x = g.conv_with("depthwise", x, [3, 3], 18, &window(1, 1, [1, 1], 18))?;
    x = g.instance_norm("instance", x, norm)?;
    x = g.silu(x)?;
    x = g.conv_with("dilated", x, [2, 2], 8, &window(1, 2, [2, 0], 2))?;
    x = g.average_pool(x, [3, 3], &window(2, 1, [1, 1], 1))?;
    x = g.conv_transposed("up", x, [2, 2], 8, &window(2, 1, [0, 0], 4))?;
    x = g.group_norm("group", x, 2, norm)?;
    x = g.max_pool_within(x, [3, 3], &window(2, 1, [1, 0], 1))?;

    x = g.reshape(x, [Shape::ANY, 4, 8])?;
    let places = g.iota([4, 8])?;
    let (sine, cosine) = (g.sin(places)?, g.cos(places)?);
    x = g.add(x, sine)?;
    let mask = g.slice(cosine, &[0, 0], [4, 4]).and_then(|it| g.round(it))?;
    let mask = g.cast(mask, DType::Bool)?;
    x = g.attention("attention", x, x, 2, Some(mask))?;
    x = g.layer_norm("layer", x, norm)?;
    x = g.gelu(x)?;
    x = g.lstm("lstm", x, 6)?;
    x = g.rms_norm("rms", x, norm)?;
    x = g.gru("gru", x, 6)?;

    let parts = g.split(x, 2, &[2, 4])?;
    let (base, power) = (g.softplus(parts[0])?, g.atan(parts[0])?);
    x = g.pow(base, power)?;
    x = g.pad(x, &[[0, 0], [0, 0], [1, 1]])?;
    x = g.add(x, parts[1])?;
    x = g.global_average_pool(x)?;
    x = g.dense("head", x, 10)?;
    Model::classifier(g, input, x)
}
