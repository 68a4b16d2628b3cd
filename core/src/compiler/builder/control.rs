//! Building conditionals.

use alloc::vec::Vec;

use super::{Builder, Kind, Parameters, Scope, Tensor, Value};
use crate::{
    compiler::branches::Branch, error::Result, ops::ensure, program::Program, tensor::DType,
};

/// A conditional whose branches are being built, one after another.
#[derive(Debug)]
pub struct Conditional {
    name: &'static str,
    first: Scope,
    /// What each branch that has ended returned.
    results: Vec<Vec<Value>>,
    /// The builder as it was before.
    parameters: Parameters,
    tensors: Vec<Tensor>,
    nodes: usize,
}

/// So that a branch can return one value as well as an array or a `Vec` of them.
impl AsMut<[Value]> for Value {
    fn as_mut(&mut self) -> &mut [Value] {
        core::slice::from_mut(self)
    }
}

impl Builder {
    /// Runs `then` if the scalar `predicate` is not zero, and `otherwise` if it is. The rest is as
    /// for [`Builder::case`].
    ///
    /// Only the chosen branch runs, forwards and backwards:
    ///
    /// ```
    /// use tallygrad_core::{Shape, TensorType, View, ViewMut};
    /// use tallygrad_core::{launch::{Executable, Frame}, program::{Builder, Interpreter, Optionals}};
    ///
    /// let mut graph = Builder::new(Optionals::On);
    /// let x = graph.input(TensorType::f32(Shape::SCALAR))?;
    /// let zero = graph.fill(Shape::SCALAR, 0.0)?;
    /// let positive = graph.greater(x, zero)?;
    /// let y = graph.cond(positive, |graph| graph.sqrt(x), |graph| graph.mul(x, x))?;
    /// let slope = graph.gradients(y, &[x])?[0].expect("y depends on x");
    /// let program = graph.compile(&[x], &[slope.value])?;
    ///
    /// let (mut out, mut arena) = ([0.0], vec![0.0; program.arena_len(0)?]);
    /// let (arguments, outputs) = (&[View::f32([], &[-4.0])?], &mut [ViewMut::f32([], &mut out)?]);
    /// Interpreter::new(program).run(&mut Frame::new(arguments, outputs, &mut arena))?;
    /// assert_eq!(out, [-8.0]);
    /// # Ok::<(), tallygrad_core::Error>(())
    /// ```
    pub fn cond<R: AsMut<[Value]>>(
        &mut self,
        predicate: Value,
        mut then: impl FnMut(&mut Self) -> Result<R>,
        mut otherwise: impl FnMut(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let conditional = self.begin_cond(predicate)?;
        self.branches(
            conditional,
            |graph, index| if index == 0 { then(graph) } else { otherwise(graph) },
        )
    }

    /// Runs only the one of `count` branches that the scalar `i32` `index` names, or the last if it
    /// names none. `branch` is called once to build each.
    ///
    /// A branch can use any value from around it. It returns a value, or an array or `Vec` of them,
    /// and all branches must agree in their types. No other value of a branch can be used outside it.
    ///
    /// `cargo run -p tallygrad --example multitask` trains one trunk with a head for each task.
    pub fn case<R: AsMut<[Value]>>(
        &mut self,
        index: Value,
        count: usize,
        branch: impl FnMut(&mut Self, usize) -> Result<R>,
    ) -> Result<R> {
        let conditional = self.begin_case(index, count)?;
        self.branches(conditional, branch)
    }

    fn branches<R: AsMut<[Value]>>(
        &mut self,
        mut conditional: Conditional,
        mut branch: impl FnMut(&mut Self, usize) -> Result<R>,
    ) -> Result<R> {
        let mut build = || loop {
            let mut result = branch(self, conditional.results.len())?;
            if self.end_branch(&mut conditional, result.as_mut())? {
                return Ok(result);
            }
        };
        build().inspect_err(|_| self.abandon(&mut conditional))
    }

    /// Starts the first branch of a [`Builder::cond`].
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn begin_cond(&mut self, predicate: Value) -> Result<Conditional> {
        let ty = self.ty(predicate)?;
        ensure!(ty.shape.rank() == 0, "cond: the predicate must be a scalar, not {ty}");
        let selector = self.is_zero(predicate)?;
        self.begin("cond", selector, 2)
    }

    /// Starts the first branch of a [`Builder::case`].
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn begin_case(&mut self, index: Value, count: usize) -> Result<Conditional> {
        let ty = self.ty(index)?;
        let is_index = ty.dtype == DType::I32 && ty.shape.rank() == 0;
        ensure!(is_index, "case: the index must be a scalar i32, not {ty}");
        self.begin("case", index, count)
    }

    fn begin(&mut self, name: &'static str, selector: Value, count: usize) -> Result<Conditional> {
        let (graph, most, deepest) = (&mut self.graph, Branch::MAX_COUNT, Program::MAX_DEPTH);
        let fits =
            (1..=most).contains(&count) && graph.branches.around(graph.scope).count() < deepest;
        ensure!(fits, "{name}: there must be 1 to {most} branches, at most {deepest} deep");
        graph.scope = graph.branches.add(graph.scope, selector, count);
        Ok(Conditional {
            name,
            first: graph.scope,
            results: Vec::new(),
            parameters: self.parameters.clone(),
            tensors: self.tensors.clone(),
            nodes: graph.nodes.len(),
        })
    }

    /// Ends a branch that returns `values`, and starts the next. After the last it says so, and puts
    /// the conditional's results in their place. If it fails, the conditional must be abandoned.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn end_branch(
        &mut self,
        conditional: &mut Conditional,
        values: &mut [Value],
    ) -> Result<bool> {
        let (Conditional { name, first, results, .. }, graph) = (conditional, &mut self.graph);
        let found = values.iter().map(|&value| graph.visible(value)).collect::<Result<Vec<_>>>()?;
        results.push(values.into());
        let (expected, last) =
            (Vec::from_iter(results[0].iter().map(|&it| graph[it].ty)), results.len() - 1);
        ensure!(
            found == expected,
            "{name}: branch 0 returns {expected:?}, but branch {last} returns {found:?}"
        );
        let (Branch { parent, count, .. }, scope) =
            (graph.branches[*first], |at| Scope(first.0 + at));
        if results.len() < count {
            graph.scope = scope(results.len());
            return Ok(false);
        }
        graph.scope = parent;
        for (position, value) in values.iter_mut().enumerate() {
            let returned = (0..count).map(|branch| (scope(branch), results[branch][position]));
            *value = graph.merge(&Vec::from_iter(returned));
        }
        Ok(true)
    }

    /// A refused conditional leaves no parameter behind, so that it can be tried again.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn abandon(&mut self, conditional: &mut Conditional) {
        core::mem::swap(&mut self.parameters, &mut conditional.parameters);
        core::mem::swap(&mut self.tensors, &mut conditional.tensors);
        // Its nodes keep their numbers, so that a value which escaped is refused and not confused.
        for node in &mut self.graph.nodes[conditional.nodes..] {
            (node.kind, node.scope) = (Kind::Input, conditional.first);
            node.operands.clear();
        }
        self.graph.scope = self.graph.branches[conditional.first].parent;
    }
}
