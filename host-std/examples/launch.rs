//! Chains launches on two devices without waiting between them, updating each buffer in place.

use std::{sync::Arc, time::Duration};

use tallygrad::{
    Result, TensorType,
    blocking::{Devices, Function, Tensor},
    launch::{Assignment, Launch, Signature},
};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the example.
pub fn main() -> Result<()> {
    let devices = Devices::new(2)?;
    let double = Function::new(|mut call| {
        let mut x = Arc::unwrap_or_clone(call.arguments.remove(0));
        if x.as_f32()?[0] < -4.0 {
            return Err("it diverged".into());
        }
        x.view_mut().as_f32()?.iter_mut().for_each(|x| *x *= 2.0);
        Ok(vec![x])
    });
    let types = [TensorType::f32([2])];
    let signature = Signature { arguments: &types, outputs: &types };
    let launch = Launch::new(double, signature, Assignment::new(2, 1))
        .donating(&[0])
        .until(devices.now() + TIMEOUT);

    let start = |x| devices.put(Tensor::f32([2], [x, 0.5])?);
    let mut state = vec![vec![start(1.0)?], vec![start(-1.0)?]];
    for _ in 0..10 {
        state = devices.launch(&launch, &[[&state[0][0]], [&state[1][0]]], TIMEOUT)?.outputs;
    }
    assert_eq!(state[0][0].wait(TIMEOUT)?.as_f32()?, [1024.0, 512.0]);

    // Replica 1 failed in the fourth launch. All that followed from it carries that cause.
    let error = state[1][0].wait(TIMEOUT).unwrap_err();
    println!("{error}");
    assert_eq!(error.to_string(), "replica 1 on device 1: it diverged");
    devices.shut_down(TIMEOUT)
}
