//! Convolutions and pools, which ONNX has with the channels first.

use tallygrad_core::{Result, Shape, TensorType, program::lifted::Step};

use super::{Writer, draft::Layout, operations::adding};
use crate::{
    Element,
    message::invalid,
    proto::{Attribute, Tensor},
};

/// How a window moves. Each pair is down, and then across.
#[derive(Clone, Copy)]
struct Sliding {
    window: [i64; 2],
    strides: [i64; 2],
    dilations: [i64; 2],
    /// How far it overhangs at the start.
    overhang: [i64; 2],
    groups: i64,
}

/// The lengths of two neighbouring axes.
fn pair(shape: Shape, first: usize) -> [i64; 2] {
    [first, first + 1].map(|axis| shape.dim(axis).unwrap_or(1) as i64)
}

impl Sliding {
    fn read(words: &[u32], window: [i64; 2]) -> Self {
        let pair = |at: usize| [words[at].into(), words[at + 1].into()];
        Self { window, strides: pair(0), overhang: pair(2), dilations: [1, 1], groups: 1 }
    }

    /// That of a convolution of `images` by a `filter` of this height, width and number of inputs.
    fn of_filter(words: &[u32], images: Shape, filter: [i64; 3]) -> Self {
        let [height, width, inputs] = filter;
        let dilations =
            if let &[_, _, _, _, down, across] = words { [down, across] } else { [1, 1] };
        let groups = pair(images, 2)[1] / inputs;
        Self { dilations: dilations.map(i64::from), groups, ..Self::read(words, [height, width]) }
    }

    fn of_pool(words: &[u32], [input, places]: [[i64; 2]; 2]) -> Result<Self> {
        let pool = Self::read(words, [words[4].into(), words[5].into()]);
        let excess = pool.excess(input, places);
        if (0..2).any(|axis| pool.overhang[axis].max(excess[axis]) >= pool.window[axis]) {
            return Err(invalid("ONNX has no max_pool with a window that is all padding"));
        }
        Ok(pool)
    }

    /// How far past the end of an `input` the last of so many `places` reaches, if it is positive.
    fn excess(&self, input: [i64; 2], places: [i64; 2]) -> [i64; 2] {
        [0, 1].map(|axis| {
            let span = (self.window[axis] - 1) * self.dilations[axis] + 1;
            (places[axis] - 1) * self.strides[axis] + span - self.overhang[axis] - input[axis]
        })
    }

    fn attributes(&self, excess: [i64; 2]) -> Vec<Attribute> {
        let pads = self.overhang.into_iter().chain(excess.map(|it| it.max(0)));
        let mut all = vec![
            Attribute::ints("kernel_shape", self.window),
            Attribute::ints("strides", self.strides),
            Attribute::ints("pads", pads),
        ];
        all.extend(
            (self.dilations != [1, 1]).then(|| Attribute::ints("dilations", self.dilations)),
        );
        all.extend((self.groups != 1).then(|| Attribute::int("group", self.groups)));
        all
    }
}

impl Writer<'_> {
    /// A step whose result has this `shape`, or `None` if it slides no window.
    pub(super) fn window(&mut self, step: &Step, shape: Shape) -> Result<Option<(Layout, String)>> {
        let words = &step.words[..];
        let lengths = |filter: Shape, inputs| [0, 1, inputs].map(|axis| pair(filter, axis)[0]);
        Ok(Some(match (step.name, &step.operands[..]) {
            ("conv2d" | "grouped_conv", &[images, filter]) => {
                let sliding =
                    Sliding::of_filter(words, self.shape(images), lengths(self.shape(filter), 2));
                let operands = [self.channels_first(images), self.filter(filter, [3, 2, 0, 1])];
                let sizes = [pair(self.shape(images), 1), pair(shape, 1)];
                (Layout::ChannelsFirst, self.slide("Conv", &operands, sliding, sizes))
            }
            (
                "conv_transposed" | "conv2d_image_gradient" | "grouped_conv_image_gradient",
                &[images, filter],
            ) => {
                // The first has its filter as HWIO, and the others as HWOI.
                let [inputs, outputs] =
                    if step.name == "conv_transposed" { [2, 3] } else { [3, 2] };
                let sliding = Sliding::of_filter(words, shape, lengths(self.shape(filter), inputs));
                let operands =
                    [self.channels_first(images), self.filter(filter, [outputs, inputs, 0, 1])];
                let sizes = [pair(shape, 1), pair(self.shape(images), 1)];
                (Layout::ChannelsFirst, self.spread(&operands, sliding, sizes))
            }
            ("conv2d_filter_gradient" | "grouped_conv_filter_gradient", &[images, gradient]) => {
                let sliding = Sliding::of_filter(words, self.shape(images), lengths(shape, 2));
                (Layout::Plain, self.filter_gradient(images, gradient, sliding))
            }
            ("max_pool", &[images]) => {
                let sizes = [pair(self.shape(images), 1), pair(shape, 1)];
                let operands = [self.channels_first(images)];
                (
                    Layout::ChannelsFirst,
                    self.slide("MaxPool", &operands, Sliding::of_pool(words, sizes)?, sizes),
                )
            }
            ("max_pool_gradient", &[images, gradient]) => {
                (Layout::ChannelsFirst, self.unpool(images, gradient, words)?)
            }
            _ => return Ok(None),
        }))
    }

    /// A filter with its axes in this order. A parameter that is read nowhere else is stored so.
    fn filter(&mut self, node: usize, axes: [usize; 4]) -> String {
        let (shape, place) = (self.shape(node), self.place(node));
        let steps = self.lifted.nodes.iter().flat_map(|node| &node.steps);
        let reads = steps.flat_map(|step| &step.operands).chain(&self.lifted.outputs);
        let is_flat =
            |read| matches!(self.place(read), Some([0, _])) && self.parameter(read).is_none();
        let is_only =
            reads.filter(|&&read| self.place(read) == place || is_flat(read)).count() == 1;
        let Some(parameter) = self.parameter(node).filter(|_| is_only) else {
            let name = self.plain(node);
            return self.draft.transpose(&name, axes.map(|axis| axis as i64));
        };
        let old = Vec::from_iter(shape.dims());
        let (dims, strides) = (
            axes.map(|axis| old[axis]),
            axes.map(|axis| old[axis + 1..].iter().product::<usize>()),
        );
        let weights = &self.file.weights[parameter.range.clone()];
        let values = (0..weights.len()).map(|mut rest| {
            let mut at = 0;
            for (dim, stride) in dims.into_iter().zip(strides).rev() {
                (at, rest) = (at + rest % dim * stride, rest / dim);
            }
            weights[at]
        });
        self.stored.insert(
            &parameter.name,
            Tensor::new(&parameter.name, Element::F32, &dims, &Vec::from_iter(values)),
        );
        parameter.name.clone()
    }

    /// An operation that puts its window at so many `places` of an `input`.
    fn slide(
        &mut self,
        op: &str,
        operands: &[String],
        sliding: Sliding,
        [input, places]: [[i64; 2]; 2],
    ) -> String {
        let excess = sliding.excess(input, places);
        let result = self.draft.add_with(op, operands, sliding.attributes(excess));
        // ONNX goes on for as long as the window fits.
        let longer = (0..2).filter(|&axis| -excess[axis] >= sliding.strides[axis]);
        let ranges = longer.map(|axis| (2 + axis, 0..places[axis] as usize));
        self.draft.slice(&result, &Vec::from_iter(ranges))
    }

    /// A transposed convolution, from so many `places` to an `output`.
    fn spread(
        &mut self,
        operands: &[String],
        sliding: Sliding,
        [output, places]: [[i64; 2]; 2],
    ) -> String {
        let excess = sliding.excess(output, places);
        // What no window reaches is zero. ONNX adds less than a stride of that itself.
        let missing = excess.map(|it| (-it).max(0));
        let added = [0, 1].map(|axis| missing[axis].min(sliding.strides[axis] - 1));
        let mut attributes = sliding.attributes(excess);
        attributes.extend((added != [0, 0]).then(|| Attribute::ints("output_padding", added)));
        let result = self.draft.add_with("ConvTranspose", operands, attributes);
        if added == missing {
            return result;
        }
        let [down, across] = [0, 1].map(|axis| missing[axis] - added[axis]);
        let pads = self.draft.integers([0, 0, 0, 0, 0, 0, down, across]);
        self.draft.add("Pad", &[result, pads])
    }

    /// A filter's gradient is a convolution too: its window is the `gradient`, and it sums over the rows.
    fn filter_gradient(&mut self, images: usize, gradient: usize, own: Sliding) -> String {
        let (window, shape) = (pair(self.shape(gradient), 1), self.shape(images));
        let sliding = Sliding { window, strides: own.dilations, dilations: own.strides, ..own };
        let ([height, width], groups) = (pair(shape, 1), own.groups);
        let inputs = pair(shape, 3)[0] / groups;
        let (images, gradient) = (self.plain(images), self.plain(gradient));
        let apart = self.draft.integers([-1, height, width, groups, inputs]);
        let images = self.draft.add("Reshape", &[images, apart]);
        let images = self.draft.transpose(&images, [4, 3, 0, 1, 2]);
        let joined = self.draft.integers([inputs, -1, height, width]);
        let operands = [
            self.draft.add("Reshape", &[images, joined]),
            self.draft.transpose(&gradient, [3, 0, 1, 2]),
        ];
        let filter = self.slide("Conv", &operands, sliding, [[height, width], own.window]);
        self.draft.transpose(&filter, [2, 3, 0, 1])
    }

    /// Adds each element of a pool's `gradient` at the place of its window's largest.
    fn unpool(&mut self, images: usize, gradient: usize, words: &[u32]) -> Result<String> {
        let shapes = [images, gradient].map(|node| self.shape(node));
        let [input, places] = shapes.map(|shape| pair(shape, 1));
        let sliding = Sliding::of_pool(words, [input, places])?;
        let attributes = sliding.attributes(sliding.excess(input, places));
        let [images, gradient] = [images, gradient].map(|node| self.channels_first(node));
        let places = self.draft.add_many("MaxPool", &[&images], attributes, 2).remove(1);
        let (zeros, all) = (self.filled(TensorType::f32(shapes[0]), 0)?, self.draft.integers([-1]));
        let flat = [zeros, places, gradient].map(|name| self.draft.add("Reshape", &[&name, &all]));
        let sums = self.draft.add_with("ScatterElements", &flat, [adding()]);
        let shape = self.draft.add("Shape", &[images]);
        Ok(self.draft.add("Reshape", &[sums, shape]))
    }
}
