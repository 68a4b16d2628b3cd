//! `--init` from PyTorch's tensors, and the choice of what is trained.

mod common;

use common::Folder;
use safetensors::{Dtype, tensor::TensorView};
use tallygrad::{
    Shape, TensorType,
    program::Init,
    train::{Model, ModelFile},
};

type Tensor = (String, Vec<usize>, Vec<f32>);

fn tensors(folder: &Folder, name: &str) -> Vec<Tensor> {
    let file = ModelFile::load(&folder.read(name)).unwrap();
    let tensor = |it: &tallygrad::program::Parameter| {
        (it.name.clone(), it.shape.dims().collect(), file.weights[it.range.clone()].into())
    };
    file.model.parameters().iter().map(tensor).collect()
}

fn save(folder: &Folder, tensors: &[Tensor], says_pytorch: bool) {
    let views = tensors.iter().map(|(name, shape, values)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap())
    });
    let metadata = says_pytorch.then(|| [("format".into(), "pt".into())].into());
    folder.write("torch", safetensors::serialize(views, metadata).unwrap());
}

/// The tensor as PyTorch has it. A matrix reads images of so many `channels`.
fn as_pytorch((name, shape, values): &Tensor, channels: usize) -> Tensor {
    let mut moved = values.clone();
    let shape = match shape[..] {
        [inputs, outputs] => {
            for (at, &value) in values.iter().enumerate() {
                let (pixel, channel) = (at / outputs / channels, at / outputs % channels);
                moved[at % outputs * inputs + channel * (inputs / channels) + pixel] = value;
            }
            vec![outputs, inputs]
        }
        [height, width, inputs, outputs] => {
            for (at, &value) in values.iter().enumerate() {
                let (tap, input) = (at / outputs / inputs, at / outputs % inputs);
                moved[(at % outputs * inputs + input) * height * width + tap] = value;
            }
            vec![outputs, inputs, height, width]
        }
        _ => shape.clone(),
    };
    (name.clone(), shape, moved)
}

/// The weights that `--init torch` gives, of which only the biases then move.
fn loaded(folder: &Folder, flags: &str) -> Vec<Tensor> {
    folder.train(&format!("{flags} --init torch --only *.bias --epochs 1 --out loaded"));
    weights(tensors(folder, "loaded"))
}

fn weights(tensors: Vec<Tensor>) -> Vec<Tensor> {
    tensors.into_iter().filter(|(name, ..)| name.ends_with("weight")).collect()
}

#[test]
fn filters_and_the_dense_layer_after_them_are_converted() {
    let folder = Folder::new();
    folder.train("--model cnn --epochs 2 --lr 0.01 --out cnn");
    let own = tensors(&folder, "cnn");
    let mut theirs = Vec::from_iter(own.iter().map(|tensor| as_pytorch(tensor, 16)));
    save(&folder, &theirs, false);
    assert_eq!(loaded(&folder, "--model cnn"), weights(own.clone()));
    folder
        .refuses("--model cnn --init torch --init-layout tallygrad", "has the shape of PyTorch's");
    assert!(
        folder.log("--model cnn --init torch --epochs 1").contains("with the inputs standardised")
    );

    // Every shape is put right by hand, but not the order of the flattened image.
    let (name, _, values) = theirs.pop().unwrap();
    let mut by_hand = own.clone();
    by_hand[5] = as_pytorch(&(name, vec![10, 64], values), 1);
    save(&folder, &by_hand, false);
    folder.refuses("--model cnn --init torch", "far better with dense0.weight in PyTorch's layout");
    assert_eq!(loaded(&folder, "--model cnn --init-layout pytorch"), weights(own.clone()));

    save(&folder, &own, true);
    assert_eq!(loaded(&folder, "--model cnn"), weights(own));
    assert!(
        folder.log("--model cnn --init torch --epochs 1").contains("taken in tallygrad's layout")
    );
}

#[test]
fn an_exported_model_still_knows_that_it_flattens_its_channels_last() {
    let folder = Folder::new();
    folder.train("--model cnn --epochs 2 --lr 0.01 --out cnn");
    folder.train("--model cnn --epochs 1 --out cnn.onnx");
    let own = tensors(&folder, "cnn");
    save(&folder, &Vec::from_iter(own.iter().map(|tensor| as_pytorch(tensor, 16))), false);
    assert_eq!(loaded(&folder, "--model cnn.onnx").pop(), weights(own).pop());
    folder.refuses(
        "--model cnn.onnx --init cnn --init-layout tallygrad",
        "conv0.weight is [3, 3, 1, 8] in the file",
    );
}

#[test]
fn a_square_matrix_goes_by_the_other_tensors_or_the_metadata_or_the_flag() {
    let folder = Folder::new();
    folder.train("--model mlp:64 --epochs 1 --out mlp");
    let own = weights(tensors(&folder, "mlp"));
    let theirs = Vec::from_iter(own.iter().map(|tensor| as_pytorch(tensor, 1)));
    save(&folder, &theirs, false);
    assert_eq!(loaded(&folder, "--model mlp:64"), own);

    assert!(folder.log("--model mlp:64 --init torch --epochs 1").contains("are not rescaled"));

    save(&folder, &theirs[..1], true);
    assert_eq!(loaded(&folder, "--model mlp:64")[0], own[0]);
    save(&folder, &theirs[..1], false);
    folder.refuses("--model mlp:64 --init torch", "dense0.weight could be in PyTorch's layout");
    assert_eq!(loaded(&folder, "--model mlp:64 --init-layout pytorch")[0], own[0]);
    assert_eq!(loaded(&folder, "--model mlp:64 --init-layout tallygrad")[0], theirs[0]);
    folder.refuses("--model mlp:64 --init mlp --init-layout pytorch", "a tallygrad model file");
}

#[test]
fn a_table_is_not_transposed() {
    let mut graph = tallygrad::builder();
    let x = graph.input(TensorType::f32([Shape::ANY, 1])).unwrap();
    let ids = graph.cast(x, tallygrad::DType::I32).unwrap();
    let vectors = graph.embedding("ids", ids, 3, 3).and_then(|x| graph.flatten(x)).unwrap();
    let logits = graph.dense("head", vectors, 2).unwrap();
    let mut file = ModelFile::untrained(Model::classifier(graph, x, logits).unwrap(), 0).unwrap();
    let (folder, values) = (Folder::new(), Vec::from_iter((0..9).map(|it| it as f32)));
    let head = ("head.weight".into(), vec![2, 3], values[..6].into());
    save(&folder, &[("ids.weight".into(), vec![3, 3], values.clone()), head], true);
    file.take_weights(&folder.read("torch"), None).unwrap();
    assert_eq!(file.weights[2..], [&[0.0, 3.0, 1.0, 4.0, 2.0, 5.0][..], &values].concat());
}

#[test]
fn the_order_of_channels_is_followed_through_a_norm_and_is_not_guessed_after_a_join() {
    let taken = |is_joined: bool| {
        let mut graph = tallygrad::builder();
        let x = graph.input(TensorType::f32([Shape::ANY, 4]))?;
        let images = graph.reshape(x, [Shape::ANY, 2, 2, 1])?;
        let images = graph.conv("conv", images, 1, 4)?;
        let mut flat = graph
            .group_norm("norm", images, 2, &Default::default())
            .and_then(|it| graph.flatten(it))?;
        if is_joined {
            flat = graph.concat(&[flat, x], 1)?;
        }
        let logits = graph.dense("head", flat, 3)?;
        let own = ModelFile::untrained(Model::classifier(graph, x, logits)?, 1)?;
        let (folder, mut file) = (Folder::new(), ModelFile::untrained(own.model.clone(), 2)?);
        folder.write("own", own.encode()?);
        save(
            &folder,
            &Vec::from_iter(tensors(&folder, "own").iter().map(|it| as_pytorch(it, 4))),
            false,
        );
        file.take_weights(&folder.read("torch"), None).map(|_| file.weights == own.weights)
    };
    assert!(taken(false).unwrap());
    assert!(taken(true).unwrap_err().to_string().contains("then cut or joined"));
}

#[test]
fn only_trains_what_it_names_and_leaves_state_running() {
    let mut graph = tallygrad::builder();
    let x = graph.input(TensorType::f32([Shape::ANY, 64])).unwrap();
    let hidden = graph.dense("trunk", x, 4).unwrap();
    let mean = graph.state("mean", [4], Init::Constant(0.0)).unwrap();
    let next = graph.reduce_mean(hidden, &[0], false).unwrap();
    graph.update_state(mean, next).unwrap();
    let logits = graph.dense("head", hidden, 10).unwrap();
    let file = ModelFile::untrained(Model::classifier(graph, x, logits).unwrap(), 0).unwrap();
    let folder = Folder::new();
    folder.write("old", file.encode().unwrap());

    folder.train("--model old --only head --freeze head.bias --epochs 1 --out new");
    let pairs = tensors(&folder, "old").into_iter().zip(tensors(&folder, "new"));
    let changed = Vec::from_iter(pairs.filter(|(old, new)| old != new).map(|(old, _)| old.0));
    assert_eq!(changed, ["head.weight", "mean"]);
    folder.refuses(
        "--model old --only hed",
        "--only: there is no parameter \"hed\"; the model has head.bias",
    );
    folder.refuses("--model old --only head --freeze head", "every parameter is frozen");
}
