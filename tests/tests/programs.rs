//! The builder, its gradients and the interpreter.

use tallygrad::{
    Code, Result, Shape, TensorType, View, ViewMut,
    launch::{Executable, Frame, Status},
    program::{Builder, Interpreter, Program, Value},
};

const ANY: usize = Shape::ANY;

/// Runs a program of f32 tensors in a dirty arena of exactly the stated size.
fn run(
    program: &Program<'_>,
    rows: usize,
    inputs: &[Vec<f32>],
    budget: usize,
) -> Result<Vec<Vec<f32>>> {
    let signature = program.signature();
    let shape = |ty: &TensorType| ty.shape.with_rows(rows);
    let arguments =
        signature.arguments.iter().zip(inputs).map(|(ty, data)| View::f32(shape(ty), data));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let mut results: Vec<_> =
        signature.outputs.iter().map(|ty| vec![f32::NAN; shape(ty).elements().unwrap()]).collect();
    let outputs =
        signature.outputs.iter().zip(&mut results).map(|(ty, data)| ViewMut::f32(shape(ty), data));
    let (mut outputs, mut arena) =
        (outputs.collect::<Result<Vec<_>>>()?, vec![f32::NAN; program.arena_len(rows)?]);
    let (mut interpreter, mut frame) =
        (Interpreter::new(program.clone()), Frame::new(&arguments, &mut outputs, &mut arena));
    while interpreter.poll(&mut frame, budget)? != Status::Done {}
    Ok(results)
}

type Graph = fn(&mut Builder, Value, Value) -> Result<Value>;

#[test]
fn every_gradient_rule_agrees_with_finite_differences_at_any_budget() {
    let cases: &[(&[usize], &[usize], Graph)] = &[
        (&[ANY, 4], &[4], Builder::add),
        (&[ANY, 1], &[1, 4], Builder::sub),
        (&[], &[ANY, 4], Builder::mul),
        (&[2, 1, 4], &[ANY, 1], Builder::div),
        (&[ANY, 4], &[4, 5], Builder::matmul),
        (&[ANY, 4], &[ANY, 5], |g, a, b| g.matmul_transposed(a, true, b, false)),
        (&[ANY, 4], &[5, 4], |g, a, b| g.matmul_transposed(a, false, b, true)),
        (&[4, ANY], &[5, 4], |g, a, b| g.matmul_transposed(a, true, b, true)),
        (&[ANY, 4], &[4], |g, a, b| g.mul(a, b).and_then(|x| g.relu(x))),
        (&[ANY, 4], &[4], |g, a, b| g.mul(a, b).and_then(|x| g.softmax(x))),
        (&[ANY, 4], &[2, 2], |g, a, b| g.reshape(a, [ANY, 2, 2]).and_then(|x| g.mul(x, b))),
        (&[2, ANY, 4], &[4], |g, a, b| g.reduce_mean(a, &[0, 1], false).and_then(|x| g.mul(x, b))),
        (&[ANY, 4], &[4], |g, a, b| g.reduce_sum(a, &[1], true).and_then(|x| g.div(b, x))),
    ];
    for (index, &(a, b, graph)) in cases.iter().enumerate() {
        let (mut builder, mut random) = (Builder::new(), fastrand::Rng::with_seed(index as u64));
        let shapes = [a, b].map(|dims| Shape::from_slice(dims).unwrap());
        let inputs = shapes.map(|shape| builder.input(TensorType::f32(shape)).unwrap());
        let y = graph(&mut builder, inputs[0], inputs[1]).unwrap();
        let (squares, axes) =
            (builder.mul(y, y).unwrap(), Vec::from_iter(0..builder.ty(y).unwrap().shape.rank()));
        let loss = builder.reduce_mean(squares, &axes, false).unwrap();
        let outputs = [builder.gradients(loss, &inputs).unwrap(), vec![loss]].concat();
        let program = builder.compile(&inputs, &outputs).unwrap();

        let mut element = |at: usize| (0.5 + random.f32()) * if at % 4 == 1 { -1.0 } else { 1.0 };
        let data = shapes.map(|shape| {
            Vec::from_iter((0..shape.with_rows(3).elements().unwrap()).map(&mut element))
        });
        let results = run(&program, 3, &data, usize::MAX).unwrap();
        assert_eq!(run(&program, 3, &data, 1).unwrap(), results, "case {index}");
        for (input, at) in
            (0..2).flat_map(|input| (0..data[input].len()).map(move |at| (input, at)))
        {
            let [up, down] = [0.005, -0.005].map(|step| {
                let mut data = data.clone();
                data[input][at] += step;
                run(&program, 3, &data, usize::MAX).unwrap()[2][0]
            });
            let (numeric, exact) = ((up - down) / 0.01, results[input][at]);
            assert!(
                (numeric - exact).abs() < 1e-3 + 1e-2 * exact.abs(),
                "case {index}: {numeric} {exact}"
            );
        }
    }
}

#[test]
fn cross_entropy_has_the_textbook_value_and_gradient() -> Result<()> {
    let mut builder = Builder::new();
    let (logits, labels) =
        (builder.input(TensorType::f32([1, 2]))?, builder.input(TensorType::i32([1]))?);
    let loss = builder.softmax_cross_entropy(logits, labels)?;
    let gradient = builder.gradients(loss, &[logits])?[0];
    let program = builder.compile(&[logits, labels], &[loss, gradient])?;

    let (logits, mut loss, mut gradient) = ([0.0, 3_f32.ln()], [0.0], [0.0; 2]);
    let arguments = [View::f32([1, 2], &logits)?, View::i32([1], &[0])?];
    let mut outputs = [ViewMut::f32([1], &mut loss)?, ViewMut::f32([1, 2], &mut gradient)?];
    let mut arena = vec![0.0; program.arena_len(0)?];
    Interpreter::new(program).run(&mut Frame::new(&arguments, &mut outputs, &mut arena))?;
    for (found, expected) in loss.into_iter().chain(gradient).zip([4_f32.ln(), -0.75, 0.75]) {
        assert!((found - expected).abs() < 1e-6);
    }
    Ok(())
}

#[test]
fn an_output_may_be_an_input_a_repeat_or_another_outputs_operand() -> Result<()> {
    let mut builder = Builder::new();
    let (x, unused) =
        (builder.input(TensorType::f32([ANY]))?, builder.input(TensorType::f32([1]))?);
    let double = builder.add(x, x)?;
    let square = builder.mul(double, double)?;
    let (column, total) = (builder.reshape(square, [ANY, 1])?, builder.reduce_sum(x, &[0], false)?);
    let zeros = builder.gradients(total, &[unused])?[0];
    let program =
        builder.compile(&[x, unused], &[x, double, square, column, square, total, zeros])?;
    let results = run(&program, 2, &[vec![1.0, 2.0], vec![9.0]], 1)?.concat();
    assert_eq!(results, [1.0, 2.0, 2.0, 4.0, 4.0, 16.0, 4.0, 16.0, 4.0, 16.0, 3.0, 0.0]);
    assert_eq!(run(&program, 0, &[vec![], vec![9.0]], 1)?.concat(), [0.0, 0.0]);
    assert_eq!(builder.compile(&[unused], &[double]).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn a_shape_error_names_the_op_and_both_shapes() -> Result<()> {
    let mut builder = Builder::new();
    let (a, b) =
        (builder.input(TensorType::f32([ANY, 3]))?, builder.input(TensorType::f32([4, 2]))?);
    assert_eq!(
        builder.add(a, b).unwrap_err().to_string(),
        "add: cannot broadcast [?, 3] with [4, 2]"
    );
    assert_eq!(
        builder.matmul(a, b).unwrap_err().to_string(),
        "matmul: cannot multiply [?, 3] by [4, 2]"
    );
    assert_eq!(
        builder.reshape(a, [3]).unwrap_err().to_string(),
        "reshape: cannot turn [?, 3] into [3]"
    );
    Ok(())
}
