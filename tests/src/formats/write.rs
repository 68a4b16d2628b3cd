//! Writes each stored file as this release would.

use tallygrad::{
    DType, Result, Shape, TensorType, Trainer, View,
    outfeed::write_frame,
    program::{Builder, Optionals, Padding, Program},
    train::{
        Checkpoint, Examples, ExportWriter, FlashCheckpoints, Model, ModelFile, Scaling,
        StoredExamples,
    },
    wire::Run,
};

use super::{
    Exchange, Memory, RUN, SETTINGS, adaptive, federated, frozen, job, model, rows, synchronous,
};

const ANY: usize = Shape::ANY;

type Write = fn() -> Result<Vec<u8>>;

/// Each file's name and its writer. The model comes first, since the runs read it.
pub const FILES: [(&str, Write); 19] = [
    ("v1/model.safetensors", model_file),
    ("v1/program.bin", || Ok(program()?.as_bytes().into())),
    ("v1/checkpoint.bin", || checkpoint(model(), 3)),
    ("v1/federated-checkpoint.bin", || served_checkpoint(federated(&model(), 1))),
    ("v1/flash.bin", || flash(model())),
    ("v1/export.bin", || export(model())),
    ("v1/examples-floats.bin", || examples(rows(), 1.0)),
    ("v1/examples-bytes.bin", || {
        examples(Examples::bytes(3, vec![0, 128, 255, 1, 2, 3, 9, 8, 7], vec![2, 0, 1])?, 1.0)
    }),
    ("v1/examples-regression.bin", || {
        examples(Examples::regression(1, vec![1.5, -2.0], vec![0.25, -4.0])?, 2.5)
    }),
    ("v1/outfeed.bin", outfeed),
    ("v1/synchronous.frames", || frames(synchronous(&model()))),
    ("v1/federated.frames", || frames(federated(&model(), 2))),
    ("v1/frozen/checkpoint.bin", || checkpoint(frozen(), 3)),
    ("v1/frozen/synchronous-checkpoint.bin", || {
        let ModelFile { model, weights, .. } = frozen();
        let run = Run::synchronous(RUN, &model, SETTINGS.epochs(1), rows());
        served_checkpoint(run.weights(weights))
    }),
    ("v1/frozen/federated-checkpoint.bin", || served_checkpoint(adaptive(&frozen(), 1))),
    ("v1/frozen/flash.bin", || flash(frozen())),
    ("v1/frozen/export.bin", || export(frozen())),
    ("v1/frozen/synchronous.frames", || frames(synchronous(&frozen()))),
    ("v1/frozen/federated.frames", || frames(adaptive(&frozen(), 2))),
];

/// A classifier with a dense, an optional and a sparse tensor, whose weights count up in eighths.
fn model_file() -> Result<Vec<u8>> {
    let mut g = Builder::new(Optionals::On);
    let x = g.input(TensorType::f32([ANY, 2]))?;
    let (ids, numbers) = (g.slice(x, &[0, 0], [ANY, 1])?, g.slice(x, &[0, 1], [ANY, 1])?);
    let ids = g.cast(ids, DType::I32)?;
    let found = g.embedding("table", ids, 4, 2).and_then(|found| g.flatten(found))?;
    let (most, zero) = (g.reduce_max(numbers, &[0, 1], false)?, g.fill(Shape::SCALAR, 0.0)?);
    let is_positive = g.greater(most, zero)?;
    let found = g.cond(is_positive, |g| g.dense("extra", found, 2), |_| Ok(found))?;
    let logits = g.dense("dense", numbers, 2).and_then(|own| g.add(own, found))?;
    let model = Model::classifier(g, x, logits)?;

    let weights = (0..model.parameters().elements()).map(|at| at as f32 / 8.0 - 1.0).collect();
    let mut file = ModelFile::new(model, weights);
    (file.classes, file.split_seed) = (vec!["cat".into(), "\"dög\"".into()], Some(u64::MAX));
    let (shifts, divisors) = (vec![0.0, 0.1].into(), vec![1.0, 3.0].into());
    file.scaling = Some(Scaling::PerFeature { shifts, divisors });
    file.encode()
}

/// A loss and its gradients, with every kind of instruction.
fn program() -> Result<Program<'static>> {
    let mut g = Builder::new(Optionals::On);
    let (images, filter) =
        (g.input(TensorType::f32([ANY, 4, 4, 1]))?, g.input(TensorType::f32([2, 2, 1, 2]))?);
    let (case, labels) =
        (g.input(TensorType::i32(Shape::SCALAR))?, g.input(TensorType::i32([ANY]))?);
    let x = g.conv2d(images, filter, [1, 2], Padding::Same)?;
    let x = g.pool(x, 2).and_then(|x| g.relu(x)).and_then(|x| g.flatten(x))?;
    let x = g.case(case, 2, |g, branch| match branch {
        0 => g.concat(&[x, x], 1).and_then(|x| g.slice(x, &[0, 2], [ANY, 4])),
        _ => g.dropout(x, 0.25),
    })?;
    let total = g.reduce_sum(x, &[0, 1], false)?;
    let x = g.cast(total, DType::Bool).and_then(|any| g.cond(any, |_| Ok(x), |g| g.neg(x)))?;
    let table = g.constant(View::f32([2, 4], &[0.5, -1.0, 0.25, 2.0, 1.0, 0.0, -0.5, 0.75])?)?;
    let square = g.matmul_transposed(x, true, x, false).and_then(|x| g.matmul(table, x))?;
    let mut y = g.gather(square, labels)?;
    let unary = [Builder::tanh, Builder::neg, Builder::exp, Builder::sqrt, Builder::log];
    for function in unary.into_iter().chain([Builder::sigmoid, Builder::softmax]) {
        y = function(&mut g, y)?;
    }
    let whole = g.cast(x, DType::I32).and_then(|x| g.cast(x, DType::F32))?;
    let (is_more, most) = (g.greater(x, y)?, g.reduce_max(x, &[1], true)?);
    let (ratio, larger) = (g.div(most, y)?, g.maximum(whole, y)?);
    let logits = g.select(is_more, larger, ratio).and_then(|chosen| g.sub(chosen, x))?;
    let loss = g.cross_entropy_loss(logits, labels)?;
    g.outfeed(7, loss)?;
    let mut outputs = vec![loss, g.transpose(filter, &[3, 1, 2, 0])?];
    outputs.extend(g.gradients(loss, &[images, filter])?.iter().flatten().map(|it| it.value));
    g.compile(&[images, filter, case, labels], &outputs)
}

fn checkpoint(ModelFile { model, weights, .. }: ModelFile, steps: u32) -> Result<Vec<u8>> {
    let trainer = Trainer::new(model.executable(), model.parameters(), rows(), SETTINGS);
    Ok(trainer.weights(weights).run_until(steps)?.1)
}

fn served_checkpoint(run: Run) -> Result<Vec<u8>> {
    let mut exchange = Exchange::new(run, 1, rows())?;
    exchange.record(usize::MAX);
    exchange.server.checkpoint()
}

/// The first slot has the later checkpoint.
fn flash(file: ModelFile) -> Result<Vec<u8>> {
    let job = job(&file.model)?;
    let mut store =
        Memory(vec![0xff; FlashCheckpoints::<Memory>::region_len(&job)]).checkpoints()?;
    for steps in 1..=3 {
        let mut block = vec![0.0; job.block_len()];
        let bytes = checkpoint(file.clone(), steps)?;
        let position = Checkpoint::load(&bytes)?.restore(&job, &mut block)?;
        store.save(&job, position, &block)?;
    }
    Ok(store.into_inner().0)
}

fn export(ModelFile { model, weights, scaling, .. }: ModelFile) -> Result<Vec<u8>> {
    let writer = ExportWriter::new(model.training(), SETTINGS).prediction(model.prediction());
    scaling
        .iter()
        .fold(writer, ExportWriter::scaling)
        .weights(&weights)
        .planned(&job(&model)?)
        .encode()
}

fn examples(all: Examples<'_>, label_divisor: f32) -> Result<Vec<u8>> {
    let (train, test) = all.split(1, 0)?;
    let mut stored = StoredExamples::new(train, test);
    stored.label_divisor = label_divisor;
    stored.encode()
}

/// An item of two arrays, and then a device's last frame.
fn outfeed() -> Result<Vec<u8>> {
    let (mut bytes, arrays) = ([0; 64], [View::f32([2], &[1.5, -2.0])?, View::i32([1], &[-3])?]);
    let len = write_frame(7, &arrays, &mut bytes)?;
    let len = len + write_frame(0, &[], &mut bytes[len..])?;
    Ok(bytes[..len].into())
}

fn frames(run: Run) -> Result<Vec<u8>> {
    let frames = Exchange::new(run, 1, rows())?.record(usize::MAX);
    Ok(String::from_iter(frames.iter().map(|frame| format!("{frame}\n"))).into())
}
