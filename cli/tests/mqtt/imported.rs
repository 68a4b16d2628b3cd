//! Runs of a model that came in as ONNX.

use crate::support::Site;

fn site() -> Site {
    let site = Site::new("");
    site.folder.write_classes("old.npz", &[40, 6, 6], 4);
    site.folder.write_classes("new.npz", &[30, 6, 6], 3);
    site.folder.train("--model cnn --data old.npz --epochs 2 --out old.onnx");
    site
}

#[test]
fn a_synchronous_run_has_the_hash_and_the_file_of_threads() {
    let (site, job) =
        (site(), "--model old.onnx --data new.npz --head --only head,conv1 --batch 8 --epochs 5");
    let mut workers = ["a", "b"].map(|name| site.start(&format!("join --name {name}")));
    let mut coordinator = site.start(&format!("serve {job} --quorum 2 --out served.onnx"));
    let summary = coordinator.summary();
    for threads in [1, 2] {
        let local = site.folder.train(&format!("{job} --threads {threads} --out local.onnx"));
        assert_eq!(summary["weights_sha256"], local["weights_sha256"]);
    }
    assert_eq!([workers[0].status(), workers[1].status(), coordinator.status()], [Some(0); 3]);
    assert_eq!(site.folder.read("served.onnx"), site.folder.read("local.onnx"));
}

#[test]
fn federated_workers_read_arrays_of_their_own() {
    let site = site();
    let mut worker = site.start("join --name a --data new.npz");
    let coordinator = site.start(
        "serve --mode federated --model old.onnx --data new.npz --head --rounds 10 --local-steps 5 --lr 0.02",
    );
    assert_eq!(coordinator.summary()["test_accuracy"], 1.0);
    assert_eq!(worker.status(), Some(0));
}
