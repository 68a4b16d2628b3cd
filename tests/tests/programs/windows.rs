//! Convolution and pooling with a `Window`, against plain loops.

use fastrand::Rng;
use tallygrad::{Result, Shape, Simd, program::Window};
use tallygrad_tests::tensors::{Tensor, run, run_with};

use crate::{ANY, builder, gradients, inputs, noise};

/// Small integers, whose sums are exact in any order.
fn integers(random: &mut Rng, shape: [usize; 4]) -> Tensor {
    let len = shape.iter().product();
    Tensor::f32(shape, &Vec::from_iter((0..len).map(|_| f32::from(random.i8(-3..=3)))))
}

fn random_window(random: &mut Rng) -> Window {
    let mut window = Window::default();
    let mut pair = |most: usize| [random.usize(1..=most), random.usize(1..=most)];
    (window.strides, window.dilations) = (pair(3), pair(2));
    window.padding = [pair(6), pair(3)].map(|pair| pair.map(|len| len - 1));
    window
}

/// For each product of a convolution, its places in the images, the filter and the result.
fn products(shapes: [[usize; 4]; 3], window: &Window) -> Vec<[usize; 3]> {
    let [images, filter, result] = shapes;
    let places = |[a, b, c, d]: [usize; 4]| {
        (0..a * b * c * d)
            .map(move |at| (at, [at / (b * c * d), at / (c * d) % b, at / d % c, at % d]))
    };
    let inside = |axis: usize, output: usize, tap: usize| {
        let padded = output * window.strides[axis] + tap * window.dilations[axis];
        padded.checked_sub(window.padding[axis][0]).filter(|&at| at < images[1 + axis])
    };
    let mut products = Vec::new();
    for (to, [n, y, x, o]) in places(result) {
        for (tap, [tap_y, tap_x, i, _]) in places([filter[0], filter[1], filter[2], 1]) {
            if let (Some(y), Some(x)) = (inside(0, y, tap_y), inside(1, x, tap_x)) {
                let channel = o / (filter[3] / window.groups) * filter[2] + i;
                let from = ((n * images[1] + y) * images[2] + x) * images[3] + channel;
                products.push([from, tap * filter[3] + o, to]);
            }
        }
    }
    products
}

#[test]
fn every_pass_and_its_gradients_agree_with_plain_loops() -> Result<()> {
    let channels = [[1, 3, 5], [27, 1, 1], [3, 1, 2], [2, 9, 17], [1, 18, 8], [4, 4, 4]];
    for seed in 0..120 {
        let random = &mut Rng::with_seed(seed);
        let (mut window, [groups, own_inputs, own_outputs]) =
            (random_window(random), channels[seed as usize % 6]);
        window.groups = groups;
        let mut images = [2, random.usize(5..9), random.usize(5..12), groups * own_inputs];
        let mut filter = [random.usize(1..4), random.usize(1..4), own_inputs, groups * own_outputs];
        if seed % 5 == 0 {
            (images[2], filter[1], window.padding[1]) = (1, 1, [0; 2]);
            images[1] += 8 * seed as usize % 330;
        }

        let g = &mut builder();
        let [x, w] = inputs(g, [&[ANY, images[1], images[2], images[3]], &filter]);
        let y = g.convolve(x, w, &window)?;
        let dims = Vec::from_iter(g.ty(y)?.shape.dims());
        let [r] = inputs(g, [&dims]);
        let back = g.convolve_transposed(r, w, &window, [images[1], images[2]])?;
        let mut outputs = vec![y, back];
        // The sum of all the products, in three ways. Its gradients are the three passes.
        let loss = g.mul(y, r).and_then(|it| g.reduce_sum(it, &[0, 1, 2, 3], false))?;
        let to_filter = gradients(g, loss, &[w])[0];
        for (a, b) in [(y, r), (back, x), (to_filter, w)] {
            let loss = g.mul(a, b).and_then(|it| g.reduce_sum(it, &[0, 1, 2, 3], false))?;
            outputs.extend(gradients(g, loss, &[x, w, r]));
        }
        let program = g.compile(&[x, w, r], &outputs)?;

        let shapes = [images, filter, [2, dims[1], dims[2], dims[3]]];
        let data = shapes.map(|shape| integers(random, shape));
        let values = data.each_ref().map(Tensor::values);
        let mut passes = values.each_ref().map(|it| vec![0.0; it.len()]);
        for at in products(shapes, &window) {
            for (to, a, b) in [(0, 1, 2), (1, 0, 2), (2, 0, 1)] {
                passes[to][at[to]] += values[a][at[a]] * values[b][at[b]];
            }
        }
        let found = run(&program, &data)?;
        for (index, pass) in [2, 0, 0, 1, 2, 0, 1, 2, 0, 1, 2].into_iter().enumerate() {
            assert!(
                found[index].values() == passes[pass],
                "output {index} of {shapes:?} {window:?}"
            );
        }

        let data = shapes.map(|shape| noise(random, &shape));
        let whole = run(&program, &data)?;
        for (simd, budget) in Simd::available().zip([0, 5_000, 700, usize::MAX].into_iter().cycle())
        {
            let found = run_with(&program, &data, budget, |frame| frame.simd = simd)?;
            assert!(found == whole, "{simd:?} {shapes:?} {window:?}");
        }
    }
    Ok(())
}

#[test]
fn padding_never_wins_a_max_pool() -> Result<()> {
    let (g, mut window) = (&mut builder(), Window::default());
    (window.strides, window.padding) = ([1, 2], [[0, 0], [1, 2]]);
    let [x] = inputs(g, [&[ANY, 1, 4, 1]]);
    let y = g.max_pool_within(x, [1, 3], &window)?;
    assert_eq!(g.ty(y)?.shape, Shape::new([ANY, 1, 3, 1]));
    let data = [Tensor::f32([1, 1, 4, 1], &[-4.0, -3.0, -1.0, -2.0])];
    assert_eq!(run(&g.compile(&[x], &[y])?, &data)?[0].values(), [-3.0, -1.0, -2.0]);
    Ok(())
}
