//! The files in `tests/formats` were written by a release, and every later one must read them. If a
//! test here fails, change the code and not the file.

use std::{collections::BTreeSet, ops::RangeInclusive, task::Poll};

use tallygrad::{
    Result, Shape, TensorType, Trainer, ViewMut,
    launch::{Executable, Frame},
    outfeed::{Framed, Outfeed, Sent, WhenFull},
    program::{Interpreter, Program},
    train::{
        Checkpoint, Dataset, Examples, Export, Job, ModelFile, Rows, Scaling, StoredExamples,
        WeightsHash,
    },
    wire::{Event, Run, Topics},
};
use tallygrad_tests::{
    formats::{
        Exchange, Memory, RUN, Recorded, SETTINGS, adaptive, federated, frozen, graphs::GRAPHS,
        job, model, read, rows, synchronous,
    },
    tensors::Tensor,
};

/// What the stored model's weights are after the four steps of [`SETTINGS`], and after two rounds.
const TRAINED: &str = "69245c9fee20f75773bf48974522640f739cf8ce411b71f056508dd3fed46b5e";
const FEDERATED: &str = "685fbf892279fceed0292077608eb5e1846a1d9f1f78a233dcdc2105d1e26532";
/// The same with two tensors frozen, and AdamW at the coordinator.
const FROZEN: &str = "10f0eeedfe4bf71100bf4eadf07e42502ae8a93651de0ed4b4c1629e3aa30e22";
const FROZEN_FEDERATED: &str = "ca9f51f951ee81eb0c2e678b9e3e304fba29ff19ccc6b63b030f0b0843db146c";

fn first_weights() -> Vec<f32> {
    (0..18).map(|at| at as f32 / 8.0 - 1.0).collect()
}

fn scaling(scaling: Option<Scaling<'_>>) -> [Vec<f32>; 2] {
    let Some(Scaling::PerFeature { shifts, divisors }) = scaling else { panic!("{scaling:?}") };
    [shifts.to_vec(), divisors.to_vec()]
}

fn aligned(name: &str) -> &'static [u8] {
    bytemuck::cast_slice::<u32, _>(bytemuck::pod_collect_to_vec(&read(name)).leak())
}

#[test]
fn the_model_file_has_its_weights_and_metadata_and_predicts_and_trains() -> Result<()> {
    let ModelFile { model, weights, scaling: stored, classes, split_seed, .. } = model();
    let parameters = model.parameters().iter().map(|it| format!("{}{}", it.name, it.shape));
    assert_eq!(
        Vec::from_iter(parameters).join(" "),
        "dense.bias[2] dense.weight[1, 2] extra.bias[2] extra.weight[2, 2] table.weight[4, 2]"
    );
    assert_eq!((&weights, scaling(stored)), (&first_weights(), [vec![0.0, 0.1], vec![1.0, 3.0]]));
    assert_eq!((classes, split_seed), (vec!["cat".into(), "\"dög\"".into()], Some(u64::MAX)));

    // Row 1 of the table is [0.5, 0.625], which `extra` makes [-0.625, -0.359375] if it is taken.
    for (number, expected) in [(-2.0, [1.0, 1.0]), (2.0, [-3.125, -2.484375])] {
        let mut scores = Vec::new();
        model.predict(&weights, &Examples::floats(2, vec![1.0, number], vec![0])?, |row, _| {
            scores.extend_from_slice(row);
            Ok(())
        })?;
        assert_eq!(scores, expected);
    }
    let trainer = Trainer::new(model.executable(), model.parameters(), rows(), SETTINGS);
    assert_eq!(trainer.weights(weights).run()?.hash().to_string(), TRAINED);
    Ok(())
}

#[test]
fn each_graph_predicts_and_trains_as_it_did_whether_stored_or_built_or_saved_again() -> Result<()> {
    let saved = |file: &ModelFile| ModelFile::load(&file.encode()?);
    for graph in GRAPHS {
        let expected = String::from_utf8(read(&graph.path("txt"))).unwrap();
        let (stored, built) = (ModelFile::load(&read(&graph.path("safetensors")))?, graph.built()?);
        for (origin, file) in [
            ("stored", &stored),
            ("stored and saved again", &saved(&stored)?),
            ("built", &built),
            ("built and saved", &saved(&built)?),
        ] {
            assert_eq!(graph.results(file)?, expected, "{}, {origin}", graph.name);
        }
    }
    Ok(())
}

#[test]
fn the_program_has_all_44_operations_and_gives_the_same_bits() -> Result<()> {
    let program = Program::load(read("v1/program.bin"))?;
    let listing = program.to_string();
    let instructions = listing.lines().filter(|line| line.contains(" -> "));
    let names =
        instructions.filter_map(|line| line[6..].rsplit(": ").next()?.split([' ', '[']).next());
    assert_eq!(BTreeSet::from_iter(names).len(), 44, "{listing}");

    for (case, loss, hash) in [
        (0.0, 1.393_357_3, "74c5bb0465a38b5a45f06c52f86028add1dc4654e293557b488eed9561e6c96c"),
        (1.0, 1.496_357_2, "4ac7fde66e2e4f4b6d6704b651c12d973f482fb7600f3839c8a686fb17f6d3c6"),
    ] {
        let inputs = [
            Tensor::new(
                TensorType::f32([2, 4, 4, 1]),
                (0..32).map(|at| (at * 7 % 11) as f32 / 12.0 - 0.25),
            ),
            Tensor::f32([2, 2, 1, 2], &[0.5, -0.25, 0.125, 1.0, -0.5, 0.25, 0.75, -1.0]),
            Tensor::new(TensorType::i32(Shape::SCALAR), [case]),
            Tensor::new(TensorType::i32([2]), [1.0, 0.0]),
        ];
        let zeros = |ty: TensorType| Tensor::new(ty, vec![0.0; ty.shape.elements().unwrap()]);
        let mut results = Vec::from_iter(program.outputs().map(|ty| zeros(ty.with_rows(2))));
        let arguments = inputs.iter().map(Tensor::view).collect::<Result<Vec<_>>>()?;
        let mut outputs = results.iter_mut().map(Tensor::view_mut).collect::<Result<Vec<_>>>()?;
        let (mut arena, mut outfeed) = (vec![0.0; program.arena_len(2)?], Outfeed::new([0; 64]));
        outfeed.register(7, &[TensorType::f32(Shape::SCALAR)], WhenFull::Stall)?;
        {
            let (mut sink, mut frame) =
                (outfeed.sink(0), Frame::new(&arguments, &mut outputs, &mut arena));
            frame.outfeed = Some(&mut sink);
            Interpreter::new(program.clone()).run(&mut frame)?;
        }
        let all = Vec::from_iter(results.iter().flat_map(Tensor::values));
        assert_eq!(all[1..9], [0.5, -0.5, 0.125, 0.75, -0.25, 0.25, 1.0, -1.0]);
        assert_eq!(outfeed.receive(0, &mut [0.0])?.unwrap().as_f32(), [all[0]]);
        assert_eq!((all[0], WeightsHash::of(&all).to_string()), (loss, hash.into()));
    }
    Ok(())
}

#[test]
fn the_checkpoint_resumes_to_the_weights_of_an_unbroken_run() -> Result<()> {
    let (bytes, model) = (read("v1/checkpoint.bin"), model().model);
    let checkpoint = Checkpoint::load(&bytes)?;
    assert_eq!(format!("{:?}", checkpoint.settings()), format!("{SETTINGS:?}"));
    let position = checkpoint.position();
    assert_eq!((position.step(), position.loss_sum()), (3, f64::from_bits(0x3ffe_e55c << 32)));
    let trainer = Trainer::new(model.executable(), model.parameters(), rows(), SETTINGS);
    let trained = trainer.resume(bytes).run()?;
    assert_eq!((trained.samples, trained.hash().to_string()), (2, TRAINED.into()));
    Ok(())
}

#[test]
fn the_federated_checkpoint_resumes_with_the_coordinators_momentum() -> Result<()> {
    let run = federated(&model(), 2).resume(read("v1/federated-checkpoint.bin"));
    let mut exchange = Exchange::new(run, 1, rows())?;
    assert_eq!(exchange.server.step(), 1);
    exchange.record(1000);
    assert_eq!(WeightsHash::of(exchange.server.weights()).to_string(), FEDERATED);
    Ok(())
}

/// The synchronous runs are given no first weights, so the frozen ones must come from the checkpoint.
#[test]
fn a_frozen_runs_checkpoints_resume_locally_and_at_a_coordinator() -> Result<()> {
    let model = frozen().model;
    for name in ["v1/frozen/checkpoint.bin", "v1/frozen/synchronous-checkpoint.bin"] {
        let trainer = Trainer::new(model.executable(), model.parameters(), rows(), SETTINGS);
        assert_eq!(trainer.resume(read(name)).run()?.hash().to_string(), FROZEN, "{name}");
    }
    let run = Run::synchronous(RUN, &model, SETTINGS, rows());
    for (name, run, steps, hash) in [
        ("v1/frozen/synchronous-checkpoint.bin", run, 2, FROZEN),
        ("v1/frozen/federated-checkpoint.bin", adaptive(&frozen(), 2), 1, FROZEN_FEDERATED),
    ] {
        let mut exchange = Exchange::new(run.resume(read(name)), 1, rows())?;
        assert_eq!(exchange.server.step(), steps);
        exchange.record(1000);
        assert_eq!(WeightsHash::of(exchange.server.weights()).to_string(), hash, "{name}");
    }
    Ok(())
}

#[test]
fn the_flash_gives_its_later_checkpoint_or_else_its_earlier_one() -> Result<()> {
    for (folder, file) in [("v1", model()), ("v1/frozen", frozen())] {
        let (job, mut image) = (job(&file.model)?, read(&format!("{folder}/flash.bin")));
        let [mut block, mut expected] = [(); 2].map(|()| vec![0.0; job.block_len()]);
        let checkpoint = read(&format!("{folder}/checkpoint.bin"));
        let position = Checkpoint::load(&checkpoint)?.restore(&job, &mut expected)?;
        assert_eq!(Memory(image.clone()).checkpoints()?.restore(&job, &mut block)?, Some(position));
        assert_eq!(block, expected);
        image[400] ^= 1;
        assert_eq!(Memory(image).checkpoints()?.restore(&job, &mut block)?.unwrap().step(), 2);
    }
    Ok(())
}

#[test]
fn the_export_has_its_needs_and_trains_as_the_model_does() -> Result<()> {
    let (bytes, model) = (aligned("v1/export.bin"), model().model);
    let (export, needs) = (Export::load(bytes)?, Export::needs(bytes));
    let lengths = [needs.block_len, needs.table_len, needs.short_table_len, needs.item_len];
    assert_eq!((lengths, needs.parts), ([304, 10, 2, 5], 0b110_1110));
    assert_eq!(format!("{:?}", export.settings()), format!("{SETTINGS:?}"));
    assert_eq!(scaling(export.scaling_in_place()?), [vec![0.0, 0.1], vec![1.0, 3.0]]);
    assert_eq!(export.prediction().unwrap().as_bytes(), model.prediction().as_bytes());
    let mut weights = vec![0.0; export.parameters()];
    export.initialise(&mut weights)?;
    assert_eq!(weights, first_weights());
    let executable = Interpreter::new(export.training().clone());
    let trainer = Trainer::new(executable, model.parameters(), rows(), export.settings());
    assert_eq!(trainer.weights(weights).run()?.hash().to_string(), TRAINED);
    Ok(())
}

#[test]
fn the_frozen_export_trains_as_it_did_in_the_block_that_it_asks_for() -> Result<()> {
    let bytes = aligned("v1/frozen/export.bin");
    let export = Export::load(bytes)?;
    let executable = Interpreter::new(export.training().clone());
    let job = Job::new(export.settings(), export.parameters(), &executable, &rows(), 1)?;
    assert!(job.block_len() <= Export::needs(bytes).block_len);
    let mut weights = vec![0.0; export.parameters()];
    export.initialise(&mut weights)?;
    assert_eq!(weights, first_weights());
    let trainer = Trainer::new(executable, model().model.parameters(), rows(), export.settings());
    assert_eq!(trainer.weights(weights).run()?.hash().to_string(), FROZEN);
    Ok(())
}

/// The features and the labels.
fn columns(examples: &Examples<'_>) -> Result<Vec<Vec<f32>>> {
    let types = (0..2).map(|at| examples.column(at).unwrap().with_rows(examples.rows()));
    let zeros = |ty: TensorType| Tensor::new(ty, vec![0.0; ty.shape.elements().unwrap()]);
    let mut tensors = Vec::from_iter(types.map(zeros));
    let mut views =
        tensors.iter_mut().map(Tensor::view_mut).collect::<Result<Vec<ViewMut<'_>>>>()?;
    examples.gather(Rows::in_order(0..examples.rows() as u32), &mut views)?;
    Ok(tensors.iter().map(Tensor::values).collect())
}

#[test]
fn the_examples_have_their_rows() -> Result<()> {
    let floats: [&[f32]; 4] =
        [&[1.0, 0.5, 1.0, -1.0, 3.0, 2.0, 0.0, -1.5], &[1.0, 0.0, 1.0, 0.0], &[2.0, -0.25], &[0.0]];
    let bytes: [&[f32]; 4] =
        [&[1.0, 2.0, 3.0, 9.0, 8.0, 7.0], &[0.0, 1.0], &[0.0, 128.0, 255.0], &[2.0]];
    let regression: [&[f32]; 4] = [&[-2.0], &[-4.0], &[1.5], &[0.25]];
    for (name, expected, divisor) in
        [("floats", floats, 1.0), ("bytes", bytes, 1.0), ("regression", regression, 2.5)]
    {
        let bytes = aligned(&format!("v1/examples-{name}.bin"));
        let stored = StoredExamples::load(bytes)?;
        assert_eq!([columns(&stored.train)?, columns(&stored.test)?].concat(), expected);
        assert_eq!(stored.label_divisor, divisor);
        assert_eq!(StoredExamples::is_regression(bytes), name == "regression");
    }
    Ok(())
}

#[test]
fn the_outfeed_frames_are_an_item_and_an_end() -> Result<()> {
    let (bytes, mut outfeed, buffer) =
        (read("v1/outfeed.bin"), Outfeed::new([0; 64]), &mut [0.0; 3]);
    outfeed.register(7, &[TensorType::f32([2]), TensorType::i32([1])], WhenFull::Stall)?;
    assert_eq!(outfeed.send_frame(0, &bytes)?, Framed::Item { sent: Sent::Queued, len: 20 });
    assert_eq!(outfeed.send_frame(0, &bytes[20..])?, Framed::End);
    let item = outfeed.receive(0, buffer)?.unwrap();
    assert_eq!((item.consumer, &item.as_f32()[..2], item.as_i32()[2]), (7, &[1.5, -2.0][..], -3));
    Ok(())
}

/// A frame's fourth byte is its kind. Version 1 has eight, and drops a frame of any other.
const KINDS: RangeInclusive<u8> = 1..=8;
const DATA: u8 = 7;

/// The op and the bytes of a data frame. Op 0 is the plan.
fn data(frame: &[u8]) -> Option<(u64, &[u8])> {
    let op = || u64::from_le_bytes(frame[24..32].try_into().unwrap());
    (frame[3] == DATA).then(|| (op(), &frame[36..frame.len() - 4]))
}

/// Checks that a released peer, which was sent the `recorded` frames, can read those `sent` today.
/// It refuses another version, and a known kind with more fields. The plan's programs may differ.
fn assert_readable(recorded: &[&[u8]], sent: &[&[u8]]) {
    let tensors = |frames: &[&[u8]]| {
        let found = frames.iter().filter(|frame| data(frame).is_some_and(|(op, _)| op != 0));
        BTreeSet::from_iter(found.map(|frame| frame.to_vec()))
    };
    assert!(tensors(recorded).len() > 1 && tensors(sent) == tensors(recorded));

    let layouts = |frames: &[&[u8]]| {
        let known = frames.iter().filter(|frame| KINDS.contains(&frame[3]) && frame[3] != DATA);
        BTreeSet::from_iter(known.map(|frame| (frame[3], frame.len())))
    };
    assert_eq!(layouts(sent), layouts(recorded), "the kinds of frame, and their lengths");
    assert!(sent.iter().all(|frame| frame.starts_with(b"TG\x01")), "a frame has another version");

    let envelopes = |frames: &[&[u8]]| {
        let chunks = frames.iter().filter_map(|frame| data(frame)).filter(|(op, _)| *op == 0);
        let plan = Vec::from_iter(chunks.flat_map(|(_, bytes)| bytes).copied());
        let starts = plan.windows(8).filter(|it| matches!(&it[..4], b"TGEX" | b"TGPR"));
        BTreeSet::from_iter(starts.map(<[u8]>::to_vec))
    };
    assert_eq!(envelopes(sent), envelopes(recorded), "the plan's formats, and their versions");
}

/// Plays one side's recorded frames to this release's other side, which must answer with the weights,
/// rows and gradients that were recorded.
fn replay(name: &str, run: Run, is_up: bool) -> Result<Exchange<Examples<'static>>> {
    let text = String::from_utf8(read(name)).unwrap();
    let frames = Vec::from_iter(text.lines().map(|line| line.parse::<Recorded>().unwrap()));
    let (mut exchange, mut sent) = (Exchange::new(run, 1, rows())?, Vec::new());
    for moment in frames.chunk_by(|a, b| a.at == b.at) {
        exchange.now = moment[0].at;
        sent.extend(exchange.poll());
        let mut heard = moment.iter().filter(|frame| frame.packet.is_up == is_up);
        heard.try_for_each(|frame| exchange.deliver(&frame.packet))?;
    }
    let recorded = Vec::from_iter(frames.into_iter().map(|frame| frame.packet));
    let [recorded, sent] = [&recorded, &sent].map(|packets| {
        Vec::from_iter(packets.iter().filter(|it| it.is_up != is_up).map(|it| &*it.bytes))
    });
    assert_readable(&recorded, &sent);
    Ok(exchange)
}

#[test]
fn the_topics_are_those_that_released_peers_and_brokers_rules_have() -> Result<()> {
    let topics = Topics::new("run")?;
    assert_eq!(topics.from("worker")?, "tallygrad/run/from/worker");
    assert_eq!(topics.to("worker")?, "tallygrad/run/to/worker");
    Ok(())
}

#[test]
fn a_worker_and_a_coordinator_each_finish_a_run_with_the_others_recorded_frames() -> Result<()> {
    type Offer = fn() -> Run;
    const SCHEMA: &str = "cats and dogs";
    let runs: [(_, Offer, _, _, _); 4] = [
        ("v1/synchronous.frames", || synchronous(&model()), TRAINED, 4, ""),
        ("v1/federated.frames", || federated(&model(), 2), FEDERATED, 2, SCHEMA),
        ("v1/frozen/synchronous.frames", || synchronous(&frozen()), FROZEN, 4, ""),
        ("v1/frozen/federated.frames", || adaptive(&frozen(), 2), FROZEN_FEDERATED, 2, SCHEMA),
    ];
    for (name, run, hash, steps, schema) in runs {
        let client = replay(name, run(), false)?.clients.remove(0);
        assert!(matches!(client.poll_outcome(), Poll::Ready(Ok(end)) if end.steps == steps));
        assert_eq!(client.plan().unwrap().schema(), schema);

        let mut server = replay(name, run(), true)?.server;
        let events = Vec::from_iter(std::iter::from_fn(|| server.poll_event()));
        assert!(!events.iter().any(|event| matches!(event, Event::Refused { .. })), "{events:?}");
        assert_eq!(server.step(), steps);
        for weights in [server.weights(), client.weights().unwrap()] {
            assert_eq!(WeightsHash::of(weights).to_string(), hash);
        }
    }
    Ok(())
}

#[test]
fn a_flipped_bit_in_any_byte_of_a_checkpoint_an_export_or_examples_is_refused() {
    type Opens = fn(&[u8]) -> bool;
    let files: [(&str, Opens); 3] = [
        ("v1/checkpoint.bin", |bytes| Checkpoint::load(bytes).is_ok()),
        ("v1/export.bin", |bytes| Export::load(bytes).is_ok()),
        ("v1/examples-regression.bin", |bytes| StoredExamples::load(bytes).is_ok()),
    ];
    for (name, opens) in files {
        let mut words: Vec<u32> = bytemuck::pod_collect_to_vec(&read(name));
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        assert!(opens(bytes), "{name}");
        for at in 0..bytes.len() {
            bytes[at] ^= 1 << (at % 8);
            assert!(!opens(bytes), "byte {at} of {name}");
            bytes[at] ^= 1 << (at % 8);
        }
    }
}
