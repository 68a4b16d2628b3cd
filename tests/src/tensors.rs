//! Owned tensors, and running a program on them.

use tallygrad::{
    DType, Result, Shape, TensorType, View, ViewMut,
    launch::{Executable, Frame, Status},
    program::{Interpreter, Program},
};

/// A tensor of any element type. Equal ones have equal bits.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its type.
    pub ty: TensorType,
    bits: Vec<i32>,
}

impl Tensor {
    /// A tensor of `ty` with these values.
    pub fn new(ty: TensorType, values: impl IntoIterator<Item = f32>) -> Self {
        let encode = |value: f32| {
            if ty.dtype == DType::F32 { value.to_bits().cast_signed() } else { value as i32 }
        };
        Self { ty, bits: values.into_iter().map(encode).collect() }
    }

    /// An `f32` tensor.
    pub fn f32(shape: impl Into<Shape>, values: &[f32]) -> Self {
        Self::new(TensorType::f32(shape), values.iter().copied())
    }

    /// Its values, whatever their type.
    pub fn values(&self) -> Vec<f32> {
        let decode = |&bits: &i32| {
            if self.ty.dtype == DType::F32 {
                f32::from_bits(bits.cast_unsigned())
            } else {
                bits as f32
            }
        };
        self.bits.iter().map(decode).collect()
    }

    /// Borrows it.
    pub fn view(&self) -> Result<View<'_>> {
        match self.ty.dtype {
            DType::F32 => View::f32(self.ty.shape, bytemuck::cast_slice(&self.bits)),
            DType::I32 => View::i32(self.ty.shape, &self.bits),
            _ => View::bool(self.ty.shape, &self.bits),
        }
    }

    /// Borrows it, to be written.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        match self.ty.dtype {
            DType::F32 => ViewMut::f32(self.ty.shape, bytemuck::cast_slice_mut(&mut self.bits)),
            DType::I32 => ViewMut::i32(self.ty.shape, &mut self.bits),
            _ => ViewMut::bool(self.ty.shape, &mut self.bits),
        }
    }
}

/// Runs a program at `budget`, in a dirty arena of exactly the stated size, after `prepare` has set
/// the frame's seed or SIMD level.
pub fn run_with(
    program: &Program<'_>,
    inputs: &[Tensor],
    budget: usize,
    prepare: impl FnOnce(&mut Frame<'_, '_>),
) -> Result<Vec<Tensor>> {
    let dims = program
        .arguments()
        .zip(inputs)
        .flat_map(|(ty, input)| Vec::from_iter(ty.shape.dims().zip(input.ty.shape.dims())));
    let rows = dims.filter(|&(dim, _)| dim == Shape::ANY).map(|(_, rows)| rows).next().unwrap_or(0);
    let dirty = |ty: TensorType| Tensor { ty, bits: vec![-1; ty.shape.elements().unwrap_or(0)] };
    let mut results = Vec::from_iter(program.outputs().map(|ty| dirty(ty.with_rows(rows))));
    let arguments = inputs.iter().map(Tensor::view).collect::<Result<Vec<_>>>()?;
    let mut outputs = results.iter_mut().map(Tensor::view_mut).collect::<Result<Vec<_>>>()?;
    let mut arena = vec![f32::NAN; program.arena_len(rows)?];
    let (mut interpreter, mut frame) =
        (Interpreter::new(program.clone()), Frame::new(&arguments, &mut outputs, &mut arena));
    prepare(&mut frame);
    while interpreter.poll(&mut frame, budget)? != Status::Done {}
    Ok(results)
}

/// Runs a program to its end.
pub fn run(program: &Program<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    run_with(program, inputs, usize::MAX, |_| ())
}
