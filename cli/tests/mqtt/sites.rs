//! A pilot's sites: their tests, their files, their personal layers and their statistics.

use serde_json::Value;

use crate::support::{Site, is_event};

/// `north.csv` and `south.csv` have 300 digits each, and `test.csv` 200 more.
fn site() -> Site {
    let site = Site::new("");
    let (header, rows) = include_str!("../../data/digits.csv").split_once('\n').unwrap();
    let part = |first, count| {
        Vec::from_iter([header].into_iter().chain(rows.lines().skip(first).take(count))).join("\n")
    };
    for (name, first, count) in
        [("north", 0, 300), ("south", 300, 300), ("test", 600, 200), ("both", 0, 600)]
    {
        site.folder.write(&format!("{name}.csv"), part(first, count));
    }
    site
}

fn accuracy(site: &Site, model: &str) -> f64 {
    let output = site.folder.run(&format!("evaluate --model {model} --data test.csv --json"));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["accuracy"].as_f64().unwrap()
}

#[test]
fn sites_report_their_tests_and_keep_the_model_with_their_personal_layers() {
    let site = site();
    let mut north =
        site.start("join --name north --data north.csv --test test.csv --out north.safetensors");
    let mut south = site.start(
        "join --name south --data south.csv --test test.csv --personal dense1 --out south.onnx",
    );
    let mut coordinator = site.start(
        "serve --mode federated --data both.csv --model mlp:16 --quorum 2 --rounds 8 --lr 0.02 --compress int8 --proximal 0.01 --out model",
    );
    let round = coordinator.until(|line| line["round"] == 5);
    let mut scores =
        ["north", "south"].map(|name| round["sites"][name]["test_accuracy"].as_f64().unwrap());
    scores.sort_by(f64::total_cmp);
    assert_eq!(round["spread"]["test_accuracy"], serde_json::json!(scores));

    let summary = coordinator.summary();
    for (name, worker, file) in
        [("north", &mut north, "north.safetensors"), ("south", &mut south, "south.onnx")]
    {
        let own = worker.summary()["test_accuracy"].clone();
        assert_eq!((worker.status(), &summary["sites"][name]["test_accuracy"]), (Some(0), &own));
        assert!(
            (own.as_f64().unwrap() - accuracy(&site, file)).abs() < 1e-6
                && own.as_f64() > Some(0.75),
            "{own}"
        );
    }
    assert_eq!(
        (coordinator.status(), site.folder.read("model")),
        (Some(0), site.folder.read("north.safetensors"))
    );
    assert_ne!(summary["sites"]["north"], summary["sites"]["south"]);
}

#[test]
fn a_log_has_a_line_for_each_site() {
    let site = site();
    let _workers =
        ["north", "south"].map(|it| site.start(&format!("join --name {it} --data {it}.csv")));
    let job = "serve --mode federated --data both.csv --quorum 2 --rounds 1 --run test";
    let log = site.folder.run(&format!("{job} --broker {}", site.url())).stderr;
    let log = String::from_utf8(log).unwrap();
    assert!(
        log.lines().any(|line| line.trim_start().starts_with("south")) && !log.contains("\\n"),
        "{log}"
    );
}

#[test]
fn a_coordinator_needs_no_rows_for_onnx_and_takes_its_scaling_from_the_sites() {
    let site = site();
    site.folder.train("--data test.csv --model mlp:16 --epochs 1 --scale none --out first.onnx");
    let workers = ["north", "south"]
        .map(|name| site.start(&format!("join --data {name}.csv --model first.onnx --out {name}")));
    let job = "--mode federated --model first.onnx --quorum 2 --rounds 15 --lr 0.02 --server-optimizer yogi";
    let mut coordinator =
        site.start(&format!("serve {job} --scale-by-sites --aggregate median --out model"));
    assert_eq!(coordinator.summary().get("test_accuracy"), None);
    assert!(coordinator.log().contains("keeps the updates of up to 32 workers"));
    assert_eq!((coordinator.status(), workers.map(|mut it| it.status())), (Some(0), [Some(0); 2]));
    assert_eq!(site.folder.read("model"), site.folder.read("north"));
    assert!(accuracy(&site, "model") > 0.6);

    site.folder.train(
        "--data both.csv --test test.csv --scale standard --model mlp:16 --epochs 1 --out pooled",
    );
    let [found, pooled] =
        ["model", "pooled"].map(|name| {
            match tallygrad::train::ModelFile::load(&site.folder.read(name)).unwrap().scaling {
                Some(tallygrad::train::Scaling::PerFeature { shifts, divisors }) => {
                    [&shifts[..], &divisors].concat()
                }
                other => panic!("{other:?}"),
            }
        });
    assert!(found.iter().zip(&pooled).all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs()));
}

#[test]
fn a_site_whose_labels_are_in_another_unit_is_named_and_does_no_harm() {
    let site = Site::new("");
    for (name, unit) in [("a", 1.0), ("b", 1.0), ("wrong", 1e6)] {
        let rows = (0..50).map(|row| format!("{row},{}\n", (2.5 * f64::from(row) + 0.25) * unit));
        site.folder.write(name, "size,price\n".to_owned() + &String::from_iter(rows));
    }
    let _workers =
        ["a", "b", "wrong"].map(|name| site.start(&format!("join --name {name} --data {name}")));
    let coordinator = site.start("serve --mode federated --data a --model mlp:8 --optimizer sgd --lr 0.1 --quorum 3 --rounds 40");
    assert!(
        coordinator.until(|line| is_event(line, "refused", "wrong"))["error"]
            .as_str()
            .unwrap()
            .contains("huge")
    );
    let summary = coordinator.summary();
    assert!(
        summary["test_rmse"].as_f64() < Some(8.0)
            && summary["contributions"].get("wrong").is_none(),
        "{summary}"
    );
}
