//! A compiled program, and one run of it.

use alloc::vec::Vec;

use js_sys::{Array, Uint8Array};
use tallygrad_core::{
    View,
    launch::{Executable, Frame},
    outfeed::{Sent, Sink},
    program::{self, Interpreter},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::Result,
    js::{Elements, Record, array, zeros},
    tensor::{JsTensor, JsType, Tensor},
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = "export type Items = [consumer: number, array: Tensor][];";

/// What a run sends to its outfeed. A program has no loops, so its length bounds their number.
#[derive(Default)]
pub struct Items(pub Array);

impl Sink for Items {
    fn send(&mut self, consumer: u32, arrays: &[View<'_>]) -> tallygrad_core::Result<Sent> {
        self.0.push(&Array::of2(&consumer.into(), &JsTensor::new(arrays[0])));
        Ok(Sent::Queued)
    }
}

#[wasm_bindgen]
pub struct Program(pub(crate) program::Program<'static>);

#[wasm_bindgen]
impl Program {
    #[wasm_bindgen(constructor)]
    pub fn load(bytes: &Elements) -> Result<Self> {
        Ok(Self(program::Program::load(bytes.copy::<u8>()?)?))
    }

    #[wasm_bindgen(unchecked_return_type = "Uint8Array<ArrayBuffer>")]
    pub fn bytes(&self) -> Uint8Array {
        self.0.as_bytes().into()
    }

    #[wasm_bindgen(unchecked_return_type = "CheckedType[]")]
    pub fn argument_types(&self) -> Array {
        array(self.0.arguments().map(JsType::new))
    }

    #[wasm_bindgen(unchecked_return_type = "CheckedType[]")]
    pub fn output_types(&self) -> Array {
        array(self.0.outputs().map(JsType::new))
    }

    #[wasm_bindgen(unchecked_return_type = "[consumer: number, CheckedType][]")]
    pub fn consumers(&self) -> Array {
        let interpreter = Interpreter::new(self.0.clone());
        let consumers = (0..).map_while(|index| interpreter.consumer(index));
        array(consumers.map(|(id, ty)| Array::of2(&id.into(), &JsType::new(ty))))
    }

    pub fn arena_len(&self, rows: usize) -> Result<usize> {
        Ok(self.0.arena_len(rows)?)
    }

    #[wasm_bindgen(unchecked_return_type = "{ outputs: Tensor[]; items: Items }")]
    pub fn run(&self, args: Vec<JsTensor>, seed: u64) -> Result<Record> {
        let args = Tensor::copies_of(&args)?;
        let args = Tensor::views(&args)?;
        let rows = self.0.rows(&args)?;
        let mut outputs = Tensor::blanks(self.0.outputs(), rows)?;
        let mut views = Tensor::views_mut(&mut outputs)?;
        let mut arena = zeros(self.0.arena_len(rows)?)?;
        let mut items = Items::default();
        let mut frame = Frame::new(&args, &mut views, &mut arena);
        frame.context.seed = seed;
        frame.outfeed = Some(&mut items);
        Interpreter::new(self.0.clone()).run(&mut frame)?;
        Ok(Record::new().with("outputs", Tensor::all_to_js(&outputs)?).with("items", items.0))
    }
}
