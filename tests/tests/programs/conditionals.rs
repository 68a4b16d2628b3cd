//! The rules of `cond` and `case`.

use std::process::Command;

use tallygrad::{
    Result, TensorType,
    program::{Builder, Optionals, Program, Value},
};
use tallygrad_tests::tensors::{Tensor, run};

use crate::{builder, flat, gradients, inputs, scalar};

const LAYOUTS: [Optionals; 2] = [Optionals::On, Optionals::Off];

fn at<const N: usize>(program: &Program<'_>, values: [f32; N]) -> Vec<f32> {
    flat(run(program, &values.map(scalar)).unwrap())
}

fn times(g: &mut Builder, factor: f32, x: Value) -> Result<Value> {
    g.fill([], factor).and_then(|factor| g.mul(factor, x))
}

#[test]
fn an_untaken_square_root_spreads_no_nan_and_its_weight_is_absent() -> Result<()> {
    for mut g in LAYOUTS.map(Builder::new) {
        let ([x, w1, w2, unused], zero) = (inputs(&mut g, [&[]; 4]), g.fill([], 0.0)?);
        let positive = g.greater(x, zero)?;
        let y =
            g.cond(positive, |g| g.sqrt(x).and_then(|root| g.mul(w1, root)), |g| g.mul(w2, x))?;
        let [Some(dx), Some(d1), Some(d2), None] = g.gradients(y, &[x, w1, w2, unused])?[..] else {
            panic!("only the last has none")
        };
        assert!(dx.present.is_none(), "both branches use x");
        let program = g.compile(
            &[x, w1, w2],
            &[y, dx.value, d1.value, d2.value, d1.present.unwrap(), d2.present.unwrap()],
        )?;
        assert_eq!(at(&program, [-4.0, 3.0, 5.0]), [-20.0, 5.0, 0.0, -4.0, 0.0, 1.0]);
        assert_eq!(at(&program, [4.0, 3.0, 5.0]), [6.0, 0.75, 2.0, 0.0, 1.0, 0.0]);
    }
    Ok(())
}

#[test]
fn nested_branches_have_gradients_and_a_selector_has_none() -> Result<()> {
    for mut g in LAYOUTS.map(Builder::new) {
        let [p, q, x, y] = inputs(&mut g, [&[]; 4]);
        let inner = |g: &mut Builder| {
            g.cond(q, |g| g.mul(x, y).and_then(|xy| times(g, 2.0, xy)), |g| times(g, 5.0, x))
        };
        let z = g.cond(p, |g| g.fill([], 2.0), inner)?;
        assert!(g.gradients(z, &[p, q])?.iter().all(Option::is_none));
        let outputs = gradients(&mut g, z, &[x, y]);
        let program = g.compile(&[p, q, x, y], &outputs)?;
        assert_eq!(at(&program, [-0.5, 1.0, 1.0, 2.0]), [0.0, 0.0]);
        assert_eq!(at(&program, [0.0, f32::NAN, 1.0, 2.0]), [4.0, 2.0]);
        assert_eq!(at(&program, [-0.0, 0.0, 1.0, 2.0]), [5.0, 0.0]);
    }
    Ok(())
}

#[test]
fn only_the_chosen_branch_runs_and_an_index_out_of_range_chooses_the_last() -> Result<()> {
    let mut g = builder();
    let ([table], index) = (inputs(&mut g, [&[3]]), g.input(TensorType::i32([]))?);
    // Branch 1 fails whenever it runs.
    let [value, number] = g.case(index, 3, |g, branch| {
        let row =
            g.constant(Tensor::new(TensorType::i32([]), [[0.0, 9.0, 2.0][branch]]).view()?)?;
        Ok([g.gather(table, row)?, row])
    })?;
    let program = g.compile(&[table, index], &[value, number])?;
    let choose = |index: f32| {
        run(
            &program,
            &[Tensor::f32([3], &[5.0, 6.0, 7.0]), Tensor::new(TensorType::i32([]), [index])],
        )
        .map(flat)
    };
    assert_eq!(choose(0.0)?, [5.0, 0.0]);
    assert_eq!(
        choose(1.0).unwrap_err().to_string(),
        "the gather index 9 is not one of the table's 3 rows"
    );
    for index in [2.0, 3.0, -1.0, -3e9, 3e9] {
        assert_eq!(choose(index)?, [7.0, 2.0]);
    }
    Ok(())
}

#[test]
fn branches_must_agree_and_keep_their_values_to_themselves() -> Result<()> {
    let mut g = builder();
    let ([p, pair], index) = (inputs(&mut g, [&[], &[2]]), g.input(TensorType::i32([1]))?);
    let message = |built: Result<Vec<Value>>| built.unwrap_err().to_string();
    assert_eq!(
        message(g.cond(p, |_| Ok(vec![p]), |_| Ok(vec![pair]))),
        "cond: branch 0 returns [f32[]], but branch 1 returns [f32[2]]"
    );
    assert!(
        message(g.cond(p, |_| Ok(vec![p]), |_| Ok(vec![p, p]))).ends_with("returns [f32[], f32[]]")
    );
    assert!(
        message(g.cond(p, |g| Ok(vec![g.greater(p, p)?]), |_| Ok(vec![p]))).contains("[bool[]]")
    );
    assert_eq!(
        message(g.cond(pair, |_| Ok(vec![]), |_| Ok(vec![]))),
        "cond: the predicate must be a scalar, not f32[2]"
    );
    assert_eq!(
        message(g.case(index, 1, |_, _| Ok(vec![]))),
        "case: the index must be a scalar i32, not i32[1]"
    );

    let leaked = std::cell::Cell::new(p);
    let then =
        |g: &mut Builder| g.exp(p).inspect(|&value| leaked.set(value)).map(|value| vec![value]);
    assert!(message(g.cond(p, then, |_| Ok(vec![leaked.get()]))).contains("from another branch"));
    assert!(
        g.neg(leaked.get())
            .unwrap_err()
            .to_string()
            .starts_with("neg: the value is from another branch")
    );

    fn nest(g: &mut Builder, p: Value, depth: usize) -> Result<Value> {
        if depth == 0 { g.neg(p) } else { g.cond(p, |g| nest(g, p, depth - 1), |_| Ok(p)) }
    }
    assert!(
        nest(&mut g, p, Program::MAX_DEPTH + 1)
            .unwrap_err()
            .to_string()
            .ends_with("at most 16 deep")
    );
    let deepest = nest(&mut g, p, Program::MAX_DEPTH)?;
    assert_eq!(at(&g.compile(&[p], &[deepest])?, [3.0]), [-3.0]);
    Ok(())
}

/// The arena, in vectors, of a gradient whose branches save 3, 5 and 4 of them.
fn saving(mut g: Builder, then: impl FnOnce(&mut Builder)) -> Result<usize> {
    let ([x], index) = (inputs(&mut g, [&[100]]), g.input(TensorType::i32([]))?);
    let y = g.case(index, 3, |g, branch| (0..[3, 5, 4][branch]).try_fold(x, |x, _| g.exp(x)))?;
    let loss = g.reduce_sum(y, &[0], false)?;
    let forward = g.compile(&[x, index], &[loss])?;
    then(&mut g);
    let gradient = gradients(&mut g, loss, &[x]);
    assert_eq!(
        g.compile(&[x, index], &[loss])?.as_bytes(),
        forward.as_bytes(),
        "differentiating changed the forward program"
    );
    Ok(g.compile(&[x, index], &gradient)?.arena_len(0)? / 100)
}

#[test]
fn optionals_take_the_largest_branchs_slots_and_not_the_sum() -> Result<()> {
    let [on, off] = LAYOUTS.map(|optionals| saving(Builder::new(optionals), |_| ()).unwrap());
    // Besides the saved values, the gradient works in a few vectors of its own.
    assert!((5..=5 + 3).contains(&on) && (12..=12 + 3).contains(&off), "{on} {off}");
    // The setting is read when the gradient is built.
    assert_eq!(saving(Builder::new(Optionals::On), |g| g.set_optionals(Optionals::Off))?, off);
    Ok(())
}

/// The flag is the process's, so this runs itself again in a process for each value.
#[test]
fn the_variable_gives_the_default_and_later_settings_win() {
    const EXPECTED: &str = "TALLYGRAD_TEST_EXPECTS";
    let Ok(expected) = std::env::var(EXPECTED) else {
        for (value, expected) in [
            (None, "On"),
            (Some("0"), "Off"),
            (Some("00"), "On"),
            (Some("false"), "On"),
            (Some(""), "On"),
        ] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child
                .arg("the_variable_gives_the_default")
                .env(EXPECTED, expected)
                .env_remove(Optionals::VARIABLE);
            let output =
                child.envs(value.map(|value| (Optionals::VARIABLE, value))).output().unwrap();
            assert!(
                String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
                "{value:?} {output:?}"
            );
        }
        return;
    };
    let mut first = tallygrad::builder();
    let default = first.optionals();
    let other = if default == Optionals::On { Optionals::Off } else { Optionals::On };
    assert_eq!(format!("{default:?}"), expected);
    assert_eq!(
        Optionals::global(|| -> Option<&str> { panic!("the variable is read once") }),
        default
    );

    first.set_optionals(other);
    assert_eq!(tallygrad::builder().optionals(), default);
    let mut second = tallygrad::builder();
    other.set_global();
    assert_eq!((second.optionals(), tallygrad::builder().optionals()), (default, other));
    second.set_optionals(other);
    first.set_optionals_globally(default);
    assert_eq!(
        [first.optionals(), second.optionals(), tallygrad::builder().optionals()],
        [default, other, default]
    );
}

#[test]
fn an_absent_gradient_is_zeros_even_through_operations_outside_the_branch() -> Result<()> {
    let mut g = builder();
    let [w] = inputs(&mut g, [&[]]);
    let log = g.log(w)?;
    let y = g.cond(w, |_| Ok(log), |g| g.fill([], 0.0))?;
    let with_another_path = g.add(y, w)?;
    let outputs = [y, with_another_path].map(|loss| gradients(&mut g, loss, &[w])[0]);
    let program = g.compile(&[w], &outputs)?;
    assert_eq!([at(&program, [0.0]), at(&program, [2.0])], [[0.0, 1.0], [0.5, 1.5]]);
    Ok(())
}

#[test]
fn a_program_grows_in_proportion_to_its_heads() -> Result<()> {
    let [few, many] = [8, 80].map(|heads| {
        let mut g = builder();
        let ([x], index) = (inputs(&mut g, [&[1, 2]]), g.input(TensorType::i32([]))?);
        let loss = g.case(index, heads, |g, head| g.dense(&format!("head{head}"), x, 1))?;
        g.compile_training(&[x, index], loss).map(|program| program.as_bytes().len())
    });
    assert!(many? <= 10 * few?);
    Ok(())
}

#[test]
fn a_refused_conditional_can_be_tried_again() -> Result<()> {
    let mut g = builder();
    let [p, x] = inputs(&mut g, [&[], &[1, 2]]);
    assert!(g.cond(p, |g| g.dense("a", x, 1), |g| g.dense("b", x, 3)).is_err());
    let loss = g.cond(p, |g| g.dense("a", x, 1), |g| g.dense("b", x, 1))?;
    assert_eq!(g.compile_training(&[p, x], loss)?.outputs().next(), Some(TensorType::f32([6 + 4])));
    Ok(())
}
