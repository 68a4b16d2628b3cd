//! Handing work from one thread to another, beside crossbeam's channel.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tallygrad::{
    Shape, View,
    blocking::{Devices, Function, Handles, Outfeed, Tensor},
    handle::Declaration,
    launch::{Assignment, Launch, Signature},
    outfeed::WhenFull,
};

use crate::measure::{TIMEOUT, emit, median, rate, repeated, scalar};

pub fn run() -> Result<()> {
    let handles = Handles::new(1024);
    let (setter, getter) = (&handles, &handles);
    wake("tallygrad", || {
        let handle = handles.create(Declaration::new())?;
        let set = move |now| setter.set(handle, scalar(), now).ok();
        Ok((set, move || getter.value(handle, TIMEOUT).ok()))
    })?;
    wake("crossbeam", || {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Ok((move |now| sender.send(now).ok(), move || receiver.recv().ok()))
    })?;
    round_trips()?;
    items()?;
    idle()
}

/// From a value being set to its waiter, which has had time to fall asleep, running again.
fn wake<Set, Wait>(peer: &str, pair: impl Fn() -> Result<(Set, Wait)>) -> Result<()>
where
    Set: FnOnce(Instant) -> Option<()>,
    Wait: FnOnce() -> Option<Instant> + Send,
{
    let (sets, waits): (Vec<_>, Vec<_>) = (0..1000).map(|_| pair()).collect::<Result<_>>()?;
    let delays: Option<Vec<f64>> = thread::scope(|scope| {
        let delay = |wait: Wait| Some(wait()?.elapsed().as_secs_f64() * 1e6);
        let waiter = scope.spawn(move || waits.into_iter().map(delay).collect());
        for set in sets {
            thread::sleep(Duration::from_micros(300));
            set(Instant::now())?;
        }
        waiter.join().ok()?
    });
    emit(peer, "wake", "microseconds", median(delays.context("a value was lost")?), json!({}));
    Ok(())
}

/// To another thread that does nothing, and back.
fn round_trips() -> Result<()> {
    let report = |peer, rate: f64| emit(peer, "launch", "microseconds", 1e6 / rate, json!({}));

    let devices = Devices::new(1)?;
    let nothing = Function::new(|_| Ok(vec![Tensor::f32(Shape::SCALAR, [0.0])?]));
    let signature = Signature { arguments: &[], outputs: &[scalar()] };
    let launch = Launch::new(nothing, signature, Assignment::new(1, 1));
    let once = || {
        devices.launch(&launch, &[[]], TIMEOUT)?.outputs[0][0].wait(TIMEOUT)?;
        Ok(())
    };
    report("tallygrad", rate(100, once)?);

    let [(ask, asked), (answer, answered)] = [1, 1].map(crossbeam_channel::bounded);
    thread::spawn(move || asked.iter().try_for_each(|()| answer.send(())));
    let once = || {
        ask.send(())?;
        Ok(answered.recv()?)
    };
    report("crossbeam", rate(100, once)?);
    Ok(())
}

/// One `f32` at a time from one thread to another, through a queue of 64 KiB.
fn items() -> Result<()> {
    const ITEMS: u64 = 500_000;
    const BYTES: usize = 1 << 16;
    let report = |peer, pass: &dyn Fn() -> Result<u64>| {
        let value = repeated(|| {
            let start = Instant::now();
            ensure!(pass()? == ITEMS, "an item was lost");
            Ok(ITEMS as f64 / start.elapsed().as_secs_f64())
        });
        value.map(|value| emit(peer, "outfeed", "items_per_s", value, json!({})))
    };
    report("tallygrad", &|| {
        let (outfeed, count) = (Outfeed::new(BYTES, 1)?, Arc::new(AtomicU64::new(0)));
        outfeed.register(1, &[scalar()], WhenFull::Stall)?;
        let counted = count.clone();
        outfeed.listen(move |_| {
            counted.fetch_add(1, Ordering::Relaxed);
            Ok(())
        })?;
        for _ in 0..ITEMS {
            outfeed.send(0, 1, &[View::f32(Shape::SCALAR, &[1.0])?], TIMEOUT).map(drop)?;
        }
        outfeed.shut_down(TIMEOUT)?;
        Ok(count.load(Ordering::Relaxed))
    })?;
    report("crossbeam", &|| {
        let (sender, receiver) = crossbeam_channel::bounded(BYTES / 16);
        let reader = thread::spawn(move || receiver.iter().count() as u64);
        (0..ITEMS).try_for_each(move |_| sender.send(1.0_f32))?;
        reader.join().ok().context("the reader panicked")
    })
}

/// The share of one core that eight devices with nothing to do take.
fn idle() -> Result<()> {
    const SECOND: Duration = Duration::from_secs(1);
    let nanoseconds = || -> Result<u64> {
        let each = fs::read_dir("/proc/self/task")?.map(|task| {
            let times = fs::read_to_string(task?.path().join("schedstat"))?;
            Ok(times.split(' ').next().unwrap_or_default().parse::<u64>()?)
        });
        each.sum()
    };
    let devices = Devices::new(8)?;
    thread::sleep(SECOND / 10);
    let before = nanoseconds()?;
    thread::sleep(SECOND);
    let used = Duration::from_nanos(nanoseconds()? - before);
    emit("tallygrad", "idle", "percent", 100.0 * used.div_duration_f64(SECOND), json!({}));
    Ok(devices.shut_down(TIMEOUT)?)
}
