//! Cuts a model's graph where its frozen first layers end.

use alloc::{vec, vec::Vec};

use super::{
    Builder, ModelGraph, Value,
    builder::Role,
    graph::{Graph, Kind},
};
use crate::{
    error::Result,
    ops::Op,
    program::Program,
    shape::Shape,
    tensor::{DType, TensorType},
};

impl ModelGraph {
    /// The program that gives all that training needs of the frozen layers, as one flat row, and the
    /// training program that takes that row as its features. It is `None` if those layers have no
    /// product or convolution to save.
    pub(crate) fn cut_trunk(&self) -> Result<Option<[Program<'static>; 2]>> {
        let Some(cut) = self.cut().filter(|cut| !cut.is_empty()) else { return Ok(None) };
        let lens = Vec::from_iter(cut.iter().map(|&it| self.builder.graph[it].ty.shape.per_row()));

        let mut trunk = self.builder.clone();
        let flat = cut.iter().zip(&lens).map(|(&it, &len)| trunk.reshape(it, [Shape::ANY, len]));
        let flat = flat.collect::<Result<Vec<_>>>()?;
        let row = trunk.concat(&flat, 1)?;
        let row_type = trunk.ty(row)?;
        let trunk = trunk.compile(&self.features, &[row])?;
        let is_costly =
            |op| matches!(op, Op::MatMul(_) | Op::BatchMatMul(_) | Op::Conv(_) | Op::Grouped(_));
        if !(trunk.keeps_rows_apart()
            && trunk.instructions().filter_map(|it| trunk.op(&it)).any(is_costly))
        {
            return Ok(None);
        }
        Ok(Some([trunk, self.reading(&cut, &lens, row_type)?.compile_training()?]))
    }

    /// The values that the rest of training reads, of those that a row's features alone decide.
    fn cut(&self) -> Option<Vec<Value>> {
        let Builder { graph, tensors, .. } = &self.builder;
        let mut is_settled = vec![false; graph.nodes.len()];
        let frozen = tensors.iter().filter(|it| it.role == Role::Frozen).map(|it| &it.value);
        frozen.chain(&self.features).for_each(|value| is_settled[value.0] = true);
        for value in graph.values().filter(|&it| !matches!(graph[it].kind, Kind::Input)) {
            let varies = |op| matches!(op, Op::DropoutMask(_) | Op::Rows(_) | Op::Outfeed(_));
            is_settled[value.0] = graph.reads(value).all(|read| is_settled[read.0])
                && !graph[value].pieces().any(|(piece, _)| varies(piece.op));
        }

        let (mut is_needed, mut cut) = (vec![false; graph.nodes.len()], Vec::new());
        let states = tensors
            .iter()
            .filter_map(|it| if let Role::State(next) = it.role { next } else { None });
        states.chain([self.loss]).for_each(|value| is_needed[value.0] = true);
        for value in graph.values().rev() {
            let (node, ty) = (&graph[value], graph[value].ty);
            let has_flat_rows =
                ty.dtype == DType::F32 && ty.shape.rank() > 0 && !Shape::is_fixed(ty.shape.at(0));
            if !(is_needed[value.0] || node.has_effect()) {
                continue;
            } else if is_settled[value.0] && has_flat_rows && graph.results(value).count() == 1 {
                cut.push(value);
            } else if self.features.contains(&value) {
                return None;
            } else {
                graph.reads(value).for_each(|read| is_needed[read.0] = true);
            }
        }
        graph.branches.0.is_empty().then_some(cut)
    }

    /// This graph, with the `cut` values taken from one input.
    fn reading(&self, cut: &[Value], lens: &[usize], row: TensorType) -> Result<Self> {
        // A node must follow those that it reads, so the new ones go first.
        let mut front = Builder::new(self.builder.optionals());
        let input = front.input(row)?;
        let parts = front.split(input, 1, lens)?;
        let (mut graph, mut builder) = (front.graph, self.builder.clone());
        let moved = {
            let by = graph.nodes.len();
            move |value: Value| Value(value.0 + by)
        };
        for mut node in builder.graph.nodes.drain(..) {
            node.operands.iter_mut().for_each(|operand| *operand = moved(*operand));
            graph.nodes.push(node);
        }
        cut.iter().zip(parts).for_each(|(&value, part)| graph[moved(value)].alias(part));
        for tensor in &mut builder.tensors {
            tensor.value = moved(tensor.value);
            if let Role::State(Some(next)) = &mut tensor.role {
                *next = moved(*next);
            }
        }
        builder.graph = Graph { nodes: graph.nodes, ..builder.graph };
        let targets = self.targets.iter().copied().map(moved).collect();
        let (prediction, loss) = (moved(self.prediction), moved(self.loss));
        Ok(Self { builder, features: vec![input], targets, prediction, loss })
    }
}
