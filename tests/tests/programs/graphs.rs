//! Graphs that fold rows, keep state, or come out of a model file.

use tallygrad::{
    Result, Shape, TensorType, Trainer,
    program::Init,
    train::{Examples, Model, ModelFile, Optimizer, Scaling, Settings},
};
use tallygrad_tests::tensors::{Tensor, run, run_with};

use crate::{ANY, builder, flat, gradients, inputs};

#[test]
fn an_axis_folds_into_the_rows_and_out_again() -> Result<()> {
    // One matrix is applied to each of three positions in a row, all at once or one by one.
    let outputs = |is_folded: bool| {
        let mut g = builder();
        let [x, weight] = inputs(&mut g, [&[ANY, 3, 2], &[2, 1]]);
        let (y, mean) = if is_folded {
            let y = g.reshape(x, [Shape::rows(3), 2]).and_then(|x| g.matmul(x, weight))?;
            (g.reshape(y, [ANY, 3])?, g.reduce_mean(y, &[0, 1], false)?)
        } else {
            let parts = (0..3).map(|at| {
                let x = g.slice(x, &[0, at, 0], [ANY, 1, 2]).and_then(|x| g.flatten(x))?;
                g.matmul(x, weight)
            });
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let y = g.concat(&parts, 1)?;
            (y, g.reduce_mean(y, &[0, 1], false)?)
        };
        let slopes = gradients(&mut g, mean, &[x]);
        let program = g.compile(&[x, weight], &[y, mean, slopes[0]])?;
        assert_eq!(program.as_bytes()[4], 1 + u8::from(is_folded), "its version");
        let x = Vec::from_iter((0..24).map(|at| at as f32));
        let given = [Tensor::f32([4, 3, 2], &x), Tensor::f32([2, 1], &[2.0, -1.0])];
        run_with(&program, &given, 1, |_| ()).map(flat)
    };
    assert_eq!(outputs(true)?, outputs(false)?);
    assert_eq!(outputs(true)?[..3], [-1.0, 1.0, 3.0]);

    let mut g = builder();
    let [x] = inputs(&mut g, [&[ANY, 3, 2]]);
    let error = g.reshape(x, [Shape::rows(2), 2]).unwrap_err();
    assert_eq!(error.to_string(), "reshape: cannot turn [?, 3, 2] into [2*?, 2]");
    let error = g.input(TensorType::f32([Shape::rows(2)])).unwrap_err();
    assert!(error.to_string().starts_with("input: f32[2*?] must have the row count itself"));
    Ok(())
}

#[test]
fn a_multiple_of_the_rows_is_not_taken_for_a_number_of_classes() -> Result<()> {
    let mut g = builder();
    let ([x], labels) = (inputs(&mut g, [&[ANY, 2]]), g.input(TensorType::i32([ANY]))?);
    let logits = g.dense("out", x, 2)?;
    let (wide, loss) =
        (g.reshape(logits, [1, Shape::rows(2)])?, g.cross_entropy_loss(logits, labels)?);
    let model = Model::new(&g, &[x], &[labels], wide, loss)?;
    let error =
        model.evaluate(&[0.0; 6], &Examples::floats(2, vec![0.0; 2], vec![0])?).unwrap_err();
    assert_eq!(error.code(), tallygrad::Code::InvalidArgument);
    Ok(())
}

/// A regressor that centres its feature by a running mean, which moves half way in each step.
fn centred() -> Result<Model> {
    let mut g = builder();
    let [x] = inputs(&mut g, [&[ANY, 1]]);
    let mean = g.state("norm.mean", [1], Init::Constant(0.0))?;
    let (seen, half) = (g.reduce_mean(x, &[0], false)?, g.fill([], 0.5)?);
    let next = g.add(mean, seen).and_then(|sum| g.mul(sum, half))?;
    g.update_state(mean, next)?;
    let y = g.sub(x, mean).and_then(|x| g.dense("out", x, 1))?;
    Model::regressor(g, x, y)
}

#[test]
fn state_is_written_by_the_forward_pass_and_saved() -> Result<()> {
    let data = Examples::regression(1, vec![2.0, 4.0, 10.0, 16.0], vec![0.0, 1.0, 2.0, 3.0])?
        .scaled(Scaling::Divide(1.0))?;
    let settings =
        Settings::new(Optimizer::adamw(0.1, 0.5).clipped(0.01)).batch(4).replicas(2).epochs(3);
    let mean = |model: &Model| {
        let trained =
            Trainer::new(model.executable(), model.parameters(), data.clone(), settings).run()?;
        let file = ModelFile::load(&ModelFile::new(model.clone(), trained.weights).encode()?)?;
        Result::<f32>::Ok(file.weights[model.parameters().get("norm.mean").unwrap().range.start])
    };
    assert_eq!(mean(&centred()?)?, 7.0);
    assert_eq!(mean(&centred()?.freeze(|it| it.name == "out.bias")?)?, 7.0);
    assert_eq!(mean(&centred()?.freeze(|it| it.name == "norm.mean")?)?, 0.0);
    let error = centred()?.freeze(|it| it.name.starts_with("out")).unwrap_err();
    assert_eq!(error.to_string(), "every parameter is frozen, so there is nothing to train");
    Ok(())
}

#[test]
fn a_state_has_one_update_of_its_own_type_outside_any_branch() -> Result<()> {
    let mut g = builder();
    let ([scalar, pair], state) = (inputs(&mut g, [&[], &[2]]), g.state("s", [2], Init::Stored)?);
    let message = |result: Result<()>| result.unwrap_err().to_string();
    assert!(
        message(g.update_state(state, scalar)).ends_with("is f32[2], but its next value is f32[]")
    );
    assert!(message(g.update_state(pair, pair)).contains("is not a state"));
    let inside = g.cond(scalar, |g| g.update_state(state, pair).map(|()| pair), |_| Ok(pair));
    assert!(message(inside.map(drop)).ends_with("return the next value from the branch first"));
    g.update_state(state, pair)?;
    assert!(message(g.update_state(state, pair)).ends_with("has its update already"));
    Ok(())
}

#[test]
fn a_graph_from_a_file_can_be_differentiated_again() -> Result<()> {
    let mut g = builder();
    let x = g.input(TensorType::f32([ANY, 1]))?;
    let weight = g.parameter("w", [1], Init::Constant(3.0))?;
    let y = g.mul(x, weight)?;
    let bytes = ModelFile::untrained(Model::regressor(g, x, y)?, 0)?.encode()?;

    let file = ModelFile::load(&bytes)?;
    let mut graph = file.model.graph().unwrap().clone();
    let (g, columns) = (&mut graph.builder, [graph.features[0], graph.targets[0]]);
    let weight = g.value("w").unwrap();
    let slopes = gradients(g, graph.loss, &[columns[0], weight]);
    let curvature = gradients(g, slopes[1], &[weight])[0];
    let program = g.compile(&columns, &[slopes[0], slopes[1], curvature])?;
    // The loss is (w x - t)^2, at w = 3, x = 2 and t = 1.
    let given =
        [Tensor::f32([1], &file.weights), Tensor::f32([1, 1], &[2.0]), Tensor::f32([1, 1], &[1.0])];
    assert_eq!(flat(run(&program, &given)?), [30.0, 20.0, 8.0]);
    Ok(())
}
