//! A compiled program, and one run of it.

use alloc::vec::Vec;

use tallygrad_core::{
    Shape, View,
    launch::{Executable, Frame},
    outfeed::{Sent, Sink},
    program::{self, Interpreter},
};
use wasm_bindgen::prelude::*;

use crate::{
    failure::Result,
    host::{self, tuple},
    tensor::{Tensor, copy_in, tensors, type_to_js, view_to_js, views, zeros},
};

#[wasm_bindgen]
pub struct Program(#[wasm_bindgen(skip)] pub program::Program<'static>);

impl From<program::Program<'static>> for Program {
    fn from(program: program::Program<'static>) -> Self {
        Self(program)
    }
}

/// Collects a run's items in an array, as `[consumer, array]`. A program has no loops, so their
/// number is bounded by its length.
pub struct Items(pub JsValue);

impl Sink for Items {
    fn send(&mut self, consumer: u32, arrays: &[View<'_>]) -> tallygrad_core::Result<Sent> {
        host::push(&self.0, tuple![f64::from(consumer), view_to_js(&arrays[0])]);
        Ok(Sent::Queued)
    }
}

#[wasm_bindgen]
impl Program {
    #[wasm_bindgen(constructor)]
    pub fn load(bytes: &JsValue, len: usize) -> Result<Self> {
        Ok(Self(program::Program::load(copy_in::<u8>(bytes, len)?)?))
    }

    pub fn bytes(&self) -> JsValue {
        host::copy(self.0.as_bytes())
    }

    /// `[argument types, output types, [consumer, type][]]`.
    pub fn signature(&self) -> JsValue {
        let interpreter = Interpreter::new(self.0.clone());
        let consumers = (0..).map_while(|index| interpreter.consumer(index));
        tuple![
            host::array(&mut self.0.arguments().map(type_to_js)),
            host::array(&mut self.0.outputs().map(type_to_js)),
            host::array(&mut consumers.map(|(id, ty)| tuple![f64::from(id), type_to_js(ty)]))
        ]
    }

    pub fn arena_len(&self, rows: usize) -> Result<usize> {
        Ok(self.0.arena_len(rows)?)
    }

    /// `[outputs, items]`.
    pub fn run(&self, ty: &[usize], arrays: Vec<JsValue>, seed: u64) -> Result<JsValue> {
        run(&self.0, &tensors(ty, &arrays)?, seed)
    }
}

fn run(program: &program::Program<'static>, inputs: &[Tensor], seed: u64) -> Result<JsValue> {
    let rows = program.arguments().zip(inputs).find_map(|(ty, input)| {
        input.ty.shape.dim(ty.shape.dims().position(|dim| dim == Shape::ANY)?)
    });
    let (rows, mut outputs, mut writes) = (rows.unwrap_or(0), Vec::new(), Vec::new());
    for ty in program.outputs() {
        outputs.push(Tensor::zeros(ty.with_rows(rows))?);
    }
    for output in &mut outputs {
        writes.push(output.view_mut()?);
    }
    let (arguments, mut arena) = (views(inputs)?, zeros(program.arena_len(rows)?)?);
    let mut items = Items(host::list());
    let mut frame = Frame::new(&arguments, &mut writes, &mut arena);
    frame.context.seed = seed;
    frame.outfeed = Some(&mut items);
    Interpreter::new(program.clone()).run(&mut frame)?;
    Ok(tuple![host::array(&mut views(&outputs)?.iter().map(view_to_js)), items.0])
}
