//! Sparse and named sums.

use tallygrad::{
    Code, Shape,
    accumulator::{
        Accumulator, Contribution, Dense, Gradient, Named, Row, Sparse, SparseGradient, Take,
        Values,
    },
    f16,
};

use crate::common::*;

type Table = Sparse<[f32; 6], [Row; 3]>;

fn table(shape: impl Into<Shape>) -> Table {
    Sparse::new(shape.into(), [0.0; 6], [Row::EMPTY; 3])
}

fn rows<'a>(indices: &'a [i64], values: &'a [f32]) -> SparseGradient<'a, f32> {
    SparseGradient::new(indices, values)
}

#[test]
fn the_mean_divides_each_row_by_its_own_weight_or_by_the_rounds() {
    let per_row = (table([4, 2]), [0.5, 0.5, 0.0, 2.0, 3.0, 0.0]);
    let whole = (table([4, 2]).whole_round_mean(), [0.5, 0.5, 0.0, 1.0, 1.5, 0.0]);
    for (sum, expected) in [per_row, whole] {
        let mut accumulator = Accumulator::new(sum);
        accumulator.apply(rows(&[1, 0], &[0.0, 2.0, 1.0, 0.0]), FIRST).unwrap();
        accumulator.apply(SparseGradient::from_i32(&[0, 2], &[0.0, 1.0, 3.0, 0.0]), FIRST).unwrap();
        let round = take(&mut accumulator).unwrap();
        assert!(round.indices().eq([0, 1, 2]));
        assert_eq!((round.values(), round.dense_shape()), (&expected[..], Some([4, 2].into())));
    }
}

#[test]
fn repeats_are_summed_first_and_count_once_with_or_without_a_spare_row() {
    for room in [1, 2] {
        let (mut values, mut table) = (vec![0.0; room], [Row::EMPTY]);
        let mut accumulator =
            Accumulator::new(Sparse::new(Shape::new([9]), &mut values[..], &mut table[..]));
        accumulator.apply(rows(&[5], &[16_777_216.0]), FIRST).unwrap();
        // Added one at a time, each 1 would be rounded away.
        accumulator
            .apply(SparseGradient::new(&[5, 5], Values::f16(&[f16::ONE; 2])), FIRST)
            .unwrap();
        assert_eq!(take(&mut accumulator).unwrap().values(), [8_388_609.0]);
    }
}

#[test]
fn a_bad_sparse_gradient_is_refused_and_changes_nothing() {
    let mut accumulator = Accumulator::new(table([4, Shape::ANY]));
    let two = rows(&[1], &[1.0, 2.0]).shaped([1, 2]);
    assert_eq!(
        text(accumulator.apply(two.shaped([2]), FIRST)),
        "indices of shape [1] do not go with values of shape [2]"
    );
    assert_eq!(
        text(accumulator.apply(rows(&[1], &[1.0]), FIRST)),
        "expected values of shape [?, ?], found [1]"
    );
    accumulator.apply(two.within([4, 2]), FIRST).unwrap();
    for (gradient, expected) in [
        (rows(&[1], &[1.0]).shaped([]), Code::InvalidArgument),
        (rows(&[1], &[1.0]).shaped([1, 2]), Code::InvalidArgument),
        (rows(&[1], &[1.0]).shaped([1, 1]), Code::InvalidArgument),
        (two.shaped([1, 2, 1]), Code::InvalidArgument),
        (two.within([5, 2]), Code::InvalidArgument),
        (two.within([4]), Code::InvalidArgument),
        (rows(&[0, 4], &[1.0; 4]).shaped([2, 2]), Code::InvalidArgument),
        (rows(&[0, -1], &[1.0; 4]).shaped([2, 2]), Code::InvalidArgument),
        (rows(&[i64::MIN], &[1.0; 2]).shaped([1, 2]), Code::InvalidArgument),
        (rows(&[0], &[1.0, f32::NAN]).shaped([1, 2]), Code::NotFinite),
        (rows(&[0, 1, 2, 3], &[1.0; 8]).shaped([4, 2]), Code::ResourceExhausted),
    ] {
        assert_eq!(code(accumulator.apply(gradient, FIRST)), expected, "{gradient:?}");
    }
    accumulator.apply(rows(&[], &[]).shaped([0, 2]), FIRST).unwrap();
    accumulator.apply(rows(&[3], &[5.0, 6.0]).shaped([1, 2]), FIRST).unwrap();
    let round = take(&mut accumulator).unwrap();
    assert!(round.indices().eq([1, 3]));
    assert_eq!((round.values(), round.count()), (&[1.0, 2.0, 5.0, 6.0][..], 3));
}

#[test]
fn an_unknown_first_dimension_takes_any_index_and_stays_unknown() {
    let accumulator = tallygrad::blocking::Accumulator::sparse([Shape::ANY, 1]);
    accumulator.apply(rows(&[i64::MAX, 0], &[1.0, 2.0]), FIRST, NOW).unwrap();
    let outside = accumulator.apply(rows(&[7], &[1.0]).within([7, 1]), FIRST, NOW);
    assert_eq!(text(outside), "the index 7 is not below 7");
    let round = accumulator.take(1, NOW).unwrap();
    assert!(round.indices().eq([0, i64::MAX]));
    assert_eq!(round.dense_shape(), Some([Shape::ANY, 1].into()));
}

#[test]
fn a_sparse_sum_reports_an_overflow_and_needs_no_room_for_no_rows() {
    let mut accumulator = Accumulator::new(table([4]));
    accumulator.apply(rows(&[1, 1], &[f32::MAX; 2]), FIRST).unwrap();
    assert_eq!(code(take(&mut accumulator)), Code::NotFinite);

    let mut none = Accumulator::new(Sparse::any_shape([0.0; 0], [Row::EMPTY; 0]));
    assert_eq!(code(none.apply(rows(&[0], &[1.0]), FIRST)), Code::ResourceExhausted);
    let huge = rows(&[], &[]).shaped([0, 1 << 20, 1 << 20]);
    assert_eq!(code(none.apply(huge, FIRST)), Code::InvalidArgument);
    none.apply(rows(&[], &[]), FIRST).unwrap();
    assert_eq!(take(&mut none).unwrap().shape(), Some([0].into()));
}

type Number = Dense<[f32; 1]>;

fn model() -> Named<[(&'static str, Number); 3]> {
    Named::new(["a", "b", "c"].map(|name| (name, Dense::new(Shape::new([1]), [0.0]))))
}

fn named<'a>(values: &'a [(&'a str, [f32; 1])]) -> Vec<(&'a str, Gradient<'a, f32>)> {
    values.iter().map(|(name, values)| (*name, values.into())).collect()
}

#[test]
fn named_tensors_are_refused_whole_and_an_absent_one_is_not_zero() {
    let mut accumulator = Accumulator::new(model());
    accumulator.apply(&named(&[("b", [2.0]), ("a", [4.0])]), FIRST).unwrap();
    for (bad, expected) in [
        (("b", [f32::NAN]), "b: the gradient has a NaN or an infinity"),
        (("d", [1.0]), "d: no tensor has this name"),
        (("a", [1.0]), "a: the contribution has this tensor twice"),
    ] {
        let gradients = [("c", [9.0]), ("a", [9.0]), bad];
        assert_eq!(text(accumulator.apply(&named(&gradients), FIRST)), expected);
    }
    accumulator.apply(&named(&[("a", [8.0])]), FIRST.weight(3.0)).unwrap();
    let ticket = accumulator.take(Take::swapping(2, model())).unwrap();
    let round = ready(accumulator.poll_take(ticket)).unwrap();
    assert!(round.iter().map(|(name, sum)| (name, sum.values()[0])).eq([("a", 7.0), ("b", 0.5)]));
    assert!(round.get("c").is_none());

    for _ in 0..2 {
        accumulator.apply(&named(&[("c", [f32::MAX])]), Contribution::at(1)).unwrap();
    }
    assert_eq!(code(take(&mut accumulator)), Code::NotFinite);
}

#[test]
fn sparse_and_dense_tensors_are_one_contribution() {
    let mut accumulator = Accumulator::new((Named::new([("words", table([9]))]), model()));
    let mut apply = |index, value| {
        let (indices, dense) = ([index], [("a", [value])]);
        let (sparse, dense) = ([("words", rows(&indices, &[1.0]))], named(&dense));
        accumulator.apply(((&sparse).into(), (&dense).into()), FIRST)
    };
    assert_eq!(code(apply(3, f32::NAN)), Code::NotFinite);
    apply(5, 2.0).unwrap();
    let round = take(&mut accumulator).unwrap();
    assert!(round.0.get("words").unwrap().indices().eq([5]));
    assert_eq!(round.1.get("a").unwrap().values(), [2.0]);
}
