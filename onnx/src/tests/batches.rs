//! Rows, dimensions and layouts.

use tallygrad_core::Code;

use super::*;
use crate::Array;

/// The first output of a whole run on one input.
fn whole(onnx: &Onnx, shape: &[usize], x: &[f32]) -> Result<Vec<f32>> {
    Ok(onnx.run(&[Array::new(Element::F32, shape.into(), x.into())])?.remove(0).values)
}

#[test]
fn a_file_for_a_fixed_batch_runs_at_any() -> Result<()> {
    for batch in [1, 2, 3, 6] {
        let onnx = model(&format!(
            "in x {batch} 6 4; t = Transpose x perm=1,0,2; a i {} 4; f = Reshape t a; w 4 4; m = MatMul f w
             b i 6 {batch} 4; r = Reshape m b; u = Transpose r perm=1,0,2; c i {batch} -1; y = Reshape u c",
            6 * batch
        ));
        let rows = noise("rows", 6 * 24);
        let expected = rows.chunks(batch * 24).map(|it| whole(&onnx, &[batch, 6, 4], it));
        assert_close(&predict(&onnx, &rows)?, &expected.collect::<Result<Vec<_>>>()?.concat());
    }
    Ok(())
}

#[test]
fn a_constant_that_is_repeated_for_a_fixed_batch_is_used_once() -> Result<()> {
    let onnx = model(
        "in x 3 5 2; t = Transpose x perm=1,0,2; w 1 4 2; r 1 4 4; size i 1 3 4; h = ConstantOfShape size
         s = RNN t w r _ _ h; y = Transpose s perm=2,0,1,3",
    );
    let rows = noise("rows", 30);
    assert_close(&predict(&onnx, &rows)?, &whole(&onnx, &[3, 5, 2], &rows)?);
    assert_refused(predict(&model("in x 3 2; w 3 2; y = Add x w"), &[]), &["a batch of exactly 3"]);
    Ok(())
}

#[test]
fn a_fixed_batch_in_an_expansion_is_one_row() -> Result<()> {
    let onnx = model("in x 2 2; a i 1; m = ReduceMean x a; b i 2 2; e = Expand m b; y = Mul x e");
    assert_eq!(predict(&onnx, &[1.0, 3.0])?, [2.0, 6.0]);
    Ok(())
}

#[test]
fn a_sequence_that_comes_time_first_has_its_batch_second() -> Result<()> {
    let onnx = model("in x 5 1 2; h = Tanh x; w 1 4 2; r 1 4 4; y = RNN h w r");
    let row = noise("row", 10);
    assert_eq!(onnx.predictor(&Options::default())?.inputs[0].shape, [5, 2]);
    assert_close(&predict(&onnx, &row)?, &whole(&onnx, &[5, 1, 2], &row)?);
    Ok(())
}

#[test]
fn the_whole_output_has_its_rows_where_the_model_puts_them() -> Result<()> {
    for ending in [
        "y = Relu x",
        "y = Transpose x",
        "y = Flatten x axis=2",
        "t = Transpose x perm=1,0,2; y = Flatten t axis=2",
    ] {
        let (onnx, rows) = (model(&format!("in x N 2 4; {ending}")), noise("rows", 24));
        let found = onnx.predictor(&Options::default())?.whole(predict(&onnx, &rows)?);
        assert_eq!(
            [found],
            *onnx.run(&[Array::new(Element::F32, vec![3, 2, 4], rows)])?,
            "{ending}"
        );
    }
    Ok(())
}

#[test]
fn a_model_that_mixes_rows_runs_only_whole() -> Result<()> {
    for mixing in [
        "y = Softmax x axis=0",
        "a i 0; m = ReduceMean x a; y = Sub x m",
        "t = Transpose x; s = MatMul x t; y = MatMul s x",
        "a i 0; f = Gather x a; y = Add x f",
        "a i0 0; y = CumSum x a",
        "y = ReduceSum x",
        "y = Trilu x",
        "y = Concat x x axis=0",
        "t = Transpose x; a i -1 4; y = Reshape t a",
    ] {
        for batch in ["N", "3"] {
            let onnx = model(&format!("in x {batch} 4; {mixing}"));
            let error = predict(&onnx, &[0.0; 4]).unwrap_err();
            assert_eq!(error.code(), Code::FailedPrecondition, "{mixing}: {error}");
            assert!(!whole(&onnx, &[3, 4], &noise("rows", 12))?.is_empty());
        }
    }
    Ok(())
}

fn branching(batch: &str, axes: &str) -> Onnx {
    let mut onnx = model(&format!(
        "in x {batch} 2; z f0 0; s = ReduceSum x {axes}; c = Greater s z; y = If c"
    ));
    // Each branch has a weight of its own, under one name.
    let branches = [
        ("then_branch", "w 2 2; a = MatMul x w"),
        ("else_branch", "w 2 2; m = MatMul x w; b = Neg m"),
    ];
    onnx.graph.node[2].attribute = branches.map(|(name, text)| subgraph(name, text)).into();
    onnx
}

#[test]
fn each_row_takes_its_own_branch_if_the_file_is_for_one() -> Result<()> {
    let (onnx, rows) = (branching("1", ""), [1.0, 2.0, -3.0, 1.0]);
    let expected = [whole(&onnx, &[1, 2], &rows[..2])?, whole(&onnx, &[1, 2], &rows[2..])?];
    assert_close(&predict(&onnx, &rows)?, &expected.concat());
    Ok(())
}

#[test]
fn a_condition_on_the_batch_runs_and_trains_one_branch() -> Result<()> {
    let (onnx, rows) = (branching("N", ""), [1.0, 2.0, -2.0, 1.0]);
    assert_close(&predict(&onnx, &rows)?, &whole(&onnx, &[2, 2], &rows)?);
    let file = regression(&onnx)?.file;
    let gradient = run(file.model.training(), 2, &[&file.weights, &rows, &[0.0; 4]])?.remove(0);
    // Two matrices, and then whether each was used.
    assert!(gradient[..4].iter().all(|&it| it != 0.0));
    assert_eq!(gradient[4..], [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    Ok(())
}

#[test]
fn free_dimensions_come_from_the_data_or_the_options() -> Result<()> {
    let onnx = model("in x N T 3; in m N T; w 3 2; y = MatMul x w");
    assert_refused(onnx.import(&Options::default()), &["size of T", "--dim T="]);
    let dims = |name: &str, size| vec![(name.to_owned(), size)];
    assert_eq!(onnx.import(&options(|it| it.dims = dims("T", 5)))?.outputs, [5, 2]);
    let shapes = vec![("x".to_owned(), vec![4, 3])];
    assert_eq!(onnx.import(&options(|it| it.shapes = shapes.clone()))?.inputs[1].shape, [4]);
    assert_refused(
        onnx.import(&options(|it| (it.shapes, it.dims) = (shapes, dims("T", 5)))),
        &["5", "4"],
    );
    assert_refused(
        onnx.import(&options(|it| it.dims = dims("t", 5))),
        &["dimension t", "f32[N, T, 3]"],
    );
    let wrong = vec![("x".to_owned(), vec![3, 4])];
    assert_refused(onnx.import(&options(|it| it.shapes = wrong)), &["[N, T, 3]", "[3, 4]"]);
    Ok(())
}

#[test]
fn images_move_once_and_not_at_all_if_they_come_channels_last() -> Result<()> {
    let layers = "k 4 3 3 3; b 4; c = Conv t k b pads=1,1,1,1; r = Relu c; j 4 1 3 3
        d = Conv r j group=4 pads=1,1,1,1; s = Add d r; p = MaxPool s kernel_shape=2,2; y = GlobalAveragePool p";
    for (start, moves) in [("in t N 3 8 8", 1), ("in x N 8 8 3; t = Transpose x perm=0,3,1,2", 0)] {
        let listing = model(&format!("{start}; {layers}"))
            .predictor(&Options::default())?
            .program()
            .to_string();
        let of_rows =
            listing.lines().filter(|line| line.contains("transpose") && line.contains('?'));
        assert_eq!(of_rows.count(), moves, "{listing}");
    }
    Ok(())
}

#[test]
fn a_recurrent_layers_memory_has_no_matrix_for_each_step() -> Result<()> {
    let onnx = model("in x 100 1 2; w 1 64 2; r 1 64 64; y = RNN x w r");
    assert!(regression(&onnx)?.file.model.training().arena_len(0)? < 8 * 64 * 64);
    Ok(())
}

#[test]
fn an_index_past_a_row_fails_and_never_reads_the_next() {
    let onnx = model("in x N 3; in at N 1; y = GatherElements x at axis=1");
    assert_eq!(predict(&onnx, &[5.0, 6.0, 7.0, -1.0, 1.0, 2.0, 3.0, 1.0]).unwrap(), [7.0, 2.0]);
    assert_refused(predict(&onnx, &[5.0, 6.0, 7.0, 3.0, 1.0, 2.0, 3.0, 0.0]), &["index"]);
}
