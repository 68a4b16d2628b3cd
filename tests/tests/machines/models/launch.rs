//! The model works out each output's fate when it is launched. No schedule may change that.

use tallygrad::{
    Code, Fixed,
    handle::{Declaration, Handle},
    launch::{Assignment, Context, Launch, Launcher, Signature},
};

use super::{for_each_seed, recent};
use crate::common::{BOOM, ready, vector};

const DEVICES: usize = 3;

/// What a launch runs is the replica that is to fail.
type Real = Launcher<u64, u32, Fixed<512>>;

#[derive(Clone, Copy)]
struct Tensor {
    handle: Handle,
    /// The value, or the replica of the root cause.
    fate: Result<u64, u32>,
    readable: bool,
}

/// Starts or finishes a part, and says whether there was one.
fn turn(real: &mut Real, running: &mut Option<(Context, u32)>, device: usize) -> bool {
    let Some((context, failing)) = running.take() else {
        *running = real.poll_task(device as u32);
        return running.is_some();
    };
    let x = *real.arguments(&context).next().unwrap().unwrap().1;
    let x = real.take_donated(&context, 0).unwrap_or(x);
    let y = x.wrapping_mul(31).wrapping_add(context.run.0);
    real.complete(
        &context,
        if context.replica == failing { Err(BOOM) } else { Ok([(vector(1), y)]) },
    );
    true
}

#[test]
fn every_schedule_gives_each_output_the_fate_that_dataflow_says() {
    for_each_seed(100, |random| {
        let limit = random.u32(1..5);
        let mut real = Real::fixed(0..DEVICES as u32).in_flight_limit(limit);
        let (mut model, mut running) =
            ([(); DEVICES].map(|()| Vec::<Tensor>::new()), [None; DEVICES]);
        let (mut promised, mut runs) = (Vec::new(), Vec::<Vec<Handle>>::new());
        for _ in 0..200 {
            let device = random.usize(..DEVICES);
            let picks: Option<Vec<_>> =
                model[..=device].iter().map(|own| recent(random, own.len())).collect();
            match (random.u8(..10), picks) {
                (0, _) | (_, None) => {
                    let handle = real.handles_mut().create(Declaration::new()).unwrap();
                    let value = random.u64(..);
                    promised.push((handle, value));
                    model[device].push(Tensor { handle, fate: Ok(value), readable: true });
                }
                (1 | 2, _) => {
                    if let Some((handle, value)) = promised.pop() {
                        real.handles_mut().set(handle, vector(1), value).unwrap();
                    }
                }
                (3..=5, Some(picks)) => {
                    let inputs: Vec<_> =
                        picks.iter().zip(&model).map(|(&at, own)| own[at]).collect();
                    let (failing, donates, types) =
                        (random.u32(..12), random.u8(..5) == 0, [vector(1)]);
                    let signature = Signature { arguments: &types, outputs: &types };
                    let launch =
                        Launch::new(failing, signature, Assignment::new(inputs.len() as u32, 1))
                            .donating(if donates { &[0] } else { &[] });
                    let full = (0..inputs.len()).any(|device| {
                        let outputs = runs.iter().filter_map(|outputs| outputs.get(device));
                        outputs.filter(|&&y| real.handles().poll(y).is_pending()).count()
                            >= limit as usize
                    });
                    let lists: Vec<_> = inputs.iter().map(|input| [input.handle]).collect();
                    let mut outputs = vec![Handle::NONE; inputs.len()];
                    let launched =
                        real.launch(&launch, &lists, &mut outputs).map_err(|error| error.code());
                    if !inputs.iter().all(|input| input.readable) {
                        assert_eq!(launched, Err(Code::InvalidArgument));
                        continue;
                    }
                    // A donated output hides whether its launch is unfinished, so this goes one way.
                    assert!(launched == Err(Code::Busy) || launched.is_ok() && !full);
                    let Ok(run) = launched else { continue };
                    for (replica, (input, &handle)) in inputs.iter().zip(&outputs).enumerate() {
                        let fate = input.fate.and_then(|x| match replica as u32 == failing {
                            true => Err(failing),
                            false => Ok(x.wrapping_mul(31).wrapping_add(run.0)),
                        });
                        model[replica][picks[replica]].readable = !donates;
                        model[replica].push(Tensor { handle, fate, readable: true });
                    }
                    runs.push(outputs);
                }
                _ => drop(turn(&mut real, &mut running[device], device)),
            }
        }
        for (handle, value) in promised {
            real.handles_mut().set(handle, vector(1), value).unwrap();
        }
        while (0..DEVICES).any(|device| turn(&mut real, &mut running[device], device)) {}
        assert!(!runs.is_empty() && real.has_finished(real.last_run()));
        for Tensor { handle, fate, readable } in model.into_iter().flatten() {
            let found =
                ready(real.handles().poll(handle)).map(|_| *real.handles().value(handle).unwrap());
            let found = found.map_err(|error| error.origin().and_then(|origin| origin.replica));
            assert_eq!(found, if readable { fate.map_err(Some) } else { Err(None) });
            real.handles_mut().release(handle).unwrap();
        }
        assert_eq!(real.handles().live(), 0);
    });
}
