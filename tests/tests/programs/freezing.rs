//! Freezing a compiled model, against freezing its graph.

use tallygrad::{
    Result,
    program::Optionals,
    train::{Model, ModelFile, Settings},
};

use crate::training::{DECAYING, Scripted, mixed_graph, trainer};

#[test]
fn a_compiled_model_freezes_to_the_weights_that_its_graph_does() -> Result<()> {
    let data = Scripted(|step, row| [step as usize % 3, row * 5]);
    let settings = Settings::new(DECAYING.clipped(0.5)).batch(3).epochs(2);
    for names in [
        &["embedding"][..],
        &["trunk.bias", "head1.weight"],
        &["head0.bias", "embedding", "head2.weight"],
    ] {
        let (mut graph, x, logits) = mixed_graph(Optionals::On, true)?;
        let whole = Model::classifier(graph.clone(), x, logits)?;
        names.iter().try_for_each(|name| graph.freeze(name))?;
        let models = [
            without_graph(&whole)?.freeze(|parameter| names.contains(&&*parameter.name))?,
            whole.freeze(|parameter| names.contains(&&*parameter.name))?,
            Model::classifier(graph, x, logits)?,
            whole,
        ];
        let [lifted, late, early, never] =
            models.map(|model| trainer(&model, data.clone(), settings).run().unwrap().hash());
        assert!(lifted == early && late == early && late != never, "{names:?}");
    }
    Ok(())
}

#[test]
fn a_frozen_model_needs_as_little_arena_with_or_without_its_graph() -> Result<()> {
    let whole = ModelFile::untrained(Model::cnn([8, 8, 1], 10)?, 0)?;
    let whole = ModelFile::load(&whole.encode()?)?.model;
    let mut graph = whole.graph().unwrap().clone();
    graph.builder.freeze("conv0").and_then(|()| graph.builder.freeze("conv1"))?;
    let early =
        graph.builder.compile_training(&[graph.features, graph.targets].concat(), graph.loss)?;
    assert!(early.arena_len(32)? < whole.training().arena_len(32)?);

    for model in [without_graph(&whole)?, whole] {
        let late = model.freeze(|parameter| parameter.name.starts_with("conv"))?;
        assert_eq!(late.training().arena_len(32)?, early.arena_len(32)?);
        let listing = late.training().to_string();
        assert!(listing.contains("conv2d") && !listing.contains("_gradient"), "{listing}");
    }
    Ok(())
}

fn without_graph(model: &Model) -> Result<Model> {
    let (training, prediction) = (model.training().clone(), model.prediction().clone());
    Model::from_programs(model.parameters().clone(), training, prediction)
}
