//! Frames that are foreign, damaged or forged, and names that cannot be topics.

use std::task::Poll;

use crc::{CRC_32_ISCSI, Crc};
use sha2::{Digest, Sha256};
use tallygrad::{
    Error, Result,
    program::Program,
    train::{ExportWriter, Model, WeightsHash},
    wire::{Event, Federation, Membership, Run, Topics},
};
use tallygrad_tests::{
    formats::{self, Exchange, Recorded, frozen, rows},
    simulation::{Faults, Link, Packet, World, ledger, synchronous},
};

use crate::{DATA, HOUR, SECOND, finish, is_greeting, refusals, run, run_rounds, world};

/// Changes a frame, and then mends its checksum.
fn forged(frame: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut body = frame[..frame.len() - 4].to_vec();
    change(&mut body);
    let checksum = Crc::<u32>::new(&CRC_32_ISCSI).checksum(&body);
    [&body[..], &checksum.to_le_bytes()].concat()
}

#[test]
fn another_run_another_version_and_damage_are_each_refused_by_name() {
    let mut world = world(1, || run(20, Federation::new(1_000_000)));
    let stranger = world.add(None, |it| it.run = "other");
    run_rounds(&mut world, 1);
    assert_eq!(refusals(&world)[0], "w1: the frame belongs to another run");
    world.machines[stranger].client = None;

    let will = world.machines[0].will.clone();
    let newer = forged(&will, |body| body[2] = 9);
    let damaged = [&will[..2], &[9], &will[3..]].concat();
    for (bytes, cause) in [
        (newer.clone(), "the frame has version 9, but this release speaks 1"),
        (damaged, "the frame is damaged: its checksum does not match"),
        (b"hello, world".to_vec(), "it is not a tallygrad frame"),
        (forged(&will, |body| body.truncate(27)), "the frame is malformed"),
    ] {
        world.send(Packet { worker: 0, is_up: true, bytes });
        run_rounds(&mut world, 2);
        assert_eq!(refusals(&world).pop(), Some(format!("w0: {cause}")));
    }

    world.send(Packet { worker: 0, is_up: false, bytes: newer });
    world.run_for(SECOND);
    assert_eq!(
        world.machines[0].outcome().unwrap().unwrap_err().to_string(),
        "the coordinator: the frame has version 9, but this release speaks 1"
    );
}

#[test]
fn what_a_later_release_adds_is_skipped() -> Result<()> {
    let hash = |is_later: bool| -> Result<_> {
        let mut exchange = Exchange::new(formats::federated(&frozen(), 2), 1, rows())?;
        for _ in 0..1000 {
            exchange.turn(|Recorded { packet, .. }| {
                let unknown = forged(&packet.bytes, |body| body[3] = 200);
                let longer = forged(&packet.bytes, |body| {
                    if is_greeting(body) {
                        // It speaks versions 1 to 9, and has every capability.
                        body[32..36].copy_from_slice(&[1, 9, 0xff, 0xff]);
                    }
                    if body[3] != DATA {
                        body.extend(b"another field");
                    }
                });
                let frames =
                    if is_later { vec![unknown, longer] } else { vec![packet.bytes.clone()] };
                frames.into_iter().map(|bytes| Packet { bytes, ..packet }).collect()
            });
        }
        let mut events = std::iter::from_fn(|| exchange.server.poll_event());
        assert!(!events.any(|event| matches!(event, Event::Refused { .. })));
        assert!(exchange.is_over() && exchange.server.step() == 2);
        Ok(exchange.clients[0].weights().map(WeightsHash::of).unwrap())
    };
    assert_eq!(hash(true)?, hash(false)?);
    Ok(())
}

/// Why a worker leaves when the coordinator's frames are changed on their way to it.
fn complaint(change: impl Fn(&mut Vec<u8>)) -> Result<String> {
    let run = Run::synchronous(formats::RUN, &Model::mlp(2, &[], 2)?, formats::SETTINGS, rows());
    let mut exchange = Exchange::new(run, 1, rows())?;
    for _ in 0..100 {
        exchange.turn(|Recorded { mut packet, .. }| {
            if !packet.is_up {
                packet.bytes = forged(&packet.bytes, &change);
            }
            vec![packet]
        });
    }
    let Poll::Ready(Err(error)) = exchange.clients[0].poll_outcome() else { panic!("it stayed") };
    Ok(error.to_string())
}

#[test]
fn a_worker_says_which_version_it_cannot_read() -> Result<()> {
    let later_frames = |body: &mut Vec<u8>| {
        if is_greeting(body) {
            body[32..34].copy_from_slice(&[2, 3]);
        }
    };
    assert_eq!(
        complaint(later_frames)?,
        "the coordinator: it speaks versions 2 to 3, but this release speaks 1"
    );

    let model = Model::mlp(2, &[], 2)?;
    let writer = ExportWriter::new(model.training(), formats::SETTINGS);
    let mut plan = writer.prediction(model.prediction()).encode()?;
    let program = plan.windows(4).position(|word| word == Program::MAGIC).unwrap();
    plan[program + 4] = 99;
    let (sealed, checksum) = plan.split_last_chunk_mut::<32>().unwrap();
    *checksum = Sha256::digest(sealed).into();
    let later_program = |body: &mut Vec<u8>| {
        if body[3] == DATA {
            let offset = u32::from_le_bytes(body[32..36].try_into().unwrap()) as usize;
            let chunk = &mut body[36..];
            chunk.copy_from_slice(&plan[offset..][..chunk.len()]);
        }
    };
    assert_eq!(
        complaint(later_program)?,
        "the run's plan: the program has format version 99, but this release reads 1 to 2"
    );
    Ok(())
}

#[test]
fn a_survey_that_claims_to_be_synchronous_is_refused() -> Result<()> {
    const STANDING: u8 = 4;
    let (model, federation) = (Model::mlp(2, &[], 2)?, Federation::new(1).scale_by_sites());
    let run = Run::federated(formats::RUN, &model, formats::SETTINGS, federation);
    let mut exchange = Exchange::new(run, 1, rows())?;
    for _ in 0..100 {
        exchange.turn(|Recorded { mut packet, .. }| {
            if packet.bytes[3] == STANDING {
                // This is the most rows of a replica.
                packet.bytes = forged(&packet.bytes, |body| body[44] = 1);
            }
            vec![packet]
        });
    }
    let Poll::Ready(Err(error)) = exchange.clients[0].poll_outcome() else { panic!("it stayed") };
    assert!(error.to_string().ends_with("only a federated run can have a survey"), "{error}");
    Ok(())
}

#[test]
fn a_workers_text_cannot_carry_escape_codes() {
    let mut world = world(2, || run(20, Federation::new(1_000_000)));
    world.transcript = Some(Vec::new());
    run_rounds(&mut world, 1);
    world.machines[1].is_cut_off = true;
    let will = world.machines[1].will.clone();
    let leave = forged(&will, |body| {
        body[3] = 3;
        body.splice(24.., *b"\x01\x00\x1b[2Jgone\n");
    });
    world.send(Packet { worker: 1, is_up: true, bytes: leave });
    let long = Error::with_cause(tallygrad::Code::Failed, "é".repeat(500));
    world.machines[0].client.as_mut().unwrap().leave(Err(long));
    world.run_for(SECOND);
    assert_eq!(refusals(&world), ["w1:  [2Jgone ".into(), format!("w0: {}", "é".repeat(120))]);
}

#[test]
fn forged_frames_never_cause_a_panic_or_a_hang() -> Result<()> {
    for seed in 0..300 {
        let federated = || run(20, Federation::new(4)).quorum(2);
        let offer = move || if seed % 2 == 0 { synchronous() } else { federated() };
        let mut world = World::new(seed, Faults::NONE, offer)?;
        for worker in 0..2 {
            world.add(Some(ledger::data(worker, 20)), |it| {
                (it.limit, it.membership) = (256, Membership::new().max_memory(1 << 20))
            });
        }
        world.transcript = Some(Vec::new());
        for _ in 0..200 {
            world.tick(world.now + SECOND);
            let recent = world.transcript.as_ref().unwrap().iter().rev().take(4);
            let mut packet = world.random.choice(recent).unwrap().clone();
            let random = &mut world.random;
            packet.bytes = forged(&packet.bytes, |body| {
                let at = random.usize(24..body.len().min(72));
                body[at] = [0, 1, 0xff, random.u8(..)][random.usize(..4)];
            });
            if random.u8(..8) == 0 {
                world.send(packet);
            }
        }
        world.transcript = None;
        assert!(world.run_until(24 * HOUR, |world| world.outcome().is_some()), "{seed}: {world:?}");
    }
    Ok(())
}

#[test]
fn a_limit_that_nobody_announces_is_found() {
    let faults = Faults { limit: 512, ..Faults::NONE };
    let mut world = World::new(1, faults, || run(10_000, Federation::new(3))).unwrap();
    world.add(Some(ledger::data(0, 10_000)), |_| {});
    finish(&mut world);
    assert_eq!(world.steps.len(), 3);
    assert!(world.now.since(Default::default()) < 3 * SECOND, "it waited for timeouts");
    world.steps.iter().for_each(ledger::audit);
}

#[test]
fn it_is_found_on_a_long_link_while_others_wait_for_the_buffer() {
    let faults = Faults { limit: 400, worker: Link::new(1e5, 2 * SECOND), ..Faults::NONE };
    let offer = || run(250, Federation::new(2)).quorum(2).staging(1);
    let mut world = World::new(1, faults, offer).unwrap();
    for worker in 0..2 {
        world.add(Some(ledger::data(worker, 250)), |_| {});
    }
    finish(&mut world);
    assert_eq!(world.steps.iter().map(ledger::audit).count(), 2, "{world:?}");
}

#[test]
fn a_name_is_one_level_of_a_topic() -> Result<()> {
    let topics = Topics::new("Ünï code")?;
    assert_eq!(topics.from("a@b.example")?, "tallygrad/Ünï code/from/a@b.example");
    assert_eq!(topics.sender(&topics.from("x")?), Some("x"));
    assert_eq!(topics.sender(&topics.to("x")?), None);
    for name in ["", "a/b", "+", "#", "a\0", "\x1b[1m", "\u{ffff}", &"x".repeat(65)] {
        assert!(Topics::new(name).is_err() && topics.to(name).is_err(), "{name:?}");
    }
    assert!(topics.frame_limit(Some("x"), 100).is_err());
    Ok(())
}
