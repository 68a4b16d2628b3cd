//! A coordinator and two workers, some of whose frames are changed on their way. Nobody panics, and
//! the coordinator comes to an outcome.

use std::time::Duration;

use tallygrad::wire::Event;
use tallygrad_tests::simulation::Packet;

use crate::{runs, seal};

/// An input is a word that chooses the run, and then edits. Each has the frames to let by first, what
/// to do to the next, an offset, a length, and 8 bytes.
const EDIT: usize = 12;
/// More turns than any run needs to fail in, once it is left alone.
const TURNS: usize = 3000;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |run: u8| {
        // These add zero, so any change to them is a change to a frame.
        let edit = |nth: u8| [3 + nth, 1, 24 + 4 * (nth % 4), 8, 0, 0, 0, 0, 0, 0, 0, 0];
        [run, 0, 0, 0].into_iter().chain((0..12).flat_map(edit)).collect()
    };
    (0..2 * runs::KINDS).map(seed).collect()
}

pub fn run(bytes: &[u8]) -> bool {
    let Some((&[choice, ..], edits)) = bytes.split_first_chunk::<4>() else { return false };
    let run = runs::of_kind(choice / 2, 3, 1 + usize::from(choice % 2));
    let mut exchange = runs::start(run).expect("the run is valid");
    let (mut edits, mut waited) = (edits.as_chunks::<EDIT>().0.iter().take(64).peekable(), 0);
    let (mut earlier, mut is_clean) = (Vec::new(), true);
    for turn in 0..TURNS {
        // A worker that was told of a longer plan asks for the rest in every turn, which would hold the clock back.
        if turn > TURNS / 3 {
            exchange.now = exchange.now + Duration::from_millis(50);
        }
        runs::turn(&mut exchange, |frame| {
            let mut packets = vec![frame.packet.clone()];
            while let Some(edit) = edits.next_if(|edit| edit[0] % 32 <= waited) {
                apply(edit, &mut packets, &earlier);
                waited = 0;
            }
            waited = waited.saturating_add(1);
            earlier.push(frame.packet);
            packets
        });
        while let Some(event) = exchange.server.poll_event() {
            if let Event::Left { error: Some(error), .. } | Event::Refused { error, .. } = event {
                assert!(!error.to_string().contains(char::is_control), "{error:?}");
                is_clean = false;
            }
        }
        assert!(exchange.server.live_handles() <= 4, "handles pile up");
        if let std::task::Poll::Ready(outcome) = exchange.server.poll_outcome() {
            assert!(outcome.is_err() || exchange.server.weights().iter().all(|x| x.is_finite()));
            return outcome.is_ok() && is_clean;
        }
    }
    panic!("the coordinator hangs: {exchange:?}");
}

fn apply(
    &[_, kind, at, len, ref new @ ..]: &[u8; EDIT],
    packets: &mut Vec<Packet>,
    earlier: &[Packet],
) {
    let Some(mut packet) = packets.pop() else { return };
    let body = &mut packet.bytes;
    body.truncate(body.len().saturating_sub(4));
    let (at, new) = (usize::from(at).min(body.len()), &new[..usize::from(len % 9)]);
    match kind % 8 {
        0 => body[at..].iter_mut().zip(new).for_each(|(old, new)| *old = *new),
        1 => body[at..].iter_mut().zip(new).for_each(|(old, new)| *old = old.wrapping_add(*new)),
        2 if !new.is_empty() => drop(body.splice(at.., new.iter().copied())),
        3 => body.extend(new),
        // The edits that follow work on a frame that comes again, or on a copy of this one.
        4 => {
            seal::frame(body);
            return packets
                .extend([&packet].into_iter().chain(earlier.iter().rev().nth(at)).cloned());
        }
        5 => {
            seal::frame(body);
            return packets.extend([packet.clone(), packet]);
        }
        6 if !new.is_empty() => (packet.worker, packet.is_up) = (at % 2, at % 4 < 2),
        7 => return,
        _ => {}
    }
    seal::frame(&mut packet.bytes);
    packets.push(packet);
}
