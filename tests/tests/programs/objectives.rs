//! Losses and scores, against plain arithmetic in f64.

use tallygrad::{
    Shape, TensorType, Trainer, View,
    program::Init,
    train::{
        Dataset, Examples, Loss, Model, ModelFile, Objective, Optimizer, Scores, Settings,
        probabilities,
    },
};

use crate::{ANY, assert_close, builder};

const LOGITS: [f32; 12] = [2., 0., -1., 0.5, 1., 0., -1., 3., 0.5, 1., -2., 0.25];
const CLASSES: [i32; 4] = [0, 0, 1, 2];
const LABELS: [f32; 12] = [1., 0., 0., 1., 0., 0., 0., 1., 1., 1., 0., 0.];

/// Its output is its features plus a bias, which starts at zero.
fn biased(objective: Objective, width: usize) -> Model {
    let mut g = builder();
    let x = g.input(TensorType::f32([ANY, width])).unwrap();
    let bias = g.parameter("bias", [width], Init::Constant(0.0)).unwrap();
    let output = g.add(x, bias).unwrap();
    Model::for_objective(objective, g, &[x], output).unwrap()
}

fn classes() -> Examples<'static> {
    Examples::floats(3, LOGITS.to_vec(), CLASSES.to_vec()).unwrap()
}

fn labels() -> Examples<'static> {
    Examples::vector_regression(3, LOGITS.to_vec(), 3, LABELS.to_vec()).unwrap()
}

/// The loss and the gradient of one step of training, against `loss` and its differences.
#[track_caller]
fn assert_trains_by(model: &Model, data: Examples<'static>, loss: impl Fn(usize, &[f64]) -> f64) {
    let mean = |bias: [f64; 3]| {
        let row = |row: usize| [0, 1, 2].map(|at| f64::from(LOGITS[3 * row + at]) + bias[at]);
        (0..4).map(|at| loss(at, &row(at))).sum::<f64>() / 4.0
    };
    let step = |at| [0, 1, 2].map(|other| if other == at { 1e-6 } else { 0.0 });
    let downhill = [0, 1, 2].map(|at| (mean(step(at).map(|it| -it)) - mean(step(at))) / 2e-6);
    let settings = Settings::new(Optimizer::sgd(1.0)).batch(data.rows()).replicas(3);
    let trained = Trainer::new(model.executable(), model.parameters(), data, settings);
    let trained = trained.weights(vec![0.0; 3]).run().unwrap();
    assert_close(&[trained.loss], &[mean([0.0; 3])]);
    assert_close(&trained.weights, &downhill);
}

fn cross_entropy(row: usize, logits: &[f64], smoothing: f64) -> f64 {
    let total = logits.iter().map(|it| it.exp()).sum::<f64>().ln();
    let share = |class| smoothing / 3.0 + (1.0 - smoothing) * f64::from(class == CLASSES[row]);
    (0..3).map(|class| share(class) * (total - logits[class as usize])).sum()
}

fn one_each(row: usize, logits: &[f64], weights: [f64; 3], smoothing: f64) -> f64 {
    let each = |at: usize| {
        let (label, chance) = (f64::from(LABELS[3 * row + at]), 1.0 / (1.0 + (-logits[at]).exp()));
        let soft = label * (1.0 - smoothing) + smoothing / 2.0;
        let weight = if label == 1.0 { weights[at] } else { 1.0 };
        -weight * (soft * chance.ln() + (1.0 - soft) * (1.0 - chance).ln())
    };
    (0..3).map(each).sum::<f64>() / 3.0
}

#[test]
fn class_weights_and_smoothing_change_the_loss_as_keras_does() {
    let model = biased(Objective::Classification, 3);
    for (loss, weights, smoothing) in [
        (Loss::new(), [1.0; 3], 0.0),
        (Loss::new().label_smoothing(0.25), [1.0; 3], 0.25),
        (Loss::new().class_weights(vec![0.5, 0., 3.]).label_smoothing(0.125), [0.5, 0., 3.], 0.125),
        (Loss::new().balanced(&classes()), [4.0 / 6.0, 4.0 / 3.0, 4.0 / 3.0], 0.0),
    ] {
        let changed = model.with_loss(&loss).unwrap();
        let plain = model.score(&[0.0; 3], &classes()).unwrap();
        assert_eq!(changed.score(&[0.0; 3], &classes()).unwrap(), plain);
        assert_trains_by(&changed, classes(), |row, logits| {
            weights[CLASSES[row] as usize] * cross_entropy(row, logits, smoothing)
        });
    }
}

#[test]
fn several_labels_are_each_a_choice_of_their_own() {
    let stored = ModelFile::untrained(biased(Objective::MultiLabel, 3), 0).unwrap().encode();
    let model = ModelFile::load(&stored.unwrap()).unwrap().model;
    assert_eq!(model.objective(), Some(Objective::MultiLabel));
    for (loss, weights, smoothing) in [
        (Loss::new(), [1.0; 3], 0.0),
        (Loss::new().balanced(&labels()).label_smoothing(0.25), [1.0 / 3.0, 3.0, 3.0], 0.25),
    ] {
        let changed = model.with_loss(&loss).unwrap();
        assert_trains_by(&changed, labels(), |row, it| one_each(row, it, weights, smoothing));
    }
    let scores = model.score(&[0.0; 3], &labels()).unwrap();
    let counts = scores.classes().iter().map(|it| [it.rows, it.predicted, it.correct]);
    assert_eq!(Vec::from_iter(counts), [[3, 3, 3], [1, 2, 1], [1, 2, 1]]);
    assert_eq!((scores.accuracy(), scores.confusion().len()), (Some(0.5), 0));
    let loss = |row: usize| one_each(row, &LOGITS.map(f64::from)[3 * row..], [1.0; 3], 0.0) / 4.0;
    assert_close(&[scores.loss() as f32], &[(0..4).map(loss).sum()]);
}

#[test]
fn a_binary_model_has_one_logit_and_is_a_classifier() {
    let model = biased(Objective::Binary, 1);
    let data = Examples::floats(1, vec![2.0, -1.0], vec![1, 1]).unwrap();
    let scores = model.score(&[0.0], &data).unwrap();
    assert_eq!(
        (model.objective(), scores.accuracy()),
        (Some(Objective::Classification), Some(0.5))
    );
    assert_close(&[scores.loss() as f32], &[((-2_f64).exp().ln_1p() + 1_f64.exp().ln_1p()) / 2.0]);
    let error = Model::mlp_for(Objective::Binary, 2, &[], 2).unwrap_err();
    assert!(error.to_string().contains("one logit for each row"), "{error}");

    let (mut both, mut each) = ([0.0, 2.0], [2.0, -1000.0]);
    probabilities(Objective::Binary, &mut both);
    probabilities(Objective::MultiLabel, &mut each);
    assert_close(&[both, each].concat(), &[0.119_203, 0.880_797, 0.880_797, 0.0]);
}

#[test]
fn a_classifiers_scores_have_its_confusions_precision_and_recall() {
    let scores = biased(Objective::Classification, 3).score(&[0.0; 3], &classes()).unwrap();
    assert_eq!(Vec::from_iter(scores.confusion()), [[1, 1, 0], [0, 1, 0], [1, 0, 0]]);
    let each = scores.classes().iter().map(|it| [it.precision(), it.recall(), it.f1()]);
    let expected = [[Some(0.5); 3], [0.5, 1.0, 2.0 / 3.0].map(Some), [None, Some(0.0), Some(0.0)]];
    assert_eq!(Vec::from_iter(each), expected);
    let loss = |row: usize| cross_entropy(row, &LOGITS.map(f64::from)[3 * row..][..3], 0.0) / 4.0;
    assert_close(&[scores.loss() as f32], &[(0..4).map(loss).sum()]);
    assert_eq!((scores.accuracy(), scores.rmse()), (Some(0.5), None));

    let mut errors = Scores::new(Objective::Regression, 2);
    errors.add(&[8.0, -10.0], &View::f32([1, 2], &[7.0, -17.0]).unwrap()).unwrap();
    assert_eq!((errors.rmse(), errors.mae(), errors.accuracy()), (Some(5.0), Some(4.0), None));
    assert!(errors.add(&[8.0, -10.0], &View::i32([2], &[0, 1]).unwrap()).is_err());
    let mut two = Scores::new(Objective::Classification, 2);
    let error = two.add(&[0.0, 1.0], &View::i32([1], &[2]).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "the label 2 is not one of the 2 classes");
}

#[test]
fn a_loss_of_ones_own_is_scored_without_dropout_and_never_replaced() {
    let mut g = builder();
    let [x, y] = [(); 2].map(|()| g.input(TensorType::f32([Shape::ANY, 3])).unwrap());
    let bias = g.parameter("bias", [3], Init::Constant(0.0)).unwrap();
    let output = g.add(x, bias).and_then(|it| g.dropout(it, 0.5)).unwrap();
    let errors = g.sub(output, y).and_then(|it| g.abs(it)).unwrap();
    let loss = g.reduce_mean(errors, &[0, 1], false).unwrap();
    let model = Model::new(&g, &[x], &[y], output, loss).unwrap();
    let scores = model.score(&[0.0; 3], &labels()).unwrap();
    assert_close(&[scores.loss() as f32, scores.mae().unwrap() as f32], &[9.25 / 12.0; 2]);

    let (smooth, classifier) =
        (Loss::new().label_smoothing(0.1), biased(Objective::Classification, 3));
    for (model, loss, cause) in [
        (&model, &smooth, "a loss of its own"),
        (&classifier.with_loss(&smooth).unwrap(), &smooth, "a loss of its own"),
        (&biased(Objective::Regression, 3), &smooth, "a regression has no classes"),
        (&classifier, &Loss::new().class_weights(vec![1.0]), "1 class weights for 3 classes"),
        (&classifier, &Loss::new().class_weights(vec![1., -1., 1.]), "at least 0"),
        (&classifier, &Loss::new().label_smoothing(f32::NAN), "at least 0 and below 1"),
    ] {
        let error = model.with_loss(loss).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
