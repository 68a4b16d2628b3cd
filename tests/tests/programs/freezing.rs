//! Freezing a compiled model, against freezing its graph.

use tallygrad::{
    Result,
    program::Optionals,
    train::{Model, Settings},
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
            whole.freeze(|parameter| names.contains(&&*parameter.name))?,
            Model::classifier(graph, x, logits)?,
            whole,
        ];
        let [late, early, never] =
            models.map(|model| trainer(&model, data.clone(), settings).run().unwrap().hash());
        assert!(late == early && late != never, "{names:?}");
    }
    Ok(())
}
