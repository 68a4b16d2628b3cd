//! Which rows are held out.

use std::collections::BTreeSet;

use super::{common::*, *};

fn held(data: &Split) -> BTreeSet<usize> {
    data.test.stored_rows().collect()
}

#[test]
fn a_group_stays_on_one_side_and_is_remembered() {
    let text = table(1, |row, _| format!("p{}", row / 6));
    let data = split_with(&text, |it| it.group.push("HUM".into()));
    assert_eq!(BTreeSet::from_iter(held(&data).iter().map(|row| row / 6)).len(), 2);
    assert_eq!((data.test.rows(), data.train.width()), (12, 1));
    assert!(data.train.groups().is_some());
    assert_told(&data.notices, "held out 2 of the 10 groups in \"hum\"");
    let schema = tallygrad_data::Schema::from_json(&data.schema.to_json()).unwrap();
    let again = csv(&text).split(Some(&schema), &Options::default()).unwrap();
    assert_eq!((held(&again), again.checksum), (held(&data), data.checksum));
    assert_ne!(split_with(&text, |it| it.ignore.push("hum".into())).checksum, data.checksum);
    assert!(refusal(&text.replace("p3", ""), |it| it.group.push("hum".into())).contains("line 20"));

    let ids = Vec::from_iter((0..60).map(|row| row / 6));
    let classes = Vec::from_iter((0..60).map(|row| row % 3));
    let file = npz(&[
        ("a", counting(&[60, 2])),
        ("y", integers(&[60], &classes)),
        ("who", integers(&[60], &ids)),
    ]);
    let arrays = file.split(None, &options(|it| it.group.push("who".into()))).unwrap();
    assert_eq!(held(&arrays), held(&data));
}

#[test]
fn the_latest_rows_are_held_out() {
    let text = table(1, |row, _| format!("{}/{}/2024", 1 + (59 - row) % 20, 1 + (59 - row) / 20));
    let data = split_with(&text, |it| it.time.push("hum".into()));
    assert_eq!((held(&data), data.train.width()), ((0..12).collect(), 1));
    let text = table(1, |row, _| format!("{}/{}/2024", 1 + row % 10, 1 + row / 10));
    assert!(refusal(&text, |it| it.time.push("hum".into())).contains("the day or the month first"));
}

#[test]
fn a_rare_class_keeps_a_row_in_training() {
    let text = table(2, |row, it| if row == 7 { "fall" } else { it }.into());
    for seed in 0..20 {
        let data = split_with(&text, |it| it.split_seed = seed);
        assert!(!held(&data).contains(&7) && data.test.rows() == 12);
        assert_told(&data.notices, "no test row has \"fall\"");
    }
}
