//! What the builder accepts and refuses, and what the interpreter does with bad input.

use tallygrad::{
    Code, DType, Result, Simd, TensorType, ViewMut,
    launch::{Executable, Frame},
    program::{Interpreter, Padding},
};
use tallygrad_tests::tensors::{Tensor, run, run_with};

use crate::{ANY, builder, flat, gradients, inputs};

#[test]
fn an_output_may_be_an_input_a_repeat_or_another_outputs_operand() -> Result<()> {
    let mut graph = builder();
    let [x, unused] = inputs(&mut graph, [&[ANY], &[1]]);
    let double = graph.add(x, x)?;
    let square = graph.mul(double, double)?;
    let (column, total) = (graph.reshape(square, [ANY, 1])?, graph.reduce_sum(x, &[0], false)?);
    let program = graph.compile(&[x, unused], &[x, double, square, column, square, total])?;
    let given =
        |x: &[f32]| run(&program, &[Tensor::f32([x.len()], x), Tensor::f32([1], &[9.0])]).map(flat);
    assert_eq!(given(&[1.0, 2.0])?, [1.0, 2.0, 2.0, 4.0, 4.0, 16.0, 4.0, 16.0, 4.0, 16.0, 3.0]);
    assert_eq!(given(&[])?, [0.0]);
    assert_eq!(graph.compile(&[unused], &[double]).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn any_axes_of_an_empty_tensor_can_be_reduced() -> Result<()> {
    for (empty, chosen) in (0..3).flat_map(|empty| (0..8).map(move |chosen| (empty, chosen))) {
        let (mut graph, mut dims) = (builder(), [3, 2, 5]);
        dims[empty] = 0;
        let (axes, kept): (Vec<usize>, Vec<usize>) =
            (0..3).partition(|axis| chosen >> axis & 1 == 1);
        let [x] = inputs(&mut graph, [&dims]);
        let outputs = [graph.reduce_sum(x, &axes, false)?, graph.reduce_max(x, &axes, false)?];
        let results = run(&graph.compile(&[x], &outputs)?, &[Tensor::f32(dims, &[])])?;
        let len = kept.iter().map(|&axis| dims[axis]).product();
        let expected = [vec![0.0; len], vec![f32::NEG_INFINITY; len]].concat();
        assert_eq!(flat(results), expected, "{axes:?} of {dims:?}");
    }
    Ok(())
}

#[test]
fn a_shape_error_names_the_op_and_both_shapes() {
    let mut g = builder();
    let [a, b, images, filter] =
        inputs(&mut g, [&[ANY, 3], &[4, 2], &[ANY, 2, 2, 3], &[3, 3, 3, 1]]);
    let (ids, mask) = (g.input(TensorType::i32([5])).unwrap(), g.greater(b, b).unwrap());
    for (built, message) in [
        (g.add(a, b), "add: cannot broadcast [?, 3] with [4, 2]"),
        (g.maximum(a, b), "maximum: cannot broadcast [?, 3] with [4, 2]"),
        (g.select(mask, a, a), "select: cannot broadcast [4, 2] with [?, 3]"),
        (g.select(b, b, b), "select: expected bool[4, 2], found f32[4, 2]"),
        (g.exp(ids), "exp: expected f32[5], found i32[5]"),
        (g.matmul(a, b), "matmul: cannot multiply [?, 3] by [4, 2]"),
        (
            g.matmul_transposed(a, false, a, true),
            "matmul: [?, ?] has the row count twice, or over 2^31 - 1 elements",
        ),
        (g.reshape(a, [3]), "reshape: cannot turn [?, 3] into [3]"),
        (g.transpose(b, &[0, 0]), "transpose: [0, 0] is not an order of the axes of [4, 2]"),
        (g.slice(b, &[3, 0], [2, 2]), "slice: [2, 2] from [3, 0] does not fit in [4, 2]"),
        (g.concat(&[a, b], 1), "concat: cannot join f32[?, 3] and f32[4, 2] along axis 1"),
        (g.reduce_max(b, &[2], false), "reduce_max: [4, 2] has no axis 2"),
        (
            g.softmax_cross_entropy(b, ids),
            "softmax_cross_entropy: logits of [4, 2] do not go with labels of [5]",
        ),
        (
            g.conv2d(images, filter, [1, 1], Padding::Valid),
            "conv2d: a filter of [3, 3, 3, 1] with strides [1, 1] does not fit images of [?, 2, 2, 3]",
        ),
        (
            g.max_pool(images, [2, 2], [0, 1], Padding::Same),
            "max_pool: a window of [2, 2] with strides [0, 1] does not fit images of [?, 2, 2, 3]",
        ),
        (g.squared_error_loss(a, b), "squared_error_loss: the shapes [?, 3] and [4, 2] differ"),
    ] {
        assert_eq!(built.unwrap_err().to_string(), message);
    }
}

#[test]
fn the_stated_arena_works_and_a_smaller_one_is_told_the_right_size() -> Result<()> {
    let mut graph = builder();
    let [x] = inputs(&mut graph, [&[ANY, 4]]);
    let y = (0..9).try_fold(x, |y, _| graph.neg(y))?;
    let program = graph.compile(&[x], &[y])?;
    // Eight values pass through the arena, but only two are alive at once.
    assert_eq!(program.arena_len(3)?, 2 * 3 * 4);

    let (input, mut out, mut arena) = (Tensor::f32([3, 4], &[1.0; 12]), [0.0; 12], [0.0; 24]);
    let (arguments, outputs) = (&[input.view()?], &mut [ViewMut::f32([3, 4], &mut out)?]);
    // On the heap it would take fewer rows at a time.
    let mut interpreter = Interpreter::new(tallygrad::program::Program::load(program.as_bytes())?);
    let short = interpreter.run(&mut Frame::new(arguments, outputs, &mut arena[1..]));
    assert_eq!(short.unwrap_err().to_string(), "the arena needs 96 bytes, but has 92");
    interpreter.run(&mut Frame::new(arguments, outputs, &mut arena))?;
    assert_eq!(out, [-1.0; 12]);
    Ok(())
}

#[test]
fn casts_cut_fractions_off_and_treat_all_but_zero_as_true() -> Result<()> {
    let mut graph = builder();
    let [x] = inputs(&mut graph, [&[4]]);
    let (whole, truth) = (graph.cast(x, DType::I32)?, graph.cast(x, DType::Bool)?);
    let outputs = [
        whole,
        truth,
        graph.cast(whole, DType::F32)?,
        graph.cast(whole, DType::Bool)?,
        graph.cast(truth, DType::F32)?,
    ];
    let results =
        run(&graph.compile(&[x], &outputs)?, &[Tensor::f32([4], &[-2.7, -0.0, 0.5, 3.0])])?;
    let expected = [[-2, 0, 0, 3], [1, 0, 1, 1], [-2, 0, 0, 3], [1, 0, 0, 1], [1, 0, 1, 1]];
    assert!(flat(results).into_iter().eq(expected.as_flattened().iter().map(|&x| x as f32)));
    Ok(())
}

#[test]
fn dropout_follows_the_seed_masks_the_gradient_and_is_left_out_of_prediction() -> Result<()> {
    let mut graph = builder();
    let [x] = inputs(&mut graph, [&[4000]]);
    let (first, second) = (graph.dropout(x, 0.75)?, graph.dropout(x, 0.75)?);
    let total = graph.reduce_sum(first, &[0], false)?;
    let outputs = [first, gradients(&mut graph, total, &[x])[0], second];
    let (program, ones) = (graph.compile(&[x], &outputs)?, [Tensor::f32([4000], &[1.0; 4000])]);
    let seeded = |seed, budget| {
        run_with(&program, &ones, budget, |frame| frame.context.seed = seed).unwrap()
    };

    let results = seeded(1, usize::MAX);
    let kept =
        results[0].values().iter().filter(|&&x| x != 0.0).inspect(|&&x| assert_eq!(x, 4.0)).count();
    assert!((900..1100).contains(&kept), "{kept}");
    assert!(results[1] == results[0] && results[2] != results[0]);
    assert!(seeded(1, 100) == results && seeded(2, usize::MAX) != results);
    assert_eq!(run(&graph.compile_prediction(&[x], &[first])?, &ones)?, ones);
    Ok(())
}

/// The recorded cases have few channels. Channels are independent, so many must give what few do.
#[test]
fn wide_convolution_and_pooling_agree_with_one_channel_at_a_time() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |dims: [usize; 4]| {
        Tensor::new(
            TensorType::f32(dims),
            (0..dims.iter().product()).map(|_: usize| random.i8(-3..4).into()),
        )
    };
    let data = [noise([2, 6, 11, 25]), noise([3, 2, 25, 27])];
    let results = [27, 1].map(|together| {
        let mut g = builder();
        let [images, filter] = inputs(&mut g, [&[ANY, 6, 11, 25], &[3, 2, 25, 27]]);
        let mut channel = |to: usize| {
            let mut sum = g.fill([1], 0.0)?;
            let each = together.min(25);
            for from in (0..25).step_by(each) {
                let (x, w) = (
                    g.slice(images, &[0, 0, 0, from], [ANY, 6, 11, each])?,
                    g.slice(filter, &[0, 0, from, to], [3, 2, each, together])?,
                );
                sum = g.conv2d(x, w, [1, 2], Padding::Same).and_then(|y| g.add(sum, y))?;
            }
            g.max_pool(sum, [2, 3], [2, 2], Padding::Same)
        };
        let parts = (0..27).step_by(together).map(&mut channel).collect::<Result<Vec<_>>>()?;
        let y = g.concat(&parts, 3)?;
        let loss = g.mul(y, y).and_then(|squares| g.reduce_sum(squares, &[0, 1, 2, 3], false))?;
        let outputs = [vec![y], gradients(&mut g, loss, &[images, filter])].concat();
        g.compile(&[images, filter], &outputs)
    });
    // Small whole numbers add up exactly in any order.
    let [wide, narrow] = results;
    let (wide, expected) = (wide?, flat(run(&narrow?, &data)?));
    for simd in Simd::available() {
        assert_eq!(
            flat(run_with(&wide, &data, 10_000, |frame| frame.simd = simd)?),
            expected,
            "{simd:?}"
        );
    }
    Ok(())
}
