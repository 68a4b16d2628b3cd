//! NumPy's files, as people save them and as they go wrong.

mod common;

use common::*;
use tallygrad_core::{
    Result,
    train::{Dataset, Model, ModelFile, Scaling, StoredExamples},
};
use tallygrad_data::{
    Arrays, Csv, Input, Options, Purpose, Schema, Signature, Source, Split, Task,
    npy::{Dtype, Writer},
};
use zip::write::SimpleFileOptions;

fn classes() -> Vec<u8> {
    integers(&[2], &[1, 0])
}

fn split(x: Vec<u8>, y: Vec<u8>, shape: &[usize]) -> Result<Split> {
    npz(&[("x", x), ("y", y)]).split(None, &taking(&[input("input", shape)]))
}

fn labelled(y: Vec<u8>, task: Option<Task>) -> Result<Split> {
    let mut options = taking(&[input("input", &[1])]);
    options.task = task;
    npz(&[("x", counting(&[2, 1])), ("y", y)]).split(None, &options)
}

fn written(dtype: Dtype, shape: &[usize], values: &[f32]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), dtype, shape).unwrap();
    values.chunks(2).for_each(|some| writer.write(some).unwrap());
    writer.finish().unwrap()
}

#[test]
fn every_dtype_byte_order_and_order_of_axes_gives_the_same_rows() -> Result<()> {
    use Dtype::*;
    let (shape, values) = ([2, 3, 2], count_to(12));
    let mut forms = Vec::from(
        [I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64]
            .map(|dtype| written(dtype, &shape, &values)),
    );
    forms.push(raw(
        "'>i2'",
        false,
        &shape,
        &Vec::from_iter((0..12_i16).flat_map(i16::to_be_bytes)),
    ));
    forms.push(raw("'|u1'", true, &shape, &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]));
    for x in forms {
        let file = zipped(SimpleFileOptions::default(), &[("x", x), ("y", classes())]);
        let data =
            Arrays::from_reader("a", &file[..])?.split(None, &taking(&[input("in", &[3, 2])]))?;
        assert_eq!(
            sorted_rows(&data.train),
            [[0., 1., 2., 3., 4., 5., 1.], [6., 7., 8., 9., 10., 11., 0.]]
        );
    }
    Ok(())
}

#[test]
fn the_writer_gives_numpys_bytes_and_counts_its_values() {
    let file = written(Dtype::Bool, &[3], &[0.0, 2.0, 1.0]);
    let (header, data) = file.split_at(file.len() - 3);
    let header = String::from_utf8_lossy(header);
    assert!(header.contains("'descr': '|b1', 'fortran_order': False, 'shape': (3,"), "{header}");
    assert_eq!(data, [0, 1, 1]);
    assert!(written(Dtype::I16, &[], &[-2.0]).ends_with(b"\n\xfe\xff"));
    let new = || Writer::new(Vec::new(), Dtype::F32, &[1]).unwrap();
    assert!(new().write(&[1.0, 2.0]).is_err() && new().finish().is_err());
}

#[test]
fn arrays_are_found_by_the_names_that_people_give_them() -> Result<()> {
    let options = taking(&[input("input.1", &[1])]);
    for [x, y] in [
        ["X", "Y"],
        ["input.1", "labels"],
        ["arr_0", "arr_1"],
        ["data", "target"],
        ["mel", "y"],
        ["trainX", "trainY"],
        ["d/x", "d/y"],
    ] {
        let data = npz(&[(x, counting(&[2, 1])), (y, classes())]).split(None, &options)?;
        assert_eq!(sorted_rows(&data.train), [[0.0, 1.0], [1.0, 0.0]], "{x}");
        assert_eq!(data.schema.arrays(), [("input.1".into(), vec![1])]);
    }
    let file = |names: &[&str]| npz(&Vec::from_iter(names.iter().map(|&name| (name, classes()))));
    noticed(&file(&["x", "y", "ids"]).split(None, &options)?.notices, "a: passed over \"ids\"");
    refused(
        file(&["a", "b", "y"]).split(None, &options),
        "\"x\" or \"input.1\", but the file has \"a\", \"b\", \"y\"",
    );
    refused(file(&["arr_0", "arr_1", "arr_2"]).split(None, &options), "the features must be");
    refused(file(&["data", "images", "y"]).split(None, &options), "both \"data\" and \"images\"");
    refused(file(&["x", "kind"]).split(None, &options), "the labels must be in an array \"y\"");
    let mut chosen = options.clone();
    (chosen.label, chosen.ignore) = (Some("kind".into()), vec!["b".into()]);
    assert!(file(&["a", "b", "kind"]).split(None, &chosen)?.notices.is_empty());
    Ok(())
}

#[test]
fn a_file_with_parts_tests_on_its_own_test_rows() -> Result<()> {
    let file = npz(&[
        ("x_train", counting(&[2, 1])),
        ("y_train", classes()),
        ("x_test", floats(&[1, 1], &[9.0])),
        ("y_test", integers(&[1], &[2])),
    ]);
    let mut options = taking(&[input("in", &[1])]);
    options.train_on_all = false;
    let data = file.split(None, &options)?;
    assert_eq!((data.train.rows(), sorted_rows(&data.test)), (2, vec![vec![9.0, 2.0]]));
    for (purpose, rows) in [(Purpose::Training, 2), (Purpose::Testing, 1), (Purpose::Prediction, 1)]
    {
        assert_eq!(file.read(&data.schema, purpose, &options)?.examples.rows(), rows);
    }
    Ok(())
}

#[test]
fn several_inputs_are_joined_in_the_models_order_and_take_their_sizes_from_the_data() -> Result<()>
{
    let options = taking(&[Input::new("ids", vec![None], true), input("mask", &[0])]);
    let file = |ids| {
        npz(&[
            ("mask", written(Dtype::Bool, &[2, 2], &[1., 0., 1., 1.])),
            ("ids", ids),
            ("y", classes()),
        ])
    };
    let good = file(integers(&[2, 2], &[7, 0, 1 << 24, 9]));
    let data = good.split(None, &options)?;
    assert_eq!(sorted_rows(&data.train), [[7., 0., 1., 0., 1.], [16_777_216., 9., 1., 1., 0.]]);
    assert_eq!(good.inputs(&options)?[0].shape, [Some(2)]);
    refused(
        file(integers(&[2, 1], &[0, (1 << 24) + 1])).split(None, &options),
        "\"ids\": row 1 (from 0) has 16777217",
    );
    refused(
        file(floats(&[2, 1], &[0.0, 0.5])).split(None, &options),
        "row 1 (from 0) has 0.5, but the input \"ids\" takes whole",
    );
    refused(
        file(counting(&[3, 1])).split(None, &options),
        "\"ids\" has 3 rows, but \"mask\" has 2",
    );
    refused(
        npz(&[("x", classes()), ("y", classes())]).split(None, &options),
        "an array for each of \"ids\", \"mask\"",
    );
    Ok(())
}

#[test]
fn a_shape_fits_only_if_no_element_would_move() {
    let fit = |row: &[usize], wanted| {
        split(counting(&[&[2], row].concat()), classes(), wanted)
            .map(|it| it.schema.arrays().remove(0).1)
    };
    for row in [&[1, 4, 5][..], &[4, 5], &[4, 5, 1], &[20]] {
        assert_eq!(fit(row, &[1, 4, 5]).unwrap(), [1, 4, 5]);
        assert_eq!(fit(row, &[1, 0, 5]).unwrap(), [1, 4, 5]);
        assert_eq!(fit(row, &[20]).unwrap(), [20]);
    }
    refused(
        fit(&[4, 5, 3], &[3, 4, 5]),
        "\"x\" is [2, 4, 5, 3], but the model takes \"input\" [rows, 3, 4, 5]: the data has its channels last (NHWC)",
    );
    refused(fit(&[3, 4, 5], &[0, 0, 3]), "channels first (NCHW)");
    refused(fit(&[5, 4], &[1, 4, 5]), "two axes are the other way round");
    refused(fit(&[4, 5], &[2, 4, 5]), "x[None]");
    refused(fit(&[2, 10], &[4, 5]), "the model takes");
    refused(fit(&[4, 5], &[0]), "[rows, ?]");
    refused(fit(&[20], &[0, 0]), "[rows, ?, ?]");
    refused(fit(&[0], &[0]), "\"x\" is empty");
}

#[test]
fn an_integer_is_its_class_and_a_float_is_a_quantity() -> Result<()> {
    let data = labelled(integers(&[2, 1], &[7, 2]), None)?;
    assert_eq!(sorted_rows(&data.train), [[0.0, 7.0], [1.0, 2.0]]);
    assert_eq!(data.schema.classes().len(), 8);

    let data = labelled(floats(&[2, 1, 2], &[0.5, 100.0, -3.0, 4.0]), None)?;
    assert_eq!(sorted_rows(&data.train), [[0.0, 0.5, 100.0], [1.0, -3.0, 4.0]]);
    assert!(data.schema.target.outputs() == 2 && data.notices.is_empty());

    let (whole, hot) = (floats(&[2], &[2.0, 0.0]), floats(&[2, 3], &[0., 0., 1., 1., 0., 0.]));
    for (y, like) in [(whole, "whole numbers"), (hot, "one-hot rows")] {
        let data = labelled(y.clone(), None)?;
        assert_eq!(data.schema.target.task(), Task::Regression);
        noticed(&data.notices, like);
        assert_eq!(
            sorted_rows(&labelled(y, Some(Task::Classification))?.train),
            [[0.0, 2.0], [1.0, 0.0]]
        );
    }
    assert_eq!(labelled(classes(), Some(Task::Regression))?.schema.target.task(), Task::Regression);
    assert_eq!(
        labelled(written(Dtype::Bool, &[2], &[1.0, 0.0]), None)?.schema.classes(),
        ["0", "1"]
    );
    refused(labelled(integers(&[2], &[1, -1]), None), "\"y\": row 1 (from 0) has -1");
    refused(labelled(integers(&[2], &[1, 1 << 20]), None), "limit of 65,536 classes");
    refused(labelled(integers(&[2, 2], &[1, 1, 0, 2]), None), "--task regression");
    refused(labelled(floats(&[2], &[1.0, 0.5]), Some(Task::Classification)), "has 0.5");
    refused(labelled(integers(&[3], &[1, 0, 1]), None), "\"x\" has 2 rows, but \"y\" has 3");
    Ok(())
}

#[test]
fn named_classes_are_sorted_and_an_integer_is_then_an_index() -> Result<()> {
    let unicode = Vec::from_iter("nö\0ja\0".chars().flat_map(|c| u32::from(c).to_le_bytes()));
    for y in [raw("'<U3'", false, &[2], &unicode), raw("'|S3'", false, &[2], "nöja\0".as_bytes())]
    {
        let data = labelled(y, None)?;
        assert_eq!(data.schema.classes(), ["ja", "nö"]);
        noticed(&data.notices, "in sorted order: \"ja\", \"nö\"");
        let read = |y| {
            npz(&[("x", counting(&[2, 1])), ("y", y)]).read(
                &data.schema,
                Purpose::Training,
                &Options::default(),
            )
        };
        assert_eq!(gathered(&read(classes())?.examples)[1], [1.0, 0.0]);
        refused(read(integers(&[2], &[0, 2])), "has the class 2, but the model's are 0 to 1");
    }
    Ok(())
}

#[test]
fn a_built_in_model_gets_standard_scaling_and_a_fifth_held_out() -> Result<()> {
    let y = integers(&[10], &[0, 1, 0, 1, 0, 1, 0, 1, 0, 1]);
    let of = |row: &[usize]| {
        npz(&[("x", counting(&[&[10], row].concat())), ("y", y.clone())])
            .split(None, &Options::default())
    };
    let data = of(&[4, 5, 3])?;
    assert_eq!((data.train.rows(), data.test.rows(), data.image), (8, 2, Some([4, 5, 3])));
    assert!(matches!(data.train.scaling(), Scaling::PerFeature { .. }));
    assert_eq!((of(&[1, 6, 5])?.image, of(&[3, 6, 5])?.image), (Some([6, 5, 1]), None));
    assert_ne!(data.checksum, of(&[2])?.checksum);
    Ok(())
}

#[test]
fn a_lone_array_serves_for_prediction_and_whole_arrays_keep_their_shapes() -> Result<()> {
    let lone = Arrays::from_reader("a", &counting(&[2, 3])[..])?;
    let schema = Schema::for_model(&[input("in", &[3])], Task::Regression, 4)?;
    let options = Options::default();
    assert_eq!(
        gathered(&lone.read(&schema, Purpose::Prediction, &options)?.examples),
        [count_to(6), vec![0.0; 8]]
    );
    refused(lone.read(&schema, Purpose::Training, &options), "a .npy is one array");

    let file = npz(&[("y", floats(&[], &[f32::INFINITY])), ("x", counting(&[0, 3]))]);
    let [x, y] = &file.whole(&["x", "y"])?[..] else { panic!() };
    assert_eq!(
        (&x.shape[..], &y.shape[..], &y.values[..]),
        (&[0, 3][..], &[][..], &[f32::INFINITY][..])
    );

    let mut keeping = Options::default();
    keeping.keep = vec!["id".into()];
    let file = npz(&[("x", counting(&[2, 3])), ("id", integers(&[2], &[1 << 40, 5]))]);
    assert_eq!(
        file.read(&schema, Purpose::Prediction, &keeping)?.kept[0].cells,
        ["1099511627776", "5"]
    );
    Ok(())
}

#[test]
fn what_is_not_finite_not_numbers_or_damaged_is_refused_by_name() {
    let huge = Vec::from_iter([0.0, 1e300].into_iter().flat_map(f64::to_le_bytes));
    let good = counting(&[2, 1]);
    for (x, cause) in [
        (floats(&[2, 1], &[0.0, f32::NAN]), "a: \"x\": row 1 (from 0) has NaN"),
        (raw("'<f8'", false, &[2, 1], &huge), "row 1 (from 0) has 1e300"),
        (raw("'|O'", false, &[2], b"\x80\x04N."), "pickle, which is never read"),
        (raw("'<c8'", false, &[2], &[0; 16]), "its dtype is <c8"),
        (raw("'|S1'", false, &[2], b"ab"), "it holds text"),
        (raw("[('a', '<f4')]", false, &[2], &[0; 8]), "structured array"),
        (raw(&"{".repeat(3000), false, &[2], &[]), "header is damaged"),
        (raw("'<f4'", false, &[1 << 31, 1 << 31, 1 << 31, 0], &[]), "more than the limit"),
        (raw("'<f4'", false, &[2, 1 << 28], &[]), "it has 0 of 2147483648 bytes"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "limit of 4,096 bytes"),
        ([&good[..], &good].concat(), "more than the 8 bytes"),
        (floats(&[], &[1.0]), "is one value"),
    ] {
        refused(split(x, classes(), &[1]), cause);
    }
    let open =
        |file: &[u8]| Arrays::from_reader("a", file)?.split(None, &taking(&[input("x", &[1])]));
    let file =
        savez(&[("x", floats(&[2, 1], &[1.0, f32::from_le_bytes(*b"HERE")])), ("y", classes())]);
    refused(open(&file[..file.len() - 30]), "truncated or damaged");
    let mut altered = file.clone();
    altered[file.windows(4).position(|it| it == b"HERE").unwrap()] ^= 1;
    refused(open(&altered), "\"x\": it is damaged");
    refused(open(b"\x80\x04\x95"), "Python pickle");

    // The archive's directory claims a gigabyte.
    let mut bomb = zipped(SimpleFileOptions::default(), &[("x", good)]);
    let entry = bomb.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    bomb[entry + 27] = 0x40;
    refused(open(&bomb), "past the limit of 100 times its size");
}

#[test]
fn a_tables_model_reads_arrays_of_its_width() -> Result<()> {
    let schema =
        |text: &str| Csv::new("t", text.into())?.split(None, &taking(&[])).map(|it| it.schema);
    let read = |schema, x, y| {
        npz(&[("x", x), ("y", y)]).read(schema, Purpose::Training, &Options::default())
    };
    let from_one = schema("a,b,kind\n1,2,1\n3,4,2\n5,6,1\n7,9,2")?;
    assert_eq!(
        gathered(&read(&from_one, counting(&[2, 2]), integers(&[2], &[2, 1]))?.examples)[1],
        [1.0, 0.0]
    );
    refused(read(&from_one, counting(&[2, 3]), classes()), "the model takes \"x\" [rows, 2]");
    let standardised = schema("a,b,size\n1,2,0.5\n3,4,4.5")?;
    assert_eq!(
        gathered(&read(&standardised, counting(&[2, 2]), floats(&[2], &[2.5, 6.5]))?.examples)[1],
        [0.0, 2.0]
    );
    Ok(())
}

#[test]
fn a_schema_is_of_format_2_only_if_it_needs_to_be() -> Result<()> {
    let table = Csv::new("t", "a,size\n0,0.5\n4,4.5".into())?.split(None, &taking(&[]))?.schema;
    assert_eq!(
        table.to_json(),
        r#"{"format":1,"columns":[{"name":"a","kind":"number","fill":2.0},{"name":"size","kind":"label"}],"target":{"task":"regression","shift":2.5,"divisor":2.0},"decimal":"point"}"#
    );
    let json = r#"{"format":2,"columns":[{"name":"ids","kind":"array","shape":[2,3],"integer":true},{"kind":"label"}],"target":{"task":"regression","shift":0.0,"divisor":1.0,"outputs":4}}"#;
    let ids = Input::new("ids", vec![Some(2), Some(3)], true);
    assert_eq!(Schema::for_model(&[ids], Task::Regression, 4)?.to_json(), json);
    assert_eq!(Schema::from_json(json)?.to_json(), json);
    for (from, to) in [
        ("[2,3]", "[0]"),
        ("[2,3]", "[4294967295,4294967295,9]"),
        (":4}", ":0}"),
        (r#""name":"ids","#, ""),
    ] {
        refused(Schema::from_json(&json.replace(from, to)), "damaged");
    }
    refused(Schema::from_json(&json.replace(":2,", ":4,")), "version 4");
    refused(Schema::for_model(&[input("ids", &[0])], Task::Regression, 1), "--dim");
    Ok(())
}

#[test]
fn several_outputs_fit_only_their_model_and_can_be_stored() -> Result<()> {
    let data = split(written(Dtype::U8, &[2, 1], &[3.0, 4.0]), counting(&[2, 3]), &[1])?;
    let one = Signature::of(&ModelFile::new(Model::mlp_regressor(1, &[])?, vec![0.0; 2]))?;
    refused(one.check(&data.schema), "the model gives 1 number for a row, but a label has 3");

    let bytes = StoredExamples::new(data.train, data.test).encode()?;
    assert_eq!(bytes[4], 3);
    let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)));
    let stored = StoredExamples::load(bytemuck::cast_slice(&words))?;
    assert_eq!(sorted_rows(&stored.train), [[3., 0., 1., 2.], [4., 3., 4., 5.]]);
    assert_eq!((stored.test.rows(), stored.test.outputs()), (0, 3));
    Ok(())
}
