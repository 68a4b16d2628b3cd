//! Federated runs, with workers that leave, freeze and restart.

use tallygrad::{
    Result,
    mqtt::{Broker, Client, Server},
    train::{Examples, Model, Optimizer, Settings},
    wire::{Federation, Membership, Run},
};

use crate::support::{Process, Site, has_contributor, is_event};

const SERVE: &str = "serve --mode federated --model mlp:16 --local-steps 2";

fn four(site: &Site, last_two: &str) -> [Process; 4] {
    [("a", ""), ("b", ""), ("c", last_two), ("d", last_two)]
        .map(|(name, flags)| site.start(&format!("join --name {name} {flags}")))
}

#[test]
fn workers_with_classes_of_their_own_learn_them_all() {
    let site = Site::new("");
    let (header, rows) = include_str!("../../data/digits.csv").split_once('\n').unwrap();
    let mut workers = [('0'..='4', "low"), ('5'..='9', "high")].map(|(classes, name)| {
        let own = rows.lines().filter(|row| classes.contains(&row.chars().last().unwrap()));
        site.folder.write(name, Vec::from_iter([header].into_iter().chain(own)).join("\n"));
        site.start(&format!("join --name {name} --data {name}"))
    });
    let mut coordinator =
        site.start("serve --mode federated --optimizer sgd --quorum 2 --rounds 40 --out model");
    let summary = coordinator.summary();
    let classes = summary["class_accuracy"].as_object().unwrap();
    assert!(classes.len() == 10 && classes.values().all(|it| it.as_f64() > Some(0.7)), "{summary}");
    assert_eq!(summary["contributions"], serde_json::json!({ "low": 40, "high": 40 }));
    assert_eq!([workers[0].status(), workers[1].status(), coordinator.status()], [Some(0); 3]);
    assert!(site.folder.predict("--model model --data low").len() > 800);
}

#[test]
fn the_quorum_is_unreachable_at_once_when_two_of_four_finish() {
    let site = Site::new("");
    let [mut a, _b, mut c, _d] = four(&site, "--rounds 3");
    let mut coordinator =
        site.start(&format!("{SERVE} --rounds 1000000 --quorum 3 --grace 5 --deadline 3600"));
    // A fourth that is slow to start is not known to the run, which then fails for the other's sake.
    coordinator.fails_with("the quorum of 3 is unreachable");
    a.fails_with("the run failed: the quorum of 3 is unreachable");
    assert!(c.status() == Some(0) || coordinator.log().ends_with("left: d\n"), "{}", c.log());
}

#[test]
fn a_round_times_out_and_names_two_of_four_that_went_silent() {
    let site = Site::new("");
    let [mut a, _b, c, mut d] = four(&site, "");
    let mut coordinator = site.start(&format!(
        "{SERVE} --rounds 1000000 --quorum 3 --grace 2 --deadline 5 --heartbeat 0.3"
    ));
    coordinator.until(|line| ["a", "b", "c", "d"].iter().all(|name| has_contributor(line, name)));
    [&c, &d].iter().for_each(|worker| worker.signal("STOP"));
    coordinator.fails_with("of 3 updates; missing: c, d");
    a.fails_with("missing: c, d");
    d.signal("CONT");
    d.fails_with("missing: c, d");
}

#[test]
fn a_frozen_worker_and_a_restarted_one_catch_up() {
    let site = Site::new("");
    let [_a, _b, c, d] = four(&site, "");
    let coordinator =
        site.start(&format!("{SERVE} --rounds 1000000 --quorum 2 --grace 1 --heartbeat 0.3"));
    coordinator.until(|line| has_contributor(line, "c") && has_contributor(line, "d"));
    c.signal("STOP");
    drop(d);
    coordinator.until(|line| is_event(line, "lost", "c"));
    (0..4).for_each(|_| drop(coordinator.until(|line| line["event"] == "round")));
    c.signal("CONT");
    let _d = site.start("join --name d");
    coordinator.until(|line| has_contributor(line, "c") && has_contributor(line, "d"));
}

#[test]
fn the_rust_api_hands_every_worker_the_trained_weights() -> Result<()> {
    let site = Site::new("");
    let (broker, model) = (Broker::new(&site.url())?, Model::mlp(2, &[16], 2)?);
    let workers = [0.0, 1.0].map(|x| {
        let broker = broker.clone();
        std::thread::spawn(move || -> Result<Vec<f32>> {
            let half = Examples::floats(2, vec![x, 0.0, x, 1.0], vec![x as i32, 1 - x as i32])?;
            let mut client = Client::new(&broker, "xor", &format!("x = {x}"), Membership::new())?;
            assert_eq!(client.run(|plan| plan.scale(half).map(Some))?.contributions, 200);
            Ok(client.weights().unwrap().to_vec())
        })
    });
    let federation = Federation::new(200).optimizer(Optimizer::adam(0.05));
    let run = Run::federated("xor", &model, Settings::new(Optimizer::sgd(0.1)), federation);
    let mut server = Server::new(&broker, run.quorum(2))?;
    assert_eq!(server.run()?.steps, 200);
    let xor = Examples::floats(2, vec![0., 0., 0., 1., 1., 0., 1., 1.], vec![0, 1, 1, 0])?;
    assert_eq!(model.evaluate(server.weights(), &xor)?.accuracy(), 1.0);
    workers
        .into_iter()
        .try_for_each(|worker| worker.join().unwrap().map(|it| assert_eq!(it, server.weights())))
}
