//! The outfeed operation.

use std::sync::{Arc, Mutex};

use tallygrad::{
    Result, TensorType, Trainer,
    launch::{Executable, Frame, Status},
    outfeed::{Outfeed, WhenFull},
    program::{Init, Interpreter},
    train::{Examples, Optimizer, Settings},
};

use crate::{ANY, builder, inputs, scalar};

#[test]
fn items_keep_program_order_through_branches_and_stalls() -> Result<()> {
    let mut g = builder();
    let [x] = inputs(&mut g, [&[]]);
    g.outfeed(1, x)?;
    let send = |g: &mut tallygrad::program::Builder, consumer, factor| {
        let value = g.fill([], factor).and_then(|factor| g.add(x, factor))?;
        g.outfeed(consumer, value).map(|()| [])
    };
    g.cond(x, |g| send(g, 2, 10.0).and_then(|_| send(g, 1, 20.0)), |g| send(g, 2, 30.0))?;
    send(&mut g, 2, 40.0)?;
    let mut interpreter = Interpreter::new(g.compile(&[x], &[])?);

    // There is room for one item.
    let mut outfeed = Outfeed::new([0; 12]);
    for (consumer, ty) in (0..).map_while(|index| interpreter.consumer(index)) {
        outfeed.register(consumer, &[ty], WhenFull::Stall)?;
    }
    for (x, expected) in [
        (1.0, &[(1, 1.0), (2, 11.0), (1, 21.0), (2, 41.0)][..]),
        (0.0, &[(1, 0.0), (2, 30.0), (2, 40.0)]),
    ] {
        let (x, mut received, mut status) = (scalar(x), Vec::new(), Status::Stalled);
        let mut arena = [0.0; 16];
        interpreter.start();
        while status == Status::Stalled {
            let (arguments, mut sink) = ([x.view()?], outfeed.sink(0));
            let mut frame = Frame::new(&arguments, &mut [], &mut arena);
            frame.outfeed = Some(&mut sink);
            status = interpreter.poll(&mut frame, usize::MAX)?;
            drop(sink);
            received.extend(
                outfeed.receive(0, &mut [0.0])?.map(|item| (item.consumer, item.as_f32()[0])),
            );
        }
        assert_eq!(received, expected);
    }
    Ok(())
}

#[test]
fn a_consumers_shape_is_fixed_when_the_program_is_built() {
    let mut g = builder();
    let [pair, other, triple, rows] = inputs(&mut g, [&[2], &[2], &[3], &[ANY]]);
    assert!(g.outfeed(7, pair).is_ok() && g.outfeed(7, other).is_ok());
    assert_eq!(
        g.outfeed(7, triple).unwrap_err().to_string(),
        "outfeed: consumer 7 takes f32[2], not f32[3]"
    );
    assert_eq!(
        g.outfeed(0, pair).unwrap_err().to_string(),
        "outfeed: consumer 0 is reserved for shutdown"
    );
    assert_eq!(
        g.outfeed(8, rows).unwrap_err().to_string(),
        "outfeed: f32[?] has an unknown dimension"
    );
}

#[test]
fn a_trainer_delivers_the_programs_items() -> Result<()> {
    let mut g = builder();
    let ([x], labels) = (inputs(&mut g, [&[ANY, 1]]), g.input(TensorType::i32([ANY]))?);
    let weight = g.parameter("w", [8], Init::Constant(0.0))?;
    g.outfeed(5, weight)?;
    let loss = g.reduce_sum(weight, &[0], false)?;
    let executable = Interpreter::new(g.compile_training(&[x, labels], loss)?);
    let (data, settings) =
        (Examples::floats(1, vec![0.0], vec![0])?, Settings::new(Optimizer::sgd(1.0)).epochs(3));
    let trainer = || Trainer::new(executable.clone(), g.parameters(), data.clone(), settings);

    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    trainer().on_outfeed(5, move |item| log.lock().unwrap().push(item.as_f32()[7])).run()?;
    assert_eq!(*seen.lock().unwrap(), [0.0, -1.0, -2.0]);
    assert_eq!(trainer().run()?.weights, [-3.0; 8], "nobody has to listen");
    let small =
        Trainer::new(executable.clone(), g.parameters(), data.clone(), settings.outfeed_bytes(39))
            .memory();
    assert_eq!(
        small.unwrap_err().to_string(),
        "an outfeed item takes 40 bytes, but `Settings::outfeed_bytes` is 39"
    );
    Ok(())
}
