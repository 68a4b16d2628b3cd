//! The model never reuses an entry. Releases and their answers cross a link that loses them.

use std::{task::Poll, time::Duration};

use tallygrad::{
    Code, Error, Fixed,
    handle::{Declaration, Handle, Handles, Key, Store},
};

use super::{for_each_seed, recent};
use crate::common::{at, vector};

struct Entry {
    handle: Handle,
    owning: bool,
    owners: u32,
    deleted: bool,
    state: Poll<Result<usize, Code>>,
    acknowledged: bool,
    freed: u32,
}

impl Entry {
    fn is_live(&self) -> bool {
        self.owners > 0 || self.owning && !self.acknowledged
    }

    fn set(&mut self, len: usize) -> Result<(), Code> {
        match self.state {
            _ if self.owners == 0 => return Err(Code::InvalidArgument),
            Poll::Pending => self.state = Poll::Ready(Ok(len)),
            Poll::Ready(known) if known? != len => return Err(Code::Internal),
            Poll::Ready(_) => {}
        }
        Ok(())
    }
}

#[test]
fn handles_agree_with_their_model_and_each_release_takes_effect_once() {
    for_each_seed(100, |random| {
        let (mut real, mut store) = (Handles::new(), Store::<_, Fixed<400>>::fixed(0));
        let mut model: Vec<Entry> = Vec::new();
        for now in 0..400 {
            let (live, op) =
                (model.iter().filter(|entry| entry.is_live()).count(), model.len() as u64);
            assert_eq!(real.live(), live);
            match (random.u8(..12), recent(random, model.len()).map(|at| &mut model[at])) {
                (0 | 1, _) | (_, None) => {
                    let (key, owning, new) =
                        (Key { op, output: 0 }, random.bool(), Declaration::new());
                    let created = real.create(if owning {
                        new.owning(0, key)
                    } else {
                        new.borrowing(0, key)
                    });
                    assert_eq!(created.is_ok(), live < 8);
                    store.register(key, ()).unwrap();
                    model.extend(created.map(|handle| Entry {
                        handle,
                        owning,
                        owners: 1,
                        deleted: false,
                        state: Poll::Pending,
                        acknowledged: false,
                        freed: 0,
                    }));
                }
                (2 | 3, Some(entry)) => {
                    let len = random.usize(1..3);
                    let set = real.set(entry.handle, vector(len), len);
                    assert_eq!(set.map_err(|refused| refused.error.code()), entry.set(len));
                }
                (4, Some(entry)) => {
                    let code = if random.bool() { Code::Failed } else { Code::Closed };
                    real.poison(entry.handle, Error::new(code, "poison"));
                    if !matches!(entry.state, Poll::Ready(Err(_))) {
                        entry.state = Poll::Ready(Err(code));
                    }
                }
                (5, Some(entry)) => {
                    assert_eq!(real.retain(entry.handle).is_ok(), entry.owners > 0);
                    entry.owners += entry.owners.min(1);
                }
                (6, Some(entry)) => {
                    real.delete(entry.handle);
                    entry.deleted = true;
                }
                (7, _) => {
                    // The oldest, or the table would fill with those that are no longer recent.
                    if let Some(entry) = model.iter_mut().find(|entry| entry.owners > 0) {
                        real.release(entry.handle).unwrap();
                        entry.owners -= 1;
                    }
                }
                (_, Some(entry)) => {
                    assert_eq!(real.release(entry.handle).is_ok(), entry.owners > 0);
                    entry.owners = entry.owners.saturating_sub(1);
                }
            }
            let lossy = now < 390;
            while let Some(release) =
                real.poll_release(at(now), Duration::from_micros(if now < 380 { 3 } else { 1 }))
            {
                let entry = &mut model[release.key.op as usize];
                assert!(entry.owning && entry.owners == 0 && !entry.acknowledged);
                if !lossy || random.bool() {
                    entry.freed += u32::from(store.release(release).is_ok());
                    if !lossy || random.bool() {
                        real.acknowledge(release);
                        entry.acknowledged = true;
                    }
                }
            }
            for entry in &model {
                let gone = entry.owners == 0 || entry.deleted;
                let expected =
                    if gone { Poll::Ready(Err(Code::InvalidArgument)) } else { entry.state };
                let found = real.poll(entry.handle).map_ok(|_| *real.value(entry.handle).unwrap());
                assert_eq!(found.map_err(|error| error.code()), expected);
            }
        }
        for entry in &model {
            assert_eq!(entry.freed, u32::from(entry.owning && entry.owners == 0));
        }
    });
}
