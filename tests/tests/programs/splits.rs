//! Which rows are held out.

use std::collections::BTreeSet;

use tallygrad::train::{Dataset, Examples};

fn labelled(classes: impl IntoIterator<Item = i32>) -> Examples<'static> {
    let classes = Vec::from_iter(classes);
    Examples::floats(1, vec![0.0; classes.len()], classes).unwrap()
}

fn rows(examples: &Examples<'_>) -> Vec<usize> {
    examples.stored_rows().collect()
}

fn sorted(examples: &Examples<'_>) -> Vec<usize> {
    BTreeSet::from_iter(examples.stored_rows()).into_iter().collect()
}

#[test]
fn every_class_keeps_a_row_and_other_splits_are_as_they_were() {
    let (all, mut rescued) = (labelled((0..30).map(|row| i32::from(row < 2))), 0);
    for seed in 0..200 {
        let ((train, test), plain) =
            (all.hold_out(10, seed).unwrap(), all.split(10, seed).unwrap());
        assert!(train.stored_rows().any(|row| row < 2) && test.rows() == 10);
        assert_eq!(BTreeSet::from_iter([rows(&train), rows(&test)].concat()).len(), 30);
        match plain.0.stored_rows().any(|row| row < 2) {
            true => assert_eq!([rows(&train), rows(&test)], [rows(&plain.0), rows(&plain.1)]),
            false => rescued += 1,
        }
    }
    assert!(rescued > 5, "{rescued}");
    let error = labelled(0..5).hold_out(1, 0).unwrap_err().to_string();
    assert_eq!(error, "no row can be held out: each is the only one of its class");
}

#[test]
fn a_group_stays_on_one_side_of_every_split() {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..100 {
        let groups = Vec::from_iter((0..200).map(|_| random.u32(..20)));
        // The last class has one group.
        let all = labelled(groups.iter().map(|&group| (group % 2).max(group / 19 * 2) as i32));
        let split = |ids: Vec<u32>| all.clone().grouped(ids).unwrap().hold_out(40, seed).unwrap();
        let (rest, test) = split(groups.clone());
        assert_eq!(rows(&test), rows(&split(groups.iter().map(|it| 99 - it).collect()).1));
        let (train, validation) = rest.hold_out_share(0.25, seed).unwrap();
        let [a, b, c] = [&train, &validation, &test]
            .map(|part| BTreeSet::from_iter(part.stored_rows().map(|row| groups[row])));
        assert!(a.is_disjoint(&b) && a.is_disjoint(&c) && b.is_disjoint(&c));
        assert!(!b.contains(&19) && !c.contains(&19));
        assert_eq!(train.rows() + validation.rows() + test.rows(), 200);
        assert!(test.rows().abs_diff(40) <= 10 && validation.rows().abs_diff(40) <= 10);
    }
}

#[test]
fn large_groups_are_held_out_if_any_can_be() {
    let halves = Vec::from_iter((0..10).map(|row| u32::from(row < 6)));
    let (_, test) = labelled([0; 10]).grouped(halves.clone()).unwrap().hold_out(1, 0).unwrap();
    assert_eq!(sorted(&test), [6, 7, 8, 9]);
    let one_each = labelled(halves.iter().map(|&it| it as i32)).grouped(halves).unwrap();
    assert!(one_each.hold_out(2, 0).unwrap_err().to_string().starts_with("no group can be held"));
    let error = labelled([0; 3]).grouped(vec![1]).unwrap_err().to_string();
    assert_eq!(error, "there are 1 groups for 3 rows");
}

#[test]
fn the_latest_rows_are_held_out_with_all_of_their_time() {
    let times = vec![5.0, -2.0, 9.0, 0.0, 7.0, 7.0, -0.0, 1.0, 2.0, 3.0];
    let timed = |classes: [i32; 10]| labelled(classes).timed(times.clone()).unwrap();
    let (rest, test) = timed([0; 10]).hold_out(3, 0).unwrap();
    assert_eq!(
        [sorted(&test), sorted(&rest.hold_out(2, 0).unwrap().1)],
        [vec![2, 4, 5], vec![0, 9]]
    );
    // A class that is only among the latest keeps its earliest time.
    assert_eq!(sorted(&timed([0, 0, 1, 0, 1, 0, 0, 0, 0, 0]).hold_out(3, 0).unwrap().1), [0, 2, 9]);
    let both = timed([0; 10]).grouped(vec![0, 1, 1, 2, 2, 3, 3, 4, 4, 0]).unwrap();
    assert_eq!(sorted(&both.hold_out(2, 0).unwrap().1), [1, 2]);
    assert!(labelled([0]).timed(vec![f64::NAN]).is_err());
}

#[test]
fn a_share_is_rounded_down_to_at_least_one_row() {
    let held = |share| labelled([0; 100]).hold_out_share(share, 0).map(|parts| parts.1.rows()).ok();
    let expected = [Some(29), Some(1), Some(99), None, None, None];
    assert_eq!([0.29, 0.001, 0.999_999_999, 0.0, 1.0, f64::NAN].map(held), expected);
}

#[test]
fn the_copies_of_an_oversampled_row_stay_on_one_side() {
    let all = labelled((0..20).map(|row| i32::from(row == 0)));
    let all = all.select([0; 10].into_iter().chain(1..20).chain([5, 5]).collect()).unwrap();
    for seed in 0..50 {
        let (train, test) = all.hold_out(8, seed).unwrap();
        assert_eq!(train.class_counts()[1], 10);
        assert!((8..=10).contains(&test.rows()) && train.rows() + test.rows() == 31);
    }
}
