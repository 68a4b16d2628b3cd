//! Names a tensor that a worker has yet to compute, waits for its shape, and releases it there.

use std::{thread, time::Duration};

use tallygrad::{
    Fixed, Result, Shape, TensorType,
    blocking::Handles,
    handle::{Declaration, Key, Store},
};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the example.
pub fn main() -> Result<()> {
    let (handles, key) = (Handles::new(16), Key { op: 7, output: 0 });
    let declared = Declaration::new().of(TensorType::f32([Shape::ANY, 2])).owning(1, key);
    let x = handles.create(declared)?;
    assert_eq!(handles.dim(x, 1, Duration::ZERO)?, 2);

    let client = handles.clone();
    let worker = thread::spawn(move || -> Result<_> {
        let mut store = Store::<_, Fixed<4>>::fixed(0);
        store.register(key, vec![0.0_f32; 6])?;
        client.set(x, TensorType::f32([3, 2]), ())?;

        let release = client.next_release(Duration::from_secs(1), TIMEOUT)?;
        store.release(release)?;
        client.acknowledge(release);
        Ok(store.live())
    });

    let (shape, address) = (handles.shape(x, TIMEOUT)?, handles.address(x, TIMEOUT)?);
    println!("{shape} on worker {}", address.worker);
    assert_eq!(shape, Shape::new([3, 2]));

    handles.release(x)?;
    assert_eq!(worker.join().expect("the worker does not panic")?, 0);
    Ok(())
}
