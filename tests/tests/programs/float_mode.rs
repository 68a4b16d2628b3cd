//! A process that has changed the floating-point mode.

use tallygrad::{
    Result, Trainer,
    train::{Examples, Model, Optimizer, Settings},
};

/// Sets the mode, and gives the one before it without the flags that arithmetic raises.
#[expect(unsafe_code, reason = "only instructions reach the register")]
fn swap(mode: u32) -> u32 {
    let mut before = 0_u32;
    // SAFETY: they touch those two words, and the test does no arithmetic of its own in that mode.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &raw const mode);
    }
    before & !0x3f
}

#[test]
fn flushing_to_zero_or_another_rounding_changes_no_bit_and_is_put_back() -> Result<()> {
    // The weights of the feature that is always zero decay until they are subnormal.
    let data = Examples::floats(2, vec![0.0, 1.0, 0.0, -1.0], vec![0, 1])?;
    let model = Model::mlp(2, &[4], 2)?;
    let settings = Settings::new(Optimizer::adamw(0.1, 2.0)).batch(2).epochs(400);
    let train = |threads| {
        Trainer::new(model.executable(), model.parameters(), data.clone(), settings)
            .threads(threads)
            .run()
    };
    let expected = train(1)?;
    assert!(expected.weights.iter().any(|it| it.is_subnormal()));
    for (mode, threads) in [(0x9fc0, 1), (0x9fc0, 2), (0x7f80, 2)] {
        let own = swap(mode);
        let found = train(threads);
        assert_eq!(swap(own), mode);
        assert_eq!(found?.hash(), expected.hash(), "{mode:x}");
    }
    Ok(())
}

#[test]
fn another_rounding_changes_no_scaling() -> Result<()> {
    let data =
        Examples::floats(8, Vec::from_iter((0..24).map(|at| (at as f32).sin())), vec![0; 3])?;
    let own = swap(0x7f80);
    let found = data.standard_scaling();
    swap(own);
    assert_eq!(format!("{found:?}"), format!("{:?}", data.standard_scaling()));
    Ok(())
}
