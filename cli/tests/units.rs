//! Weights are given features and labels in the units that they have learned from.

mod common;

use common::Folder;
use safetensors::SafeTensors;
use tallygrad::train::{Export, Model, ModelFile, Scaling};

/// A run that leaves the weights all but as they are.
const STILL: &str = "--epochs 1 --optimizer sgd --lr 1e-20";

fn load(folder: &Folder, name: &str) -> ModelFile {
    ModelFile::load(&folder.read(name)).unwrap()
}

/// Saves a model's weights again as `bare`, which records nothing else, and as another tool would.
fn strip(folder: &Folder, name: &str) {
    let (file, bytes) = (load(folder, name), folder.read(name));
    folder.write("bare", ModelFile::new(file.model, file.weights).encode().unwrap());
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    folder.write("foreign", safetensors::serialize(tensors, None).unwrap());
}

#[test]
fn trained_weights_that_record_no_scaling_get_none_unless_it_is_asked_for() {
    let folder = Folder::new();
    let accuracy = |args: &str| folder.train(&format!("{args} {STILL}"))["test_accuracy"].clone();
    // With its biases frozen, they are as constant as an untrained model's.
    let raw = folder.train("--model mlp:32 --scale none --freeze *.bias --epochs 5 --out raw");
    strip(&folder, "raw");
    for start in [
        "--model raw",
        "--model bare",
        "--model mlp:32 --init bare",
        "--model mlp:32 --init foreign",
    ] {
        assert_eq!(accuracy(start), raw["test_accuracy"], "{start}");
        assert_ne!(accuracy(&format!("{start} --scale standard")), raw["test_accuracy"], "{start}");
    }
    assert!(folder.log(&format!("--model bare {STILL} --out again")).contains("are not rescaled"));
    assert!(matches!(load(&folder, "again").scaling, Some(Scaling::Divide(1.0))));
    assert!(folder.run("export --model bare --out board").status.success());
    let board = folder.read("board");
    let scaling =
        Export::load(&board).unwrap().scaling(&mut [0.0; 128]).map(|it| format!("{it:?}"));
    assert_eq!(scaling.unwrap(), "Some(Divide(1.0))");

    let standard = folder.train("--model mlp:32 --epochs 5 --out standard");
    strip(&folder, "standard");
    assert_eq!(accuracy("--model mlp:32 --init foreign"), standard["test_accuracy"]);
    assert!(
        folder.log(&format!("--model mlp:32 --init foreign {STILL}")).contains("pass --scale none")
    );
}

#[test]
fn an_untrained_model_is_standardised_whatever_its_seed() {
    let folder = Folder::new();
    let file = ModelFile::untrained(Model::mlp(64, &[4], 10).unwrap(), u64::MAX - 5).unwrap();
    folder.write("fresh", file.encode().unwrap());
    assert!(folder.log(&format!("--model fresh {STILL} --out out")).contains("it is untrained"));
    assert!(matches!(load(&folder, "out").scaling, Some(Scaling::PerFeature { .. })));
}

#[test]
fn a_trained_regression_keeps_the_units_of_its_labels() {
    let folder = Folder::new();
    let rows = (0..40).map(|row| format!("{row},{}\n", 2.0 * row as f32 + 0.5));
    folder.write("line.csv", "x,y\n".to_owned() + &String::from_iter(rows));
    let file = ModelFile::new(Model::mlp_regressor(1, &[]).unwrap(), vec![0.5, 2.0]);
    folder.write("line", file.encode().unwrap());
    let summary = folder.train(&format!("--model line --data line.csv {STILL} --out again"));
    assert_eq!(summary["test_rmse"], 0.0);
    assert_eq!(folder.predict("--model again --data line.csv")[4], ["6.500000"]);
}

#[test]
fn a_trained_classifier_with_no_names_keeps_its_numbers_on_data_that_lacks_a_class() {
    let folder = Folder::new();
    folder.write(
        "some.csv",
        String::from_iter((0..20).map(|row| ["0,1,0,1\n", "0,0,1,2\n"][row % 2])),
    );
    let identity = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
    let file = ModelFile::new(Model::mlp(3, &[], 3).unwrap(), identity.into());
    folder.write("model", file.encode().unwrap());
    assert_eq!(
        folder.train(&format!("--model model --data some.csv {STILL}"))["test_accuracy"],
        1.0
    );
}

#[test]
fn init_brings_the_scaling_of_its_first_layer_if_the_columns_are_the_same() {
    let folder = Folder::new();
    let table = |header: &str, from: usize| {
        let rows = (from..40).map(|row| format!("{row},{}\n", row as f32 * 1.5 + 0.25));
        format!("{header}\n{}", String::from_iter(rows))
    };
    folder.write("all.csv", table("x,y", 0));
    folder.write("high.csv", table("x,y", 30));
    folder.write("other.csv", table("z,y", 30));
    folder.train("--data all.csv --model mlp:4 --out old");
    folder.train(&format!("--data high.csv --model mlp:4 --init old {STILL} --out new"));
    let predict = |model| folder.predict(&format!("--model {model} --data all.csv"));
    assert_eq!(predict("new"), predict("old"));
    let log = folder.log(&format!("--data other.csv --model mlp:4 --init old {STILL}"));
    assert!(log.contains("trained on other columns"), "{log}");
}

#[test]
fn a_checkpoint_is_not_resumed_with_another_scaling() {
    let folder = Folder::new();
    folder.train("--model mlp:2 --epochs 1 --scale 16 --checkpoint run");
    folder.train("--model mlp:2 --epochs 2 --scale 16 --resume run");
    folder.refuses("--model mlp:2 --epochs 3 --resume run", "cannot resume");
    folder.refuses("--scale 0", "expected standard, none or a number");
}

/// A table with these columns, of `kg`, `cm`, `age`, `town` and `kind`, and with these `kinds`.
fn pets(columns: &str, kinds: &[&str], towns: &[&str]) -> String {
    let row = |row: usize| {
        let kind = row % kinds.len();
        let cell = |name: &str| match &*name.to_lowercase() {
            "kg" => format!("{}.5", 100 * kinds[kind].len() + row % 7),
            "cm" => format!("0.0{}", 1 + row % 9),
            "age" => format!("{}.5", row % 11),
            "town" => towns[row / 5 % towns.len()].into(),
            _ => kinds[kind].into(),
        };
        Vec::from_iter(columns.split(',').map(cell)).join(",") + "\n"
    };
    format!("{columns}\n{}", String::from_iter((0..120).map(row)))
}

#[test]
fn init_matches_columns_categories_and_classes_by_name() {
    let (folder, kinds, towns) = (Folder::new(), ["cat", "horse", "ox"], ["Bern", "Oslo"]);
    folder.write("old", pets("kg,cm,town,kind", &kinds, &towns));
    folder.write("rows", pets("kg,cm,age,town", &kinds, &towns));
    folder.train("--data old --model mlp:8 --epochs 20 --lr 0.01 --out source");
    // How much likelier a horse is than an ox, which no other class changes.
    let odds = |model: &str| {
        let output = folder.run(&format!("predict --model {model} --data rows --probabilities"));
        let text = String::from_utf8(output.stdout).unwrap().to_lowercase();
        let mut rows = text.lines().map(|line| Vec::from_iter(line.split(',')));
        let names = rows.next().unwrap();
        let [horse, ox] = ["p(horse)", "p(ox)"].map(|it| names.iter().position(|name| *name == it));
        let p = |row: &[&str], at: Option<usize>| row[at.unwrap()].parse::<f64>().unwrap();
        Vec::from_iter(rows.map(|row| p(&row, horse) / (p(&row, horse) + p(&row, ox))))
    };
    let expected = odds("source");
    assert!(expected.len() == 120 && expected[1] > 0.6 && expected[2] < 0.4, "{expected:?}");

    for (table, notice) in [
        (pets("kind,town,CM,kg", &kinds, &towns), r#"its order was "kg", "cm", "town""#),
        (pets("kg,age,cm,town,kind", &kinds, &towns), r#"by name: the data adds "age""#),
        (
            pets("kg,cm,town,kind", &kinds, &["Aix", "Bern", "Oslo"]),
            r#""town", the data adds "Aix""#,
        ),
        (pets("kg,cm,town,kind", &["OX", "cat", "horse"], &towns), "scaled as it records"),
        (pets("kg,cm,town,kind", &["horse", "ox"], &towns), r#"the data lacks "cat""#),
        (pets("cm,age,kg,town,kind", &["ant", "cat", "horse", "ox"], &towns), r#"adds "ant""#),
    ] {
        folder.write("new", table);
        let job = "--data new --label kind --model mlp:8 --init source";
        let log = folder.log(&format!("{job} {STILL} --out tuned"));
        assert!(log.contains(notice), "{log}");
        let found = odds("tuned");
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-3), "{log}{found:?}");
    }

    for (columns, notice) in [
        ("kg,town,kind", r#"matched by name: the data lacks "cm""#),
        ("kg,age,town,kind", r#"(the data adds "age"; the data lacks "cm"), and are taken by"#),
    ] {
        folder.write("new", pets(columns, &kinds, &towns));
        let log = folder.log("--data new --model mlp:8 --init source --epochs 1");
        assert!(log.contains(notice) && !log.contains("afresh"), "{log}");
    }
}

#[test]
fn init_says_so_if_its_first_layer_cannot_follow_the_columns() {
    let folder = Folder::new();
    let table = |order: &[usize]| {
        let line =
            |cell: &dyn Fn(usize) -> String| String::from_iter(order.iter().map(|&at| cell(at)));
        let rows = (0..20)
            .map(|row| line(&|at| format!("{}.5,", (at + row) % 5)) + ["a\n", "b\n"][row % 2]);
        line(&|at| format!("p{at},")) + "kind\n" + &String::from_iter(rows)
    };
    folder.write("old", table(&Vec::from_iter(0..16)));
    folder.write("new", table(&Vec::from_iter((0..16).rev())));
    folder.train("--data old --model cnn --epochs 1 --out source");
    let log = folder.log("--data new --model cnn --epochs 1 --init source");
    assert!(log.contains(r#"its columns differ (its order was "p0", "p1""#), "{log}");
    assert!(log.contains("its first layer is not a plain dense one"), "{log}");
}

#[test]
fn init_keeps_the_meaning_of_a_column_whose_large_offset_is_another_now() {
    let folder = Folder::new();
    let table = |rows: std::ops::Range<u64>| {
        let kind = |row| if row < 100 { "early" } else { "late" };
        let rows = rows.map(|row| format!("{},{}\n", 1_700_000_000_000 + 100 * row, kind(row)));
        format!("ms,kind\n{}", String::from_iter(rows))
    };
    folder.write("old", table(0..200));
    folder.write("new", table(90..500));
    folder.train("--data old --model mlp:8 --lr 0.02 --out source");
    let summary =
        folder.train(&format!("--data new --model mlp:8 --init source {STILL} --out tuned"));
    assert!(summary["test_accuracy"].as_f64().unwrap() > 0.95, "{summary}");
    assert_ne!(load(&folder, "source").schema, load(&folder, "tuned").schema);
    let [before, after] =
        ["source", "tuned"].map(|it| folder.predict(&format!("--model {it} --data old")));
    assert!(before.iter().zip(&after).all(|(a, b)| a[0] == b[0]) && after[0][0] != after[199][0]);
}
