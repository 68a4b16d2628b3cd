//! Labels, categories, missing cells and regression, from `train` to `predict`.

mod common;

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use common::Folder;
use serde_json::{Value, json};
use tallygrad::train::ModelFile;

/// The species follows from the colour, and the price from the size and the colour.
fn pets(rows: usize) -> String {
    let row = |row: usize| {
        let (colour, species) =
            [("red", "fox"), ("grey", "wolf"), ("black", "bear")][row * 3 / rows];
        let size = (row * 37 % 101) as f64 / 10.0;
        format!(
            "pet{row},{species},{colour},{size},{}\n",
            1000.0 + 20.0 * size + 50.0 * colour.len() as f64
        )
    };
    "name,Species,colour,size,price\n".to_owned() + &String::from_iter((0..rows).map(row))
}

fn schema(folder: &Folder) -> Value {
    serde_json::from_str(&ModelFile::load(&folder.read("model")).unwrap().schema.unwrap()).unwrap()
}

#[test]
fn the_defaults_learn_150_rows_sorted_by_class_and_predict_matches_columns_by_name() {
    let folder = Folder::new();
    folder.write("pets", pets(150));
    let flags = "--data pets --label SPECIES --ignore name,5 --out model";
    assert_eq!(
        folder.train(flags)["class_accuracy"],
        json!({"bear": 1.0, "fox": 1.0, "wolf": 1.0})
    );
    assert!(folder.log(flags).starts_with(
        "pets: 120 rows to train and 30 to test, 4 features from 2 columns (1 categorical), 3 classes in \"Species\"\n"
    ));

    folder.write("new", "Size;extra;colour\n1,5;a;grey\n;b;Red\n3;c;black\n");
    let rows = folder.predict("--model model --data new --keep extra --probabilities");
    assert_eq!(rows[0], ["extra", "prediction", "confidence", "p(bear)", "p(fox)", "p(wolf)"]);
    assert_eq!(
        Vec::from_iter(rows[1..].iter().map(|row| row[..2].join(" "))),
        ["a wolf", "b fox", "c bear"]
    );
    assert!(rows[1][2] == rows[1][5] && rows[1][2].parse::<f64>().unwrap() > 0.9);

    for by_position in ["grey,1.5\n", "x,grey,1.5,0\n", "x,eel,grey,1.5,0\n"] {
        folder.write("new", by_position);
        assert_eq!(folder.predict("--model model --data new")[1], rows[1][1..3]);
    }
    folder.write("new", "size,colour\n1,pink\n");
    let log = String::from_utf8(folder.run("predict --model model --data new").stderr).unwrap();
    assert!(log.contains(
        "line 2, column 2 (\"colour\"): \"pink\" is a category that the model was not trained on"
    ));
    folder.write("new", "size,color\n1,red\n");
    folder.fails(
        "predict --model model --data new",
        "needs the column \"colour\", but the file has \"size\", \"color\"",
    );
    folder.write("new", "size,colour\nbig,red\n");
    folder.fails(
        "predict --model model --data new",
        "line 2, column 1 (\"size\"): \"big\" is not a number",
    );
}

#[test]
fn a_regression_is_guessed_and_reported_in_the_labels_units() {
    let folder = Folder::new();
    folder.write("pets", pets(150));
    let summary = folder.train("--data pets --ignore name --out model");
    let [rmse, baseline] =
        ["test_rmse", "baseline_rmse"].map(|field| summary[field].as_f64().unwrap());
    assert!(
        rmse < 3.0 && (50.0..90.0).contains(&baseline) && summary.get("test_accuracy").is_none()
    );
    folder.write("new", "species,colour,size\nfox,red,5\n");
    let rows = folder.predict("--model model --data new");
    assert!(rows[0] == ["prediction"] && (rows[1][0].parse::<f64>().unwrap() - 1250.0).abs() < 5.0);

    let again = folder.train("--data pets --model model --epochs 1 --lr 1e-20 --seed 5");
    assert_eq!(again["test_rmse"], rmse);
    folder.refuses("--data pets --model model --task classification", "for another --task");
    folder.fails("predict --model model --data new --probabilities", "needs a classifier");
}

#[test]
fn the_task_is_guessed_from_the_labels_unless_it_is_given() {
    let folder = Folder::new();
    type Label = fn(usize) -> f64;
    let cases: [(Label, _, _); 6] = [
        (|row| (row % 3 * 10) as f64, "", "3 classes"),
        (|row| (row % 26) as f64, "", "26 classes"),
        (|row| (18 + row % 50) as f64, "", "a regression"),
        (|row| (row % 3) as f64 / 2.0, "", "a regression"),
        (|row| (row % 3) as f64 / 2.0, "--task classification", "3 classes"),
        (|row| (row % 3) as f64, "--task regression", "a regression"),
    ];
    for (label, flags, understood) in cases {
        folder.write(
            "data",
            String::from_iter((0..200).map(|row| format!("{},{}\n", row % 7, label(row)))),
        );
        assert!(
            folder.log(&format!("--data data --epochs 1 {flags}")).contains(understood),
            "{understood}"
        );
    }
    assert!(
        folder.log("--data data --epochs 1 --categorical 1").contains("7 features from 1 column")
    );
}

#[test]
fn missing_cells_get_the_mean_of_the_training_rows_and_are_counted() {
    let folder = Folder::new();
    folder.write("train", "x,kind,y\n1,a,no\n2,a,no\nNA,b,yes\n9,,yes\n,a,no\n50,b,\n");
    folder.write("test", "y,kind,x\nyes,b,1000\n");
    let log = folder.log("--data train --test test --epochs 1 --out model");
    for line in [
        "train: left out 1 row with no label, the first at line 7\n",
        "train: imputed 3 missing cells with the training rows' mean: 2 in column 1 (\"x\"), 1 in column 2 (\"kind\")\n",
        "train: 5 rows to train and 1 to test",
    ] {
        assert!(log.contains(line), "{log}");
    }
    assert_eq!(
        schema(&folder)["columns"],
        json!([
            {"name": "x", "kind": "number", "fill": 4.0},
            {"name": "kind", "kind": "category", "categories": ["a", "b"], "fill": [0.75, 0.25]},
            {"name": "y", "kind": "label"},
        ])
    );
    folder.write("new", "x,kind\n?,a\n4,a\n");
    let rows = folder.predict("--model model --data new");
    assert_eq!(rows[1], rows[2]);

    // Whichever row is held out, the fill is the mean of the other four.
    folder.write("train", "x,y\n1,0\n2,0\n4,1\n8,1\n16,0\n");
    folder.train("--data train --epochs 1 --out model");
    let fill = schema(&folder)["columns"][0]["fill"].as_f64().unwrap();
    assert!([1.0, 2.0, 4.0, 8.0, 16.0].contains(&(31.0 - 4.0 * fill)), "{fill}");
}

#[test]
fn flags_that_do_not_fit_the_table_are_refused() {
    let folder = Folder::new();
    folder.write("pets", pets(30));
    folder.write("eels", "species,colour,size,price\neel,red,1,1\n");
    folder.write("bare", "colour,size,price\nred,1,1\n");
    for (flags, cause) in [
        (
            "--label kind",
            "--label: there is no column \"kind\"; the file has \"name\", \"Species\"",
        ),
        ("--ignore name,0", "--ignore: there is no column \"0\""),
        ("--ignore name --label name", "both the label and in --ignore"),
        ("--ignore 1,2,3,4", "no column is left"),
        ("--label name", "different in every row"),
        (
            "--ignore name --label species --task regression",
            "\"fox\" is not a number, as a regression needs",
        ),
        (
            "--ignore name --label species --test eels",
            "eels: line 2: the model was not trained on the label \"eel\"",
        ),
        (
            "--ignore name --label species --test bare",
            "bare: --label: there is no column \"species\"",
        ),
        ("--ignore name --test eels --out eels", "or the test data"),
    ] {
        folder.refuses(&format!("--data pets {flags}"), cause);
    }
}

#[test]
fn text_that_a_spreadsheet_would_run_stays_text() {
    let folder = Folder::new();
    let classes = ["=1+1", "@SUM(A1)", "-2+3", "a;=B1", "\x1b[2J", "-5"];
    let row = |row: usize| format!("+cmd,{},{}\n", row % 6, classes[row % 6]);
    folder.write("data", "=note,x,y\n".to_owned() + &String::from_iter((0..60).map(row)));
    let report = folder
        .run("train --data data --ignore 1 --categorical x --task classification --out model");
    assert!(
        report.status.success() && !report.stdout.contains(&0x1b) && !report.stderr.contains(&0x1b)
    );
    let rows = folder.predict("--model model --data data --keep 1");
    assert_eq!([&rows[0][0], &rows[1][0]], ["'=note", "'+cmd"]);
    assert_eq!(
        Vec::from_iter(rows[1..7].iter().map(|row| &row[1])),
        ["'=1+1", "'@SUM(A1)", "'-2+3", "a;'=B1", "\\u{1b}[2J", "-5"]
    );
}

#[test]
fn a_rare_spelling_is_read_as_the_usual_one_and_common_ones_stay_apart() {
    let folder = Folder::new();
    let table = |first: &str, second: &str| {
        let row = |row: usize| {
            format!("{},{},{}\n", row % 7, ["a", "A"][row % 2], ["café", "tea"][row % 2])
        };
        format!("x,case,y\n1,a,{first}\n2,a,{second}\n{}", String::from_iter((0..40).map(row)))
    };
    folder.write("clean", table("café", "café"));
    folder.write("slips", table("CAFÉ", "cafe\u{301}"));
    folder.write("typo", table("café", "cafè"));
    let hash = |name| folder.train(&format!("--data {name} --epochs 1"))["weights_sha256"].clone();
    assert_eq!(hash("slips"), hash("clean"));
    let log = folder.log("--data slips --epochs 1");
    assert!(
        log.contains("such as \"CAFÉ\" as \"café\"") && log.contains("both \"a\" and \"A\""),
        "{log}"
    );
    assert!(folder.log("--data typo --epochs 1").contains("the class \"cafè\" has only one row"));
}

#[test]
fn a_name_in_capitals_matches_where_its_letters_change_in_number_or_form() {
    let folder = Folder::new();
    let rows = String::from_iter((0..10).map(|row| format!("{row},{},{}\n", row % 3, row % 2)));
    folder.write("small", format!("Größe,ύψος,y\n{rows}"));
    folder.write("capitals", format!("GRÖSSE,ΎΨΟΣ,Y\n{rows}"));
    folder.train("--data small --epochs 1 --out model");
    let predict = |data| folder.predict(&format!("--model model --data {data}"));
    assert_eq!(predict("capitals"), predict("small"));
}

#[test]
fn a_label_with_no_name_is_found_in_a_test_file_by_its_place() {
    let folder = Folder::new();
    let rows = String::from_iter((0..10).map(|row| format!("{row},{},{}\n", row % 3, row % 2)));
    folder.write("data", format!("x,y,\n{rows}"));
    folder.write("other", format!(",x,y\n{rows}"));
    assert!(folder.log("--data data --test data --epochs 1").contains("and 10 to test"));
    folder.refuses("--data data --test other", "there is no column for the label");
}

#[test]
fn predict_answers_each_row_of_a_pipe_before_the_next_comes() {
    let folder = Folder::new();
    folder.write("pets", pets(150));
    folder.train("--data pets --label species --ignore name,price --out model");
    let mut command = folder.command("predict --model model");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut rows = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
    writeln!(rows, "colour,size").unwrap();
    for (colour, species) in [("red", "fox,"), ("grey", "wolf,")] {
        writeln!(rows, "{colour},1").unwrap();
        assert!(answers.next().unwrap().unwrap().starts_with(species));
    }
    drop(rows);
    assert!(child.wait().unwrap().success() && answers.next().is_none());
}

#[test]
fn tags_are_learned_and_predicted() {
    let folder = Folder::new();
    let row = |row: usize| {
        format!("{},{},{}\n", row % 2, row / 2 % 2, ["", "cat", "dog", "dog|cat"][row % 4])
    };
    folder.write("data", "a,b,tags\n".to_owned() + &String::from_iter((0..80).map(row)));
    folder.train("--data data --task multi-label --out model");
    let rows = folder.predict("--model model --data data --probabilities");
    assert_eq!(rows[0], ["prediction", "p(cat)", "p(dog)"]);
    assert_eq!(Vec::from_iter(rows[1..5].iter().map(|row| &row[0])), ["", "cat", "dog", "cat|dog"]);
}
