//! Program files and model files.

use sha2::{Digest, Sha256};
use tallygrad::{
    Code, Error, Result, TensorType,
    program::{Padding, Program, Window},
    train::{Model, ModelFile, Places, Scaling},
};
use tallygrad_tests::tensors::{Tensor, run};

use crate::{ANY, builder, gradients, inputs};

/// A program with nearly every kind of instruction.
fn rich() -> Result<Program<'static>> {
    let mut g = builder();
    let ([images, filter, p], labels) =
        (inputs(&mut g, [&[ANY, 4, 4, 2], &[2, 2, 2, 3], &[]]), g.input(TensorType::i32([ANY]))?);
    let x = g
        .conv2d(images, filter, [1, 2], Padding::Same)
        .and_then(|x| g.pool(x, 2))
        .and_then(|x| g.flatten(x))?;
    let table = g.constant(Tensor::f32([2, 6], &[0.5; 12]).view()?)?;
    let x = g.cond(
        p,
        |g| g.concat(&[x, x], 1).and_then(|x| g.slice(x, &[0, 2], [ANY, 6])),
        |g| g.dropout(x, 0.5),
    )?;
    let square = g.matmul_transposed(x, true, x, false).and_then(|x| g.matmul(table, x))?;
    let logits = g.gather(square, labels)?;
    let loss = g.cross_entropy_loss(logits, labels)?;
    let outputs = gradients(&mut g, loss, &[images, filter]);
    g.compile(&[images, filter, p, labels], &outputs)
}

fn ones(program: &Program<'_>, rows: usize) -> Option<Vec<Tensor>> {
    let small = |ty: TensorType| ty.with_rows(rows).shape.elements().filter(|&len| len < 10_000);
    program.outputs().try_for_each(|ty| small(ty).map(drop))?;
    program.arena_len(rows).ok().filter(|&len| len < 100_000)?;
    program
        .arguments()
        .map(|ty| Some(Tensor::new(ty.with_rows(rows), vec![1.0; small(ty)?])))
        .collect()
}

#[test]
fn a_program_runs_in_place_from_bytes_at_any_alignment() -> Result<()> {
    let program = rich()?;
    let (flash, data) =
        ([&[0], program.as_bytes(), &[0xff; 9]].concat(), ones(&program, 3).unwrap());
    let loaded = Program::load(&flash[1..])?;
    assert_eq!(loaded.as_bytes().as_ptr(), flash[1..].as_ptr());
    assert_eq!(run(&loaded, &data)?, run(&program, &data)?);
    Ok(())
}

#[test]
fn a_truncated_or_altered_program_is_refused() -> Result<()> {
    let bytes = rich()?.as_bytes().to_vec();
    let message = |bytes: &[u8]| Program::load(bytes).unwrap_err().to_string();
    for len in 4..bytes.len() {
        assert!(message(&bytes[..len]).starts_with("the file is truncated"), "{len}");
    }
    for at in (0..bytes.len()).filter(|&at| at < 64 || at % 7 == 0) {
        let mut altered = bytes.clone();
        altered[at] ^= 1 << (at % 8);
        assert_eq!(Program::load(altered).unwrap_err().code(), Code::InvalidArgument);
    }
    assert_eq!(message(b""), "it is not a tallygrad program");
    assert_eq!(
        message(&[&bytes[..4], &[3], &bytes[5..]].concat()),
        "the program has format version 3, but this release reads 1 to 2"
    );
    Ok(())
}

#[test]
fn a_program_with_any_word_changed_is_refused_or_runs_without_a_panic() -> Result<()> {
    let (mut refused, mut ran) = (0, 0);
    for filter in [[2, 2, 1, 8], [2, 2, 4, 8]] {
        let (mut g, mut window) = (builder(), Window::default());
        (window.dilations, window.padding, window.groups) = ([2, 1], [[1, 1]; 2], 8 / filter[2]);
        let [images, filter] = inputs(&mut g, [&[ANY, 3, 3, 8], &filter]);
        let x = g.convolve(images, filter, &window)?;
        let loss = g.batch_matmul(x, true, x, false)?;
        let loss = g.reduce_sum(loss, &[0, 1, 2, 3], false)?;
        let outputs = gradients(&mut g, loss, &[images, filter]);
        let program = g.compile(&[images, filter], &outputs)?;
        let body = &program.as_bytes()[..program.as_bytes().len() - 32];
        for (at, &word) in body.as_chunks().0.iter().enumerate() {
            let word = u32::from_le_bytes(word);
            for other in [0, word.wrapping_add(1), word.wrapping_sub(1), 9, !0 >> 1, 1 << 31, !0] {
                let mut bytes = body.to_vec();
                bytes[4 * at..][..4].copy_from_slice(&other.to_le_bytes());
                match Program::load([&bytes[..], &Sha256::digest(&bytes)].concat()) {
                    Ok(it) => {
                        ran += usize::from(ones(&it, 2).is_some_and(|x| run(&it, &x).is_ok()))
                    }
                    Err(_) => refused += 1,
                }
            }
        }
    }
    assert!(refused > 1000 && ran > 1000, "{refused} {ran}");
    Ok(())
}

#[test]
fn an_instruction_may_not_write_the_selector_of_a_branch_that_it_is_in() {
    // It fills two elements at `offset`, in branch 2 within branch 1. Their selectors are at 0 and 1.
    let program = |offset: u32| {
        let tensor = |offset, len| [2, 0, offset, 0, 1, len, 0, 0, 0, 0, 0, 0, 0];
        let head = [u32::from_le_bytes(*Program::MAGIC), 1, 324, 0, 4, 0, 0, 0, 3, 2, 1, 0, 0];
        let (tensors, branches) =
            ([tensor(0, 1), tensor(1, 1), tensor(offset, 2)], [0, 0, 0, 2, 1, 1, 0, 2]);
        let words = [&head, tensors.as_flattened(), &branches, &[0, 2, 2], &[0; 10]].concat();
        let bytes = Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
        Program::load([&bytes[..], &Sha256::digest(&bytes)].concat())
    };
    program(2).unwrap();
    for offset in [0, 1] {
        let error = program(offset).unwrap_err().to_string();
        assert_eq!(error, "the program's instruction 0 does not fit its tensors");
    }
}

#[test]
fn a_model_file_keeps_everything_and_refuses_damage() -> Result<()> {
    let mut file = ModelFile::untrained(Model::cnn([4, 4, 1], 2)?, 1)?;
    file.classes = vec!["cat".into(), "\"dög\"".into()];
    file.scaling = Some(Scaling::PerFeature {
        shifts: vec![0.1, 1e-40].into(),
        divisors: vec![1.0 / 3.0, f32::MAX].into(),
    });
    let bytes = file.encode()?;
    let loaded = ModelFile::load(&bytes)?;
    assert_eq!(
        (&loaded.weights, &loaded.classes, loaded.encode()?),
        (&file.weights, &file.classes, bytes.clone())
    );

    let message = |bytes: &[u8]| ModelFile::load(bytes).unwrap_err().to_string();
    for len in [100, bytes.len() / 2, bytes.len() - 1] {
        assert!(message(&bytes[..len]).contains("truncated"), "{len}");
    }
    let replaced = |old: &str, new: &str| {
        let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        message(&[&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat())
    };
    assert_eq!(
        replaced("AAAAAAAAAAAAAAAAAAAAAAAA", "AAAAAAAAAAAABAAAAAAAAAAA"),
        "the training program: the file is damaged: its checksum does not match"
    );
    assert_eq!(
        replaced("\"conv0.bias\":", "\"conv9.bias\":"),
        "the file has no f32 tensor conv0.bias of [8]"
    );
    assert_eq!(
        replaced("format\\\":1", "format\\\":2"),
        "the file has format version 2, but this release reads 1"
    );
    assert_eq!(
        replaced("\"tallygrad\"", "\"othergrad\""),
        "the file has weights but no tallygrad program"
    );
    assert!(message(b"hello, this is no model").starts_with("it is not a safetensors file"));
    assert_eq!(
        message(file.model.training().as_bytes()),
        "it is a program with no weights, not a model file"
    );
    assert_eq!(
        message(&[&bytes[..bytes.len() - 4], &[0xff; 4]].concat()),
        "the tensor dense0.weight has a NaN or an infinity"
    );
    file.scaling = Some(Scaling::Divide(f32::NAN));
    assert!(file.encode().unwrap_err().to_string().starts_with("the scaling has a NaN"));
    file.scaling =
        Some(Scaling::PerFeature { shifts: vec![0.0; 3].into(), divisors: vec![1.0; 2].into() });
    assert_eq!(
        file.encode().unwrap_err().to_string(),
        "the scaling has not as many shifts as divisors"
    );
    Ok(())
}

fn described() -> Result<ModelFile> {
    let mut file = ModelFile::untrained(Model::mlp(2, &[], 2)?, 1)?;
    (file.classes, file.split_seed) = (vec!["cat".into(), "dög".into()], Some(u64::MAX));
    let (shifts, divisors) = (vec![0.1, 7.0].into(), vec![3.0, 1e9].into());
    file.scaling = Some(Scaling::PerFeature { shifts, divisors });
    (file.schema, file.origin) = (Some("{\"format\":1}".into()), Some(vec![1, 2, 3]));
    file.metadata.insert("words".into(), "a\n\"b\"\u{1f}".into());
    Ok(file)
}

#[test]
fn any_flipped_bit_of_a_model_file_is_refused_or_changes_nothing() -> Result<()> {
    let (bytes, mut harmless) = (described()?.encode()?, 0);
    for bit in 0..8 * bytes.len() {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        if let Ok(file) = ModelFile::load(&flipped) {
            assert!(file.encode()? == bytes, "bit {} of byte {}", bit % 8, bit / 8);
            harmless += 1;
        }
    }
    // Those are in the name of a checksum.
    assert!((1..8 * 20).contains(&harmless), "{harmless}");
    Ok(())
}

#[test]
fn the_checksum_covers_unknown_fields_and_a_tool_can_give_it_up() -> Result<()> {
    let bytes = described()?.encode()?;
    let replaced = |bytes: &[u8], old: &str, new: &str| {
        let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        [&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat()
    };
    for (old, new) in [("cat", "cow"), ("split_seed", "later_seed")] {
        let edited = replaced(&bytes, old, new);
        let error = ModelFile::load(&edited).unwrap_err().to_string();
        assert!(error.contains("other metadata do not match their checksum"), "{error}");
        let notices = described()?.take_weights(&edited, None)?.notices;
        assert!(notices[0].starts_with("its tensors are used, but not its scaling"), "{notices:?}");
    }
    let edited = replaced(&replaced(&bytes, "cat", "cow"), "weights_sha256", "was_the_sha256");
    assert_eq!(ModelFile::load(&edited)?.classes[0], "cow");
    Ok(())
}

#[test]
fn a_model_file_streams_both_ways_and_knows_its_length_without_its_weights() -> Result<()> {
    let mut file = ModelFile::untrained(Model::mlp(300, &[200], 2)?, 1)?;
    file.metadata = described()?.metadata;
    let mut pieces = Vec::new();
    file.write(|piece| {
        pieces.push(piece.to_vec());
        Ok::<_, Error>(())
    })?;
    let bytes = pieces.concat();
    assert!(bytes == file.encode()? && pieces.iter().all(|piece| piece.len() <= 1 << 16));
    let mut rest = &bytes[..];
    let read = ModelFile::read::<Box<dyn std::error::Error>>(bytes.len() as u64, |piece| {
        Ok(std::io::Read::read_exact(&mut rest, piece)?)
    });
    let read = read.unwrap();
    assert!(read.weights == file.weights && read.metadata == file.metadata);
    file.weights.clear();
    assert_eq!(file.encoded_len()?, bytes.len() as u64);
    Ok(())
}

#[test]
fn a_models_first_and_last_layers_follow_their_features_and_outputs() -> Result<()> {
    let source = ModelFile::new(Model::mlp(2, &[], 2)?, vec![1.0, 2.0, 11.0, 12.0, 21.0, 22.0]);
    let (mut file, mut places) =
        (ModelFile::untrained(Model::mlp(3, &[], 3)?, 0)?, Places::default());
    places.features = Some(vec![Some(1), None, Some(0)]);
    places.outputs = Some(vec![None, Some(1), Some(0)]);
    let taken = file.take_model(&source, &places, None)?;
    assert!(taken.is_complete && taken.has_moved_features && taken.has_moved_outputs);
    assert_eq!(file.weights, [0.0, 2.0, 1.0, 0.0, 22.0, 21.0, 0.0, 0.0, 0.0, 0.0, 12.0, 11.0]);

    // A convolution has no row for a pixel.
    let source = ModelFile::untrained(Model::cnn([4, 4, 1], 2)?, 1)?;
    places.features = Some((0..16).rev().map(Some).collect());
    let mut file = ModelFile::untrained(Model::cnn([4, 4, 1], 3)?, 0)?;
    let taken = file.take_model(&source, &places, None)?;
    assert!(taken.is_complete && !taken.has_moved_features && taken.has_moved_outputs);
    places.outputs = Some(vec![Some(2); 3]);
    assert!(file.take_model(&source, &places, None).is_err());
    Ok(())
}
