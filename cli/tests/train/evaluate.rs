//! `tallygrad evaluate` and `--plot`.

use serde_json::{Value, json};

use crate::{common::Folder, validation::noisy};

fn evaluate(folder: &Folder, args: &str) -> (Value, String) {
    let run = |more| {
        let output = folder.run(&format!("evaluate --model model {args} {more}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    (serde_json::from_str(&run("--json")).unwrap(), run(""))
}

fn is_near(found: &Value, expected: f64) -> bool {
    (found.as_f64().unwrap() - expected).abs() < 1e-3 * expected.abs()
}

#[test]
fn a_classifiers_figures_are_those_of_its_predictions() {
    let folder = Folder::new();
    // A class's name must stay text in a plot.
    folder.write("rows.csv", noisy(0..200).replace("rare", "<rare&>"));
    let flags = "--data rows.csv --class-weights balanced --validate 0.2 --epochs 30";
    folder.train(&format!("{flags} --out model --plot run.svg"));
    let (report, text) = evaluate(&folder, "--data rows.csv --plot test.svg");

    let rows = folder.predict("--model model --data rows.csv --keep kind --probabilities");
    let at = |name: &str| rows[0].iter().position(|it| it == name).unwrap();
    let (mut matrix, mut loss) = ([[0.0; 2]; 2], 0.0);
    for row in &rows[1..] {
        let [actual, predicted] =
            ["kind", "prediction"].map(|it| usize::from(row[at(it)] == "usual"));
        matrix[actual][predicted] += 1.0;
        loss -= row[row.len() - 2 + actual].parse::<f64>().unwrap().ln() / 200.0;
    }
    let [[found, missed], [wrong, others]] = matrix;
    assert!(found > 0.0 && wrong > 0.0, "{matrix:?}");
    assert_eq!(report["confusion"], json!(matrix.map(|row| row.map(|it| it as u32))));
    assert_eq!(report["accuracy"], (found + others) / 200.0);
    assert!(is_near(&report["loss"], loss), "{report} {loss}");
    let rare = &report["classes"][0];
    assert_eq!(
        [&rare["precision"], &rare["recall"]],
        [found / (found + wrong), found / (found + missed)]
    );
    assert!(
        text.contains("precision  recall") && text.contains("actual \\ predicted  <rare&>  usual"),
        "{text}"
    );

    let [run, test] =
        ["run.svg", "test.svg"].map(|name| String::from_utf8(folder.read(name)).unwrap());
    assert!(run.contains("validation") && !test.contains("validation"));
    for svg in [run, test] {
        assert!(
            svg.contains("Confusion")
                && svg.contains("&lt;rare&amp;&gt;")
                && !svg.contains("<rare")
        );
    }
    folder.write("bare.csv", "a,b\n1,2\n");
    folder.fails("evaluate --model model --data bare.csv", "kind");
    folder.fails("evaluate --model model --data rows.csv --plot model", "the model comes from it");
}

#[test]
fn a_regressions_errors_are_in_its_labels_units() {
    let folder = Folder::new();
    let label = |row: i32| f64::from(1000 + 30 * row + row * row % 7 * 20);
    folder
        .write("rows.csv", String::from_iter((0..60).map(|row| format!("{row},{}\n", label(row)))));
    let summary = folder.train("--data rows.csv --test rows.csv --validate rows.csv --out model");
    let (report, text) = evaluate(&folder, "--data rows.csv --plot test.svg");
    let rows = folder.predict("--model model --data rows.csv");
    let errors = Vec::from_iter(
        (0..).zip(&rows[1..]).map(|(row, it)| it[0].parse::<f64>().unwrap() - label(row)),
    );
    let squares = errors.iter().map(|it| it * it).sum::<f64>() / 60.0;
    for rmse in [&report["rmse"], &summary["test_rmse"], &summary["validation_rmse"]] {
        assert!(is_near(rmse, squares.sqrt()), "{report} {summary}");
    }
    assert!(is_near(&report["mae"], errors.iter().map(|it| it.abs()).sum::<f64>() / 60.0));
    assert!(is_near(
        &report["r2"],
        1.0 - squares / summary["baseline_rmse"].as_f64().unwrap().powi(2)
    ));
    assert!(text.starts_with("60 rows: RMSE "), "{text}");
}

#[test]
fn several_labels_are_learned_and_scored_each_on_its_own() {
    let folder = Folder::new();
    let row = |row: i32| {
        let (a, b) = (row % 10, row / 10 % 10);
        format!("{a},{b},{},{}\n", i32::from(a > 4), i32::from(b > 7))
    };
    folder.write("rows.csv", "a,b,hot,wet\n".to_owned() + &String::from_iter((0..200).map(row)));
    let flags =
        "--data rows.csv --task multi-label --label hot,wet --lr 0.03 --class-weights wet=2";
    assert_eq!(
        folder.train(&format!("{flags} --out model"))["label_f1"],
        json!({ "hot": 1.0, "wet": 1.0 })
    );
    let (report, _) = evaluate(&folder, "--data rows.csv --plot test.svg");
    assert_eq!(report["confusion"], json!([[100, 0, 0, 100], [160, 0, 0, 40]]));

    // ONNX keeps the task.
    assert!(folder.run("export --model model --out model.onnx").status.success());
    assert_eq!(
        evaluate(&folder, "--data rows.csv --model model.onnx").0["confusion"],
        report["confusion"]
    );
    assert_eq!(
        folder.train("--data rows.csv --model model.onnx --validate 0.2 --epochs 1")["validation_accuracy"],
        1.0
    );
}
