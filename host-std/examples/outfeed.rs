//! Two devices stream a thousand losses each through 256 bytes to a callback.

use std::{sync::mpsc, thread, time::Duration};

use tallygrad::{Result, Shape, TensorType, View, blocking::Outfeed, outfeed::WhenFull};

const LOSS: u32 = 1;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the example.
pub fn main() -> Result<()> {
    let (outfeed, (log, logged)) = (Outfeed::new(256, 2)?, mpsc::channel());
    outfeed.register(LOSS, &[TensorType::f32(Shape::SCALAR)], WhenFull::Stall)?;
    outfeed.listen(move |item| Ok(log.send((item.device, item.as_f32()[0]))?))?;

    let losses = || (1..=1000).map(|step| 1.0 / step as f32);
    let devices = [0, 1].map(|device| {
        let outfeed = outfeed.clone();
        thread::spawn(move || {
            losses().try_for_each(|loss| {
                outfeed.send(device, LOSS, &[View::f32(Shape::SCALAR, &[loss])?], TIMEOUT).map(drop)
            })
        })
    });
    for device in devices {
        device.join().expect("a device does not panic")?;
    }
    outfeed.shut_down(TIMEOUT)?;

    println!("{:?}", outfeed.counters(LOSS)?);
    let from_device_1 = logged.try_iter().filter(|&(device, _)| device == 1);
    assert!(from_device_1.map(|(_, loss)| loss).eq(losses()));
    Ok(())
}
