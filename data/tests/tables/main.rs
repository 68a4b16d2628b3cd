//! Tables as loggers, spreadsheets and data frames write them.

#[path = "../common/mod.rs"]
mod common;
mod encodings;
mod layouts;
mod names;
mod numbers;
mod splits;
mod streams;

use tallygrad_core::{
    ViewMut,
    train::{Dataset, Examples, Rows},
};
use tallygrad_data::{Csv, Encoded, Options, Purpose, Source, Split};

const HEADER: &str = "temp,hum,state\n";

/// A logger's 60 rows, in which `change` can replace the cells.
fn rows_with(change: impl Fn(usize, &mut [String; 3])) -> String {
    String::from_iter((0..60).map(|row| {
        let temp = 18.0 + (row % 3 * 4) as f64 + (row * 37 % 100) as f64 / 50.0;
        let state = ["idle", "run", "walk"][row % 3];
        let mut cells = [format!("{temp:.2}"), format!("{}.5", 40 + row * 7 % 23), state.into()];
        change(row, &mut cells);
        cells.join(",") + "\n"
    }))
}

fn rows() -> String {
    rows_with(|_, _| {})
}

/// Those rows under their header, with these cells in one column.
fn table(column: usize, cell: impl Fn(usize, &str) -> String) -> String {
    HEADER.to_owned() + &rows_with(|row, cells| cells[column] = cell(row, &cells[column]))
}

fn options(set: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    set(&mut options);
    options
}

fn csv(text: &str) -> Csv {
    Csv::new("t", text.into()).unwrap()
}

#[track_caller]
fn split_with(text: &str, set: impl FnOnce(&mut Options)) -> Split {
    csv(text).split(None, &options(set)).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[track_caller]
fn split(text: &str) -> Split {
    split_with(text, |_| {})
}

#[track_caller]
fn refusal(text: &str, set: impl FnOnce(&mut Options)) -> String {
    csv(text).split(None, &options(set)).map(drop).unwrap_err().to_string()
}

/// Other rows, as a model that was trained on `data` reads and scales them.
#[track_caller]
fn predicted(data: &Split, text: &str) -> Encoded {
    let schema = tallygrad_data::Schema::from_json(&data.schema.to_json()).unwrap();
    let options = options(|it| it.scaling = Some(data.train.scaling().clone()));
    let mut rows = csv(text).read(&schema, Purpose::Prediction, &options).unwrap();
    rows.examples = rows.examples.scaled(data.train.scaling().clone()).unwrap();
    rows
}

/// The features and the labels' words.
fn gathered(rows: &Examples) -> (Vec<f32>, Vec<f32>) {
    let (len, ty) = (rows.rows(), rows.column(1).unwrap());
    let (mut x, mut y) = (vec![0.0; len * rows.width()], vec![0.0; len * rows.outputs()]);
    let labels = match ty.shape.dim(1) {
        Some(outputs) => ViewMut::f32([len, outputs], &mut y),
        None => ViewMut::i32([len], bytemuck::cast_slice_mut(&mut y)),
    };
    let mut columns = [ViewMut::f32([len, rows.width()], &mut x).unwrap(), labels.unwrap()];
    rows.gather(Rows::in_order(0..len as u32), &mut columns).unwrap();
    (x, y)
}

#[track_caller]
fn assert_told(notices: &[String], words: &str) {
    assert!(notices.iter().any(|notice| notice.contains(words)), "{words}: {notices:#?}");
}
