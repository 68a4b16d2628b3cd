//! The ONNX nodes for each operation. Its attributes are the words that a program's file has.

use tallygrad_core::{DType, Result, Shape, TensorType, program::lifted::Step};

use super::{
    Writer,
    draft::{Layout, element, is_rows},
};
use crate::{Element, message::invalid, proto::Attribute};

/// The operations on each element, or on each pair or triple, that ONNX has too.
const ELEMENTWISE: &[(&str, usize, &str)] = &[
    ("neg", 1, "Neg"),
    ("exp", 1, "Exp"),
    ("log", 1, "Log"),
    ("sqrt", 1, "Sqrt"),
    ("tanh", 1, "Tanh"),
    ("sigmoid", 1, "Sigmoid"),
    ("relu", 1, "Relu"),
    ("erf", 1, "Erf"),
    ("floor", 1, "Floor"),
    ("round", 1, "Round"),
    ("sin", 1, "Sin"),
    ("cos", 1, "Cos"),
    ("atan", 1, "Atan"),
    ("softplus", 1, "Softplus"),
    ("add", 2, "Add"),
    ("sub", 2, "Sub"),
    ("mul", 2, "Mul"),
    ("div", 2, "Div"),
    ("pow", 2, "Pow"),
    ("maximum", 2, "Max"),
    ("greater", 2, "Greater"),
    ("equal", 2, "Equal"),
    ("select", 3, "Where"),
];

impl Writer<'_> {
    /// A node whose `steps` all run.
    pub(super) fn steps(&mut self, node: usize, steps: &[&Step]) -> Result<(Layout, String)> {
        let ty = self.lifted.nodes[node].ty;
        // Any other step writes the whole tensor, and so undoes those before it.
        let (whole, pastes) =
            steps.split_at(steps.iter().rposition(|it| it.name != "paste").map_or(0, |at| at + 1));
        match (whole.last(), pastes) {
            (None, []) => Ok((Layout::Plain, self.filled(ty, 0)?)),
            (Some(step), []) => self.step(step, ty),
            (base, _) => Ok((Layout::Plain, self.pasted(base.copied(), pastes, ty.shape)?)),
        }
    }

    fn step(&mut self, step: &Step, ty: TensorType) -> Result<(Layout, String)> {
        if let Some(images) = self.window(step, ty.shape)? {
            return Ok(images);
        }
        let is = |&&(name, count, _): &&_| (name, count) == (step.name, step.operands.len());
        let Some(&(_, _, op)) = ELEMENTWISE.iter().find(is) else {
            return Ok((Layout::Plain, self.operation(step, ty)?));
        };
        // Images stay as they are from one convolution to the next.
        let is_images = |&node: &usize| {
            self.shape(node).rank() == 4 && self.draft.known(node, Layout::ChannelsFirst).is_some()
        };
        let (layout, read): (_, fn(&mut Self, usize) -> String) =
            match ty.shape.rank() == 4 && step.operands.iter().any(is_images) {
                true => (Layout::ChannelsFirst, Self::channels_first),
                false => (Layout::Plain, Self::plain),
            };
        let operands = Vec::from_iter(step.operands.iter().map(|&node| read(self, node)));
        Ok((layout, self.draft.add(op, &operands)))
    }

    fn operation(&mut self, step: &Step, ty: TensorType) -> Result<String> {
        let names = Vec::from_iter(step.operands.iter().map(|&node| self.plain(node)));
        let types = Vec::from_iter(step.operands.iter().map(|&node| self.lifted.nodes[node].ty));
        let (draft, shape) = (&mut self.draft, ty.shape);
        Ok(match (step.name, &step.words[..], &names[..]) {
            ("fill", &[word], []) => self.filled(ty, word)?,
            ("constant", words, []) => draft.constant(ty, words),
            ("rows", &[factor], []) => {
                let rows = self.rows(factor as usize)?;
                let rows = self.draft.cast(&rows, Element::F32);
                let rows = self.draft.reshape(&rows, Shape::new([1]), Shape::SCALAR);
                self.expand(&rows, shape)?
            }
            ("iota", [], []) => {
                let each = shape.with_rows(1).elements().unwrap_or(0);
                let count =
                    if shape.is_known() { draft.integers([each as i64]) } else { self.rows(each)? };
                let count = self.draft.reshape(&count, Shape::new([1]), Shape::SCALAR);
                let count = self.draft.cast(&count, Element::F32);
                let [zero, one] =
                    [0.0, 1.0].map(|it| self.draft.scalar(DType::F32, f32::to_bits(it)));
                let all = self.draft.add("Range", &[zero, count, one]);
                self.draft.reshape(
                    &all,
                    Shape::new([shape.elements().unwrap_or(Shape::rows(each))]),
                    shape,
                )
            }
            ("copy", [], [x]) => x.clone(),
            ("to_i32" | "to_f32" | "cast", [], [x]) => draft.cast(x, element(ty.dtype)),
            ("not", [], [x]) => {
                let is_zero = match types[0].dtype {
                    DType::Bool => draft.add("Not", &[x]),
                    dtype => {
                        let zero = draft.scalar(dtype, 0);
                        draft.add("Equal", &[x, &zero])
                    }
                };
                if ty.dtype == DType::Bool {
                    is_zero
                } else {
                    draft.cast(&is_zero, element(ty.dtype))
                }
            }
            ("relu" | "div_unless_zero" | "when" | "unless", [], [a, b]) => {
                let zero = draft.scalar(DType::F32, 0);
                let operands = match step.name {
                    "relu" => [draft.add("LessOrEqual", &[a, &zero]), zero, b.clone()],
                    "when" => [a.clone(), b.clone(), zero],
                    "unless" => [a.clone(), zero, b.clone()],
                    _ => [draft.add("Equal", &[a, &zero]), zero, draft.add("Div", &[a, b])],
                };
                draft.add("Where", &operands)
            }
            // The halves of a selection, of which one is zero.
            ("either", [], [a, b]) if ty.dtype == DType::F32 => draft.add("Add", &[a, b]),
            ("broadcast", [], [x]) => self.expand(x, shape)?,
            ("reduce_sum" | "reduce_max", [], [x]) => {
                self.reduce(step.name, x, types[0].shape, shape)
            }
            ("matmul", [0, 0], [a, b]) => draft.add("MatMul", &[a, b]),
            ("matmul", &[i, j], [a, b]) => {
                let flags = [("transA", i), ("transB", j)];
                draft.add_with(
                    "Gemm",
                    &[a, b],
                    flags.map(|(name, it)| Attribute::int(name, (it != 0).into())),
                )
            }
            ("batch_matmul", &[i, j], [a, b]) => {
                let last = shape.rank() as i64 - 1;
                let operands = [(a, i), (b, j)].map(|(name, is_transposed)| match is_transposed {
                    0 => name.clone(),
                    _ => draft.transpose(name, (0..last - 1).chain([last, last - 1])),
                });
                draft.add("MatMul", &operands)
            }
            ("softmax", [], [x]) if shape.rank() > 0 => draft.add("Softmax", &[x]),
            ("softmax", [], [x]) => {
                let x = draft.reshape(x, shape, Shape::new([1]));
                let y = draft.add("Softmax", &[x]);
                draft.reshape(&y, Shape::new([1]), shape)
            }
            ("softmax_cross_entropy", [], [logits, labels]) => {
                let (logs, zero) =
                    (draft.add("LogSoftmax", &[logits]), draft.scalar(DType::F32, 0));
                let is_label = self.is_label(labels, types[0].shape)?;
                let chosen = self.draft.add("Where", &[is_label, logs, zero]);
                let (last, drop) = (self.draft.integers([-1]), Attribute::int("keepdims", 0));
                let log = self.draft.add_with("ReduceSum", &[chosen, last], [drop]);
                self.draft.add("Neg", &[log])
            }
            ("one_hot", [], [labels]) => {
                let is_label = self.is_label(labels, shape)?;
                self.draft.cast(&is_label, Element::F32)
            }
            ("transpose", _, [x]) if shape.rank() == 0 => x.clone(),
            ("transpose", axes, [x]) => {
                draft.transpose(x, axes[..shape.rank()].iter().map(|&axis| axis.into()))
            }
            ("slice", begin, [x]) => {
                let axes = shape.dims().zip(types[0].shape.dims()).zip(begin).enumerate();
                let ranges = axes.filter(|(_, ((part, whole), _))| part != whole);
                let ranges =
                    ranges.map(|(axis, ((len, _), &at))| (axis, at as usize..at as usize + len));
                draft.slice(x, &Vec::from_iter(ranges))
            }
            ("gather", [], [table, indices]) => draft.add("Gather", &[table, indices]),
            ("scatter", [], [rows, indices]) => {
                let (indices, last) = (draft.cast(indices, Element::I64), draft.integers([-1]));
                let indices = draft.add("Unsqueeze", &[indices, last]);
                let zeros = self.filled(ty, 0)?;
                self.draft.add_with("ScatterND", &[&zeros, &indices, rows], [adding()])
            }
            (name, ..) => {
                return Err(invalid(format!("the operation {name} cannot be written as ONNX")));
            }
        })
    }

    /// A tensor whose every element is this word.
    pub(super) fn filled(&mut self, ty: TensorType, word: u32) -> Result<String> {
        if ty.shape.elements() == Some(1) {
            return Ok(self.draft.constant(ty, &[word]));
        }
        let element = self.draft.scalar(ty.dtype, word);
        self.expand(&element, ty.shape)
    }

    /// Folds the axes along which `to` would be broadcast.
    fn reduce(&mut self, name: &str, x: &str, from: Shape, to: Shape) -> String {
        let mut kept = vec![1; from.rank() - to.rank()];
        kept.extend(to.dims());
        let axes = (0..).zip(from.dims().zip(&kept)).filter(|(_, (from, to))| from != *to);
        let axes = Vec::from_iter(axes.map(|(axis, _)| axis));
        let folded = if axes.is_empty() {
            x.to_owned()
        } else if name == "reduce_sum" {
            let axes = self.draft.integers(axes);
            self.draft.add("ReduceSum", &[x, &axes])
        } else {
            self.draft.add_with("ReduceMax", &[x], [Attribute::ints("axes", axes)])
        };
        self.draft.reshape(&folded, Shape::from_slice(&kept).unwrap_or(to), to)
    }

    /// Booleans in the shape of some `scores`, which are true at each row's label.
    fn is_label(&mut self, labels: &str, scores: Shape) -> Result<String> {
        let classes = scores.dims().next_back().filter(|&dim| !is_rows(dim));
        let classes = classes.ok_or_else(|| invalid("the number of classes is the row count"))?;
        let all =
            self.draft.constant(TensorType::i32([classes]), &Vec::from_iter(0..classes as u32));
        let last = self.draft.integers([-1]);
        let column = self.draft.add("Unsqueeze", &[labels, &last]);
        Ok(self.draft.add("Equal", &[column, all]))
    }

    /// Parts that fill a tensor along one axis, or one part in a `base` of zeros.
    fn pasted(&mut self, base: Option<&Step>, pastes: &[&Step], whole: Shape) -> Result<String> {
        let names = Vec::from_iter(pastes.iter().map(|step| self.plain(step.operands[0])));
        // What is before a part along each axis, and what is after it.
        let margins = |step: &Step| {
            let axes = whole.dims().zip(&step.words).enumerate();
            Vec::from_iter(axes.map(|(axis, (len, &before))| {
                let part = self.shape(step.operands[0]).dim(axis).unwrap_or(len);
                [before as usize, len - part - before as usize]
            }))
        };
        let margins = Vec::from_iter(pastes.iter().map(|step| margins(step)));
        let is_along = |&(axis, len): &(usize, usize)| {
            let end = margins.iter().try_fold(0, |end, part| {
                let is_whole = (0..part.len()).all(|it| it == axis || part[it] == [0, 0]);
                (is_whole && part[axis][0] == end).then(|| len - part[axis][1])
            });
            end == Some(len)
        };
        let is_zeros = base.is_some_and(|it| it.name == "fill" && it.words == [0]);
        match (whole.dims().enumerate().find(is_along), &margins[..]) {
            (_, [part]) if part.iter().all(|it| *it == [0, 0]) => Ok(names[0].clone()),
            (Some((axis, _)), _) => {
                Ok(self.draft.add_with("Concat", &names, [Attribute::int("axis", axis as i64)]))
            }
            (None, [part]) if is_zeros => {
                let pads = (0..2).flat_map(|side| part.iter().map(move |it| it[side] as i64));
                let pads = self.draft.integers(pads);
                Ok(self.draft.add("Pad", &[&names[0], &pads]))
            }
            _ => Err(invalid(
                "the operation paste cannot be written as ONNX, unless it joins or pads",
            )),
        }
    }
}

/// The attribute that makes a scatter add up what goes to one place.
pub(super) fn adding() -> Attribute {
    let (name, s, kind) = ("reduction".into(), Some("add".into()), Attribute::STRING);
    Attribute { name, s, kind, ..Default::default() }
}
