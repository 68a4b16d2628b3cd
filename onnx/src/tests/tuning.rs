//! What is trained, and what an export then holds.

use tallygrad_core::train::ModelFile;

use super::*;
use crate::{Array, Role, weights::transpose};

const STACK: &str =
    "in x N 4; a.weight 4 5; a.bias 5; p = MatMul x a.weight; q = Add p a.bias; h = Relu q
    b.weight 3 5; b.bias 3; z = Gemm h b.weight b.bias transB=1; y = Softmax z";

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

fn weights(imported: &Imported) -> Vec<&str> {
    let trained =
        imported.tensors.iter().filter(|it| it.role == Role::Weight && it.tied_to.is_none());
    trained.map(|it| &*it.name).collect()
}

/// The export of a model with every weight moved, by way of its model file, and its predictions.
fn moved(mut file: ModelFile, rows: usize, x: &[f32]) -> Result<(Onnx, Vec<f32>)> {
    let steps = noise("steps", file.weights.len());
    file.weights.iter_mut().zip(steps).for_each(|(weight, step)| *weight += step / 8.0);
    let predicted = run(file.model.prediction(), rows, &[&file.weights, x])?.remove(0);
    let bytes = Onnx::export(&ModelFile::load(&file.encode()?)?)?.encode()?;
    Ok((Onnx::decode(bytes, &mut |_| unreachable!())?, predicted))
}

#[test]
fn an_export_of_an_import_is_the_same_graph() -> Result<()> {
    let onnx = model(STACK);
    assert!(Onnx::export(&onnx.import(&Options::default())?.file)?.graph == onnx.graph);
    Ok(())
}

#[test]
fn constants_are_told_from_weights() -> Result<()> {
    let imported = regression(&model(
        "in x N 2; shift 2; spread+ 2; w 2 2; gain 2; half f0 0.5; hide f 0 -10000; g 2; b 2; m 2; v+ 2
         c = Sub x shift; d = Div c spread+; p = MatMul d w; n = BatchNormalization p g b m v+
         q = Mul n gain; r = Mul q half; y = Add r hide",
    ))?;
    assert_eq!(weights(&imported), ["w", "gain", "g", "b"]);
    assert_eq!(imported.tensors.iter().filter(|it| it.role == Role::Statistic).count(), 2);
    assert!(imported.notices[0].ends_with("can change: gain"), "{:?}", imported.notices);
    Ok(())
}

#[test]
fn only_and_freeze_choose_by_name_and_head_is_the_last_layer() -> Result<()> {
    let frozen = |only: &[&str], freeze: &[&str]| {
        let chosen = options(|it| (it.only, it.freeze) = (names(only), names(freeze)));
        model(STACK).import(&chosen).map(|it| it.frozen)
    };
    assert_eq!(frozen(&["head"], &[])?, ["a.weight", "a.bias"]);
    assert_eq!(frozen(&["a"], &["*.bias"])?, ["a.bias", "b.weight", "b.bias"]);
    assert_refused(frozen(&["c"], &[]), &["\"c\"", "a.weight"]);
    assert_refused(frozen(&["a"], &["a"]), &["no weight is left"]);
    Ok(())
}

#[test]
fn a_squashed_output_gets_its_loss_from_the_logits() -> Result<()> {
    // Either probability is zero in f32.
    for (ending, loss) in [
        ("w f 0 -200; z = Mul p w; y = Softmax z", 200.0),
        ("w f -300; z = Mul p w; y = Sigmoid z", 300.0),
    ] {
        let mut onnx = model(&format!("in x N 1; m 1 1; p = MatMul x m; {ending}"));
        onnx.graph.initializer[0].set_values(&[1.0]);
        let file = onnx.import(&Options::default())?.file;
        assert_eq!(
            run(file.model.training(), 1, &[&file.weights, &[1.0], &[f32::from_bits(1)]])?[1],
            [loss]
        );
    }
    Ok(())
}

#[test]
fn adapters_start_as_nothing_and_merge_to_the_same_bits() -> Result<()> {
    let (onnx, x) = (model(STACK), noise("rows", 8));
    let chosen = options(|it| {
        (it.task, it.lora, it.only) = (Some(Task::Regression), Some(2), names(&["a"]))
    });
    let file = onnx.import(&chosen)?.file;
    assert_eq!(run(file.model.prediction(), 2, &[&file.weights, &x])?[0], predict(&onnx, &x)?);
    assert_eq!(
        run(file.model.training(), 2, &[&file.weights, &x, &[0.0; 6]])?[0].len(),
        4 * 2 + 2 * 5
    );
    let (exported, predicted) = moved(file, 2, &x)?;
    assert_eq!(predict(&exported, &x)?, predicted);
    assert_eq!(exported.graph.initializer.len(), 4);
    Ok(())
}

#[test]
fn a_branchs_weights_keep_their_names_and_are_listed() -> Result<()> {
    let mut onnx = model("in x N 2; s = ReduceSum x keepdims=0; z f0 0; c = Greater s z; y = If c");
    let branch = |(name, side)| {
        subgraph(name, &format!("{side}.weight 2 2; {side} = MatMul x {side}.weight"))
    };
    let branches = [("then_branch", "left"), ("else_branch", "right")].map(branch);
    onnx.graph.node.last_mut().unwrap().attribute.extend(branches);
    assert_eq!(weights(&regression(&onnx)?), ["left.weight", "right.weight"]);
    assert_eq!(onnx.tensors().iter().filter(|it| it.role == crate::Role::Weight).count(), 2);
    Ok(())
}

#[test]
fn a_head_replaces_the_last_layer() -> Result<()> {
    let imported = model(STACK).import(&options(|it| it.head = Some(7)))?;
    assert_eq!(weights(&imported), ["a.weight", "a.bias", "head.weight", "head.bias"]);
    let exported = Onnx::export(&imported.file)?;
    assert_eq!(exported.outputs()[0].to_string(), "y f32[N, 7]");
    assert_close(&[predict(&exported, &noise("row", 4))?.iter().sum()], &[1.0]);
    Ok(())
}

#[test]
fn a_heads_nodes_are_not_named_as_others_are() -> Result<()> {
    let mut onnx = model(STACK);
    onnx.graph.node[0].name = "/head/Gemm".into();
    let exported = Onnx::export(&onnx.import(&options(|it| it.head = Some(7)))?.file)?;
    assert_eq!(exported.graph.node.iter().filter(|it| it.name == "/head/Gemm").count(), 1);
    Ok(())
}

#[test]
fn a_head_finds_the_features_wherever_they_are() -> Result<()> {
    for (text, expected) in [
        (
            "in x N 4 20; k 4 4 1; c = Conv x k; s = Add x c; y = Relu s",
            "on 4 features, averaged over 20",
        ),
        (
            "in x N 5 3; a i -1 3; f = Reshape x a; w 3 2; y = MatMul f w",
            "layer, on 3 features, averaged over 5",
        ),
        (
            "in x N 5 3; w 3 2; p = MatMul x w; t f0 2; d = Div p t; y = ReduceMean d axes=1,",
            "layer, on 3",
        ),
    ] {
        let imported = model(text).import(&options(|it| it.head = Some(2)))?;
        assert!(imported.notices[0].contains(expected), "{:?}", imported.notices);
    }
    Ok(())
}

#[test]
fn weights_are_found_under_any_name_and_behind_any_layer() -> Result<()> {
    let mut onnx = model(
        "in x N 2; n.weight 2; scaling.weight 2 2; queries 2; g 2; w_mean = Constant
         a = Mul x n.weight; b = MatMul a scaling.weight; q = LayerNormalization queries g; c = Add b q
         y = MatMul c w_mean",
    );
    let t = Some(Box::new(Tensor::new("", Element::F32, &[2, 1], &[0.5, 2.0])));
    onnx.graph.node[0].attribute.push(Attribute {
        name: "value".into(),
        t,
        kind: Attribute::TENSOR,
        ..Default::default()
    });
    assert_eq!(
        weights(&regression(&onnx)?),
        ["n.weight", "scaling.weight", "queries", "g", "w_mean"]
    );
    Ok(())
}

#[test]
fn a_module_of_another_that_is_called_scaling_stays_in_its_graph() -> Result<()> {
    let onnx = model("in x N 2; scaling.shift 2; w 2 2; s = Sub x scaling.shift; y = MatMul s w");
    assert!(Onnx::export(&regression(&onnx)?.file)?.graph == onnx.graph);
    Ok(())
}

#[test]
fn an_embeddings_row_for_padding_gets_no_gradient() -> Result<()> {
    let mut onnx = model("in ids N 2; table 2 2; y = Gather table ids");
    onnx.header.producer_name = "pytorch".into();
    onnx.graph.initializer[0].set_values(&[0.0, 0.0, 3.0, 5.0]);
    let file = regression(&onnx)?.file;
    let rows = run(file.model.training(), 1, &[&file.weights, &[0.0, 1.0], &[1.0; 4]])?.pop();
    assert_eq!(rows, Some(vec![0.0, 0.0, 1.0, 2.0]));
    Ok(())
}

#[test]
fn a_head_pools_a_sequence_by_its_mask() -> Result<()> {
    for (mask, kept) in [("attention_mask", [1.0, 0.0, 1.0]), ("is_pad", [0.0, 1.0, 0.0])] {
        let onnx = model(&format!("in x N T 2; in {mask} N T; w 2 4; p = MatMul x w; y = Tanh p"));
        // It is trained at one length, and used at another.
        let fresh = options(|it| (it.head, it.dims) = (Some(2), vec![("T".into(), 6)]));
        let exported = Onnx::export(&onnx.import(&fresh)?.file)?;
        let logits = |x: [f32; 6]| {
            let x = Array::new(Element::F32, vec![1, 3, 2], x.into());
            let mask = Array::new(Element::F32, vec![1, 3], kept.into());
            exported.run(&[x, mask]).map(|mut outputs| outputs.remove(0).values)
        };
        let [first, last] =
            [[1.0, 2.0], [0.5, -1.0]].map(|[a, b]| logits([a, b, 9.0, 9.0, a, b]).unwrap());
        let mean = Vec::from_iter(first.iter().zip(&last).map(|(a, b)| (a + b) / 2.0));
        assert_ne!(first, last);
        assert_close(&logits([1.0, 2.0, -7.0, 3.0, 0.5, -1.0])?, &mean);
    }
    Ok(())
}

#[test]
fn a_weight_that_was_stored_again_transposed_stays_tied() -> Result<()> {
    let mut onnx = model("in x N 3; w 3 2; val_1 2 3; h = MatMul x w; y = MatMul h val_1");
    onnx.header.producer_name = "pytorch".into();
    onnx.graph.initializer[1].set_values(&transpose(&noise("w", 6), 2));
    let (imported, x) = (regression(&onnx)?, noise("row", 3));
    assert_eq!(weights(&imported), ["w"]);
    let (exported, predicted) = moved(imported.file, 1, &x)?;
    let [w, copy] = [0, 1].map(|at| exported.graph.initializer[at].values());
    assert_eq!((transpose(&w, 2), predict(&exported, &x)?), (copy, predicted));
    Ok(())
}

#[test]
fn tensors_that_were_merged_for_being_equal_are_trained_apart() -> Result<()> {
    let mut onnx = model(
        "in x N 2; w 2 2; a.bias f 0 0; b.bias = Identity a.bias; val_2 = Identity w
         h = Gemm x w a.bias; y = Gemm h val_2 b.bias",
    );
    onnx.header.producer_name = "pytorch".into();
    assert_eq!(weights(&regression(&onnx)?), ["w", "a.bias", "b.bias"]);
    Ok(())
}

#[test]
fn statistics_are_trained_only_when_asked() -> Result<()> {
    let onnx = model(
        "in x N 1; g f 2; b f 0; m f 1; v f 4; y = BatchNormalization x g b m v momentum=0.75",
    );
    let step = |train_statistics| {
        let asked = options(|it| {
            (it.task, it.train_statistics) = (Some(Task::Regression), train_statistics)
        });
        let file = onnx.import(&asked)?.file;
        assert_close(&run(file.model.prediction(), 1, &[&file.weights, &[5.0]])?[0], &[4.0]);
        run(file.model.training(), 2, &[&file.weights, &[3.0, 7.0], &[0.0; 2]])
    };
    assert_eq!(step(false)?[0].len(), 2);
    // The batch has a mean of 5, and an unbiased variance of 8.
    assert_close(&step(true)?[0][2..], &[2.0, 5.0]);
    assert_refused(
        model(STACK).import(&options(|it| it.train_statistics = true)),
        &["no batch norm"],
    );
    Ok(())
}

#[test]
fn a_quantized_head_is_trained_as_floats() -> Result<()> {
    let mut onnx = model(
        "in x N 2; s f0 0.125; w 2 2; a = QuantizeLinear x s; b = DequantizeLinear a s; d = DequantizeLinear w s
         z = MatMul b d; q = QuantizeLinear z s; y = DequantizeLinear q s",
    );
    onnx.graph.initializer[1] = Tensor::new("w", Element::I8, &[2, 2], &[3.0, 1.0, 5.0, 100.0]);
    assert_eq!(predict(&onnx, &[0.51, 1.0])?, [0.75, 12.5]);
    let imported = regression(&onnx)?;
    assert_eq!(weights(&imported), ["w"]);
    assert_eq!(predict(&Onnx::export(&imported.file)?, &[0.51, 1.0])?, [0.8125, 12.5625]);
    Ok(())
}

#[test]
fn half_precision_weights_are_widened_and_go_back_as_they_came() -> Result<()> {
    for element in [Element::F16, Element::BF16] {
        let mut onnx = model("in x N 1; w 1 1; c = Cast w to=1; y = MatMul x c");
        onnx.graph.initializer[0] = Tensor::new("w", element, &[1, 1], &[1.5]);
        let mut file = regression(&onnx)?.file;
        assert_eq!(file.weights, [1.5]);
        file.weights[0] = -0.25;
        let tensor = Onnx::export(&file)?.graph.initializer.remove(0);
        assert_eq!((tensor.element(), tensor.values()), (element, vec![-0.25]));
    }
    Ok(())
}

#[test]
fn a_labels_units_go_into_the_graph_and_come_out_again() -> Result<()> {
    let mut file = model(STACK).import(&options(|it| it.head = Some(1)))?.file;
    let schema = r#"{"target":{"divisor":4.0,"shift":100.0,"task":"regression"}}"#;
    let plain = Onnx::export(&file)?;
    file.schema = Some(schema.into());
    let scaled = Onnx::export(&file)?;
    let names = scaled.graph.node.iter().map(|it| &it.name).filter(|it| !it.is_empty());
    assert_eq!(std::collections::HashSet::<_>::from_iter(names.clone()).len(), names.count());
    assert_eq!(scaled.graph.node.len(), plain.graph.node.len() + 2);
    assert!(scaled.unscaled()?.graph == plain.graph);
    assert_eq!(scaled.import(&Options::default())?.file.schema.as_deref(), Some(schema));
    Ok(())
}
