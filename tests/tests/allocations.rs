//! Memory is known beforehand. This has a process to itself, so that it can count every thread.

use std::{
    alloc::System,
    sync::atomic::{AtomicUsize, Ordering},
};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tallygrad::{
    DType, Error, Fixed, Instant, Result, Shape, StdRawMutex, TensorType,
    launch::Status,
    outfeed::{Outfeed, WhenFull},
    program::{Interpreter, Program},
    sync::Session,
    train::{Checkpoint, Coordinator, Examples, Job, Model, Optimizer, Progress, Settings, Worker},
};
use tallygrad_tests::fixtures::hooked;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const SETTINGS: Settings = Settings::new(Optimizer::adam(0.01)).batch(30).replicas(4).epochs(40);

fn main() {
    for threads in [1, 2, 4] {
        the_stated_bytes_are_the_allocated_ones(threads);
        a_steady_step_allocates_nothing(threads);
    }
    a_block_that_is_too_small_is_told_the_right_size();
    a_stored_program_loads_trains_and_checkpoints_with_no_allocator().unwrap();
    println!("allocations: ok");
}

fn the_stated_bytes_are_the_allocated_ones(threads: usize) {
    let trainer = hooked(63, SETTINGS, |_| Ok(())).threads(threads);
    let (job, stated) = (trainer.job().unwrap(), trainer.memory().unwrap().total());
    let region = Region::new(ALLOCATOR);
    let session = Box::new(Session::<StdRawMutex, _, _>::allocate(job, WhenFull::Stall).unwrap());
    assert_eq!(region.change().bytes_allocated, stated, "{session:?}");
}

fn a_steady_step_allocates_nothing(threads: usize) {
    static COUNTS: [AtomicUsize; 120] = [const { AtomicUsize::new(0) }; 120];
    static HEARD: AtomicUsize = AtomicUsize::new(0);
    HEARD.store(0, Ordering::SeqCst);
    let trainer = hooked(63, SETTINGS.outfeed_bytes(256), move |frame| {
        // The steady state begins when every thread has started, which each reader shows by reading.
        while frame.context.step == 1 && HEARD.load(Ordering::SeqCst).count_ones() < threads as u32
        {
            std::thread::yield_now();
        }
        let stats = ALLOCATOR.stats();
        COUNTS[frame.context.step as usize]
            .store(stats.allocations + stats.reallocations, Ordering::SeqCst);
        std::thread::sleep(std::time::Duration::from_micros(300));
        Ok(())
    });
    let trainer = trainer.threads(threads).on_progress(|progress| {
        HEARD.fetch_or(1 << progress.device, Ordering::SeqCst);
    });
    assert_eq!(trainer.run().unwrap().steps, 120);
    let [early, last] = [30, 119].map(|step| COUNTS[step].load(Ordering::SeqCst));
    assert!(early > 0);
    assert_eq!(early, last, "on {threads} threads");
}

fn a_block_that_is_too_small_is_told_the_right_size() {
    type Static<'a> = Session<'a, StdRawMutex, [u8; 64], Fixed<20>>;
    let job = hooked(63, SETTINGS, |_| Ok(())).job().unwrap();
    let (mut block, bytes) = (vec![0.0; job.block_len()], 4 * job.block_len());
    let region = Region::new(ALLOCATOR);
    let error = Static::new(job.clone(), &mut block[1..], [0; 64], WhenFull::Drop).unwrap_err();
    Static::new(job, &mut block, [0; 64], WhenFull::Drop).unwrap();
    assert_eq!(region.change().allocations, 0);
    assert_eq!(
        error.to_string(),
        format!("the job needs a block of {bytes} bytes, but has {}", bytes - 4)
    );
}

/// The program has a convolution, a conditional and an embedding, and the gradient is clipped.
fn a_stored_program_loads_trains_and_checkpoints_with_no_allocator() -> Result<()> {
    let mut graph = tallygrad::builder();
    let x = graph.input(TensorType::f32([Shape::ANY, 2]))?;
    let (ids, any) = (graph.cast(x, DType::I32)?, graph.reduce_max(x, &[0, 1], false)?);
    let images = graph
        .embedding("words", ids, 3, 2)
        .and_then(|x| graph.reshape(x, [Shape::ANY, 2, 2, 1]))?;
    let y = graph.cond(any, |graph| graph.conv("conv", images, 2, 1), |_| Ok(images))?;
    let logits = graph.flatten(y)?;
    let model = Model::classifier(graph, x, logits)?;
    let (flash, mut block) = (model.training().as_bytes(), vec![0.0; 4096]);
    let (weights, settings) =
        (model.parameters().elements(), Settings::new(Optimizer::adam(0.1).clipped(1.0)).epochs(3));

    let region = Region::new(ALLOCATOR);
    let executable = Interpreter::new(Program::load(flash)?);
    let data = Examples::bytes(2, &[0, 0, 1, 2][..], &[0, 1][..])?;
    let job = Job::new(settings, weights, &executable, &data, 1)?;
    let (mut coordinator, mut outfeed) =
        (Coordinator::<Fixed<10>>::new(job.clone())?, Outfeed::new([0; 32]));
    Progress::register(&mut outfeed, WhenFull::Drop)?;
    let mut worker = Worker::new(job.clone(), executable, data);
    while let Some(task) = coordinator.poll_task(0, Instant::ZERO) {
        worker.start(task);
        while worker.poll(&mut block, &mut outfeed.sink(0), 100) != Status::Done {}
        coordinator.handle_report(worker.report().unwrap());
    }
    let (std::task::Poll::Ready(outcome), mut written) = (coordinator.poll_outcome(), 0) else {
        panic!("it stopped early")
    };
    let outcome = outcome?;
    Checkpoint::encode(&job, outcome.position, &block, |piece| {
        written += piece.len();
        Ok::<_, Error>(())
    })?;
    assert_eq!(
        (region.change().allocations, outcome.steps, written),
        (0, 3, Checkpoint::encoded_len(&job))
    );
    Ok(())
}
