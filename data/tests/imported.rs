//! Tables and IDX files for a model that was trained elsewhere.

mod common;

use common::*;
use tallygrad_core::Result;
use tallygrad_data::{Csv, Options, Purpose, Schema, Source, Split, Task};

fn table(text: &str, options: &Options) -> Result<Split> {
    Csv::new("t", text.into())?.split(None, options)
}

#[test]
fn a_tables_numbers_fill_the_inputs_unscaled_and_its_labels_are_outputs() -> Result<()> {
    let text = "digit,a,b,c,d\n7,1,2,3,40\n3,5,6,7,80\n7,9,9,9,9\n3,9,9,9,10";
    let mut options = taking(&[input("in", &[2, 0])]);
    options.label = Some("digit".into());
    let data = table(text, &options)?;
    assert_eq!(sorted_rows(&data.train)[..2], [[1., 2., 3., 40., 7.], [5., 6., 7., 80., 3.]]);
    assert_eq!(data.schema.arrays(), [("in".into(), vec![2, 2])]);

    // The label came first, and the schema remembers that with no option.
    let schema = Schema::from_json(&data.schema.to_json())?;
    let again =
        Csv::new("t", text.into())?.read(&schema, Purpose::Prediction, &Options::default())?;
    assert_eq!(gathered(&again.examples)[0][..4], [1., 2., 3., 40.]);

    options.new_classes = true;
    assert_eq!(table(text, &options)?.schema.classes(), ["3", "7"]);
    Ok(())
}

#[test]
fn other_labels_are_sorted_left_as_they_are_or_refused() -> Result<()> {
    let options = taking(&[input("in", &[1])]);
    noticed(
        &table("a,y\n1,no\n2,maybe\n3,no", &options)?.notices,
        "sorted order: \"maybe\", \"no\"",
    );
    assert_eq!(
        sorted_rows(&table("a,y\n1,0.5\n2,300", &options)?.train),
        [[1.0, 0.5], [2.0, 300.0]]
    );
    refused(
        table("a,y\n1,-1\n2,1\n3,1\n4,-1", &options),
        "the label -1 is not the index of an output",
    );
    refused(
        table("a,b,y\n1,2,0.5\n2,3,7", &options),
        "the table has 2 features, but the model takes \"in\" [rows, 1]",
    );
    refused(table("a,y\nred,0.5\nblue,7", &options), "column 1 (\"a\") is text");
    Ok(())
}

#[test]
fn a_model_that_has_met_no_data_reads_a_table_by_position() -> Result<()> {
    let schema = Schema::for_model(&[input("in", &[1, 2])], Task::Regression, 3)?;
    let read = |text: &str, purpose| {
        Csv::new("t", text.into())?.read(&schema, purpose, &Options::default())
    };
    assert_eq!(
        gathered(&read("1,2\n3,4", Purpose::Prediction)?.examples),
        [vec![1., 2., 3., 4.], vec![0.0; 6]]
    );
    refused(read("1,2,0\n3,4,1", Purpose::Training), "a table has one label");
    Ok(())
}

#[test]
fn idx_pixels_are_not_divided_and_must_have_the_models_shape() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for part in ["train", "t10k"] {
        let write = |kind, bytes: &[u8]| {
            std::fs::write(folder.path().join(format!("{part}-{kind}-ubyte")), bytes).unwrap()
        };
        write("images-idx3", &[0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 1, 2, 3, 4, 255]);
        write("labels-idx1", &[0, 0, 8, 1, 0, 0, 0, 1, 5]);
    }
    let split =
        |shape| tallygrad_data::open(folder.path())?.split(None, &taking(&[input("in", shape)]));
    let data = split(&[1, 0, 0])?;
    assert_eq!(sorted_rows(&data.test), [[0., 1., 2., 3., 4., 255., 5.]]);
    assert_eq!(data.schema.arrays()[0].1, [1, 2, 3]);
    noticed(&data.notices, "from 0 to 255");
    refused(split(&[3, 2]), "the other way round");
    Ok(())
}
