//! Frozen weights that stay in an export's bytes.

use tallygrad::{
    Result, Trainer,
    program::{Init, Interpreter, Optionals, Parameters},
    train::{Export, ExportWriter, Model, Settings, WeightsHash, evaluate},
};

use crate::training::{DECAYING, Scripted, mixed, trainer};

const DATA: Scripted = Scripted(|step, row| [step as usize % 3, row * 5]);
const SETTINGS: Settings = Settings::new(DECAYING.clipped(0.5)).batch(3).epochs(2);

fn frozen(prefixes: &[&str]) -> Result<Model> {
    let model = mixed(Optionals::On, true)?;
    model.freeze(|parameter| prefixes.iter().any(|prefix| parameter.name.starts_with(prefix)))
}

/// The model's export, `shift` bytes after a multiple of 4.
fn export(model: &Model, shift: usize) -> Result<&'static [u8]> {
    let mut weights = vec![0.0; model.parameters().elements()];
    model.parameters().initialise(0, &mut weights)?;
    let job = trainer(model, DATA, SETTINGS).threads(1).job()?;
    let writer = ExportWriter::new(model.training(), SETTINGS).prediction(model.prediction());
    let bytes = writer.weights(&weights).planned(&job).encode()?;
    let flash = vec![0; bytes.len() + 8].leak();
    let start = flash.as_ptr().align_offset(4) + shift;
    flash[start..][..bytes.len()].copy_from_slice(&bytes);
    Ok(&flash[start..])
}

#[test]
fn packed_weights_train_and_predict_as_the_whole_vector_does() -> Result<()> {
    for prefixes in [&[][..], &["embedding"], &["trunk"], &["head0.bias", "head1", "trunk.bias"]] {
        let model = frozen(prefixes)?;
        let expected = trainer(&model, DATA, SETTINGS).run()?;
        let bytes = export(&model, 0)?;
        let mut export = Export::load(bytes)?;
        export.in_place()?;
        let is_trained = |name: &str| !prefixes.iter().any(|prefix| name.starts_with(prefix));
        let trained = model.parameters().iter().filter(|parameter| is_trained(&parameter.name));
        assert_eq!(
            export.parameters(),
            trained.map(|parameter| parameter.range.len()).sum::<usize>()
        );

        let (mut first, mut packed) = (vec![0.0; export.parameters()], Parameters::new());
        export.initialise(&mut first)?;
        packed.add("packed", [first.len()], Init::Stored)?;
        let executable = Interpreter::new(export.training().clone());
        let trainer = Trainer::new(executable, &packed, DATA, SETTINGS).threads(1).weights(first);
        assert_eq!(Export::needs_in_place(bytes).block_len, trainer.job()?.block_len());
        let weights = trainer.run()?.weights;
        assert_eq!(WeightsHash::of_pieces(export.all_weights(&weights)?), expected.hash());
        assert!(export.all_weights(&weights[1..]).is_err());

        let scratch = &mut vec![0.0; 1 << 16];
        let found = evaluate(export.prediction().unwrap(), &weights, &DATA, scratch)?;
        assert_eq!(found, model.evaluate(&expected.weights, &DATA)?);
    }
    Ok(())
}

#[test]
fn frozen_weights_must_be_there_and_aligned() -> Result<()> {
    let model = frozen(&["trunk"])?;
    let error = Export::load(export(&model, 1)?)?.in_place().unwrap_err();
    assert!(error.to_string().contains("must be 4-byte aligned"), "{error}");
    let bare = ExportWriter::new(model.training(), SETTINGS).encode()?;
    let error = Export::load(&bare)?.in_place().unwrap_err();
    assert!(error.to_string().contains("no first weights"), "{error}");
    Ok(())
}

#[test]
fn frozen_weights_have_no_gradient_and_no_optimizer_state() -> Result<()> {
    let model = frozen(&["embedding", "trunk", "head0", "head1", "head2.weight"])?;
    let memory = trainer(&model, DATA, SETTINGS).threads(1).memory()?;
    // Each piece is one cache line: two moments and a count, the sum, and the gradient.
    assert_eq!([memory.optimizer, memory.sum, memory.gradients], [3 * 64, 64, 64]);
    Ok(())
}

#[test]
fn the_fingerprint_tells_which_weights_are_frozen_and_at_what_values() -> Result<()> {
    let settings = |name: &str, changed: &str| {
        let model = frozen(&[name])?;
        let mut weights = vec![0.0; model.parameters().elements()];
        weights[model.parameters().get(changed).unwrap().range.start] = 1.0;
        let bytes = ExportWriter::new(model.training(), SETTINGS).weights(&weights).encode()?;
        let mut flash = vec![0_u32; bytes.len() / 4];
        bytemuck::cast_slice_mut(&mut flash).copy_from_slice(&bytes);
        let mut export = Export::load(bytemuck::cast_slice(&flash))?;
        export.in_place().map(|()| format!("{:?}", export.settings()))
    };
    let first = settings("head0", "trunk.bias")?;
    assert_eq!(first, settings("head0", "head2.bias")?);
    assert_ne!(first, settings("head1", "trunk.bias")?);
    assert_ne!(first, settings("head0", "head0.bias")?);
    Ok(())
}
