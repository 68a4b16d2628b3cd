//! Trains the model that `tallygrad export` wrote, from flash and with no allocator. It saves a
//! checkpoint after each epoch, and goes on from the latest one after a reset. With
//! `TALLYGRAD_IN_PLACE` set, frozen weights are read from flash, and the job has only the others.
//!
//! It embeds the files that `TALLYGRAD_EXPORT` and `TALLYGRAD_EXAMPLES` name when it is compiled.
//! `Export::needs` is a `const fn`, so the export sizes the statics and decides which kernels are
//! linked. It starts afresh if the checkpoint is of another job.
//!
//! There are three tasks. `replicas` does the arithmetic, and yields after about `BUDGET` operations.
//! `reader` logs the loss. `coordinator` passes on the time, saves checkpoints and writes the summary.

#![no_std]
#![no_main]

use board::{
    Board, Flash, Port, Summary, clock,
    console::{self, CONSOLE, or_fail},
};
use embassy_executor::{SpawnError, SpawnToken, Spawner};
use embassy_sync::signal::Signal;
use embassy_time::{Duration, Instant, Timer};
use static_cell::{ConstStaticCell, StaticCell};
use tallygrad_core::{
    Code, Error, Fixed, Result,
    outfeed::{HEADER_BYTES, WhenFull},
    program::{Interpreter, Program},
    sync::{self, CriticalSectionRawMutex, NoopRawMutex},
    train::{
        Examples, Export, FlashCheckpoints, Job, Needs, Position, Progress, Residuals, Scaling,
        Settings, StoredExamples, WeightsHash, Worker, evaluate, predict,
    },
};

/// Numbers are read in place, which needs them aligned.
#[repr(C, align(4))]
struct Aligned<T: ?Sized>(T);

static EXPORT: &Aligned<[u8]> = &Aligned(*include_bytes!(env!("TALLYGRAD_EXPORT")));
static EXAMPLES: &Aligned<[u8]> = &Aligned(*include_bytes!(env!("TALLYGRAD_EXAMPLES")));

const IN_PLACE: bool = option_env!("TALLYGRAD_IN_PLACE").is_some();
const NEEDS: Needs =
    if IN_PLACE { Export::needs_in_place(&EXPORT.0) } else { Export::needs(&EXPORT.0) };
/// Room for two of the largest item.
const OUTFEED_BYTES: usize = 2 * (HEADER_BYTES + 4 * NEEDS.item_len);

/// The arithmetic operations that the device does before it lets other tasks run.
const BUDGET: usize = 4096;
/// How often the coordinator looks at the clock.
const PERIOD: Duration = Duration::from_millis(50);

/// No interrupt uses it, so it masks none.
type Session = sync::Session<
    'static,
    NoopRawMutex,
    [u8; OUTFEED_BYTES],
    Fixed<{ NEEDS.table_len }, { NEEDS.short_table_len }>,
>;

type Device = Worker<Interpreter<'static>, Examples<'static>, { NEEDS.parts }>;

/// The coordinator has steps for the device to take.
static RESUMED: Signal<CriticalSectionRawMutex, ()> = Signal::new();

#[cortex_m_rt::exception]
fn SysTick() {
    clock::tick();
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static EXECUTOR: StaticCell<embassy_executor::Executor> = StaticCell::new();
    EXECUTOR.init(embassy_executor::Executor::new()).run(start)
}

#[inline(never)]
fn start(spawner: Spawner) {
    static BLOCK: ConstStaticCell<[f32; NEEDS.block_len]> = ConstStaticCell::new([0.0; _]);
    static SESSION: StaticCell<Session> = StaticCell::new();

    let Board { output, flash, .. } = board::init();
    let device = or_fail(device());
    let session = or_fail(Session::new_in(
        SESSION.uninit(),
        device.job(),
        BLOCK.take(),
        [0; _],
        WhenFull::Stall,
    ));
    or_fail(session.register(device.executable(), WhenFull::Drop));
    let region = flash.region();
    let checkpoints = or_fail(FlashCheckpoints::new(flash, region));

    spawn(spawner, replicas(session, device));
    spawn(spawner, reader(session));
    spawn(spawner, coordinator(session, checkpoints, output));
}

fn spawn<T>(spawner: Spawner, task: Result<SpawnToken<T>, SpawnError>) {
    spawner.spawn(task.unwrap_or_else(|_| console::fail("a task is already running")));
}

/// Verifies the export for `read`. That is done at each use, since time is cheaper here than RAM.
/// A reader that is not inlined has its frame on the stack only once the verifier's is gone.
#[inline(never)]
fn with_export<R>(read: impl FnOnce(&Export<'static>) -> Result<R>) -> Result<R> {
    let mut export = Export::load_only::<{ NEEDS.parts }>(&EXPORT.0);
    let export = export.as_mut().map_err(|error| error.clone())?;
    if IN_PLACE {
        export.in_place()?;
    }
    read(export)
}

/// Verifies the examples, and gives them the export's scaling.
#[inline(never)]
fn examples(export: &Export<'static>) -> Result<StoredExamples<'static>> {
    let mut stored = StoredExamples::load(&EXAMPLES.0)?;
    for rows in [&mut stored.train, &mut stored.test] {
        *rows = rows.clone().scaled(export.scaling_in_place()?.unwrap_or(Scaling::Divide(1.0)))?;
    }
    Ok(stored)
}

/// What the device is made of. Each step of that has its own frame, which keeps the stack shallow.
struct Parts {
    executable: Interpreter<'static>,
    rows: Examples<'static>,
    settings: Settings,
    parameters: usize,
}

impl Parts {
    #[inline(never)]
    fn load(export: &Export<'static>) -> Result<Self> {
        Ok(Self {
            executable: Interpreter::new(export.training().clone()),
            rows: examples(export)?.train,
            settings: export.settings().outfeed_bytes(OUTFEED_BYTES),
            parameters: export.parameters(),
        })
    }

    /// One core is one device, whose replicas take turns in one arena and one gradient.
    #[inline(never)]
    fn plan(&self) -> Result<&'static mut Device> {
        let job = Job::new(self.settings, self.parameters, &self.executable, &self.rows, 1);
        self.device(job.as_ref().map_err(Clone::clone)?)
    }

    #[inline(never)]
    fn device(&self, job: &Job) -> Result<&'static mut Device> {
        static DEVICE: StaticCell<Device> = StaticCell::new();
        let device = Device::only(job.clone(), self.executable.clone(), self.rows.clone())?;
        Ok(DEVICE.uninit().write(device))
    }
}

#[inline(never)]
fn device() -> Result<&'static mut Device> {
    with_export(Parts::load).as_ref().map_err(Clone::clone)?.plan()
}

/// Runs each replica in turn, and then sums and applies their gradients.
#[embassy_executor::task]
async fn replicas(session: &'static Session, device: &'static mut Device) {
    loop {
        RESUMED.wait().await;
        session.run_device(0, device, BUDGET, clock::now).await;
    }
}

/// Reads each replica's loss from the outfeed, and logs the first of each epoch.
#[embassy_executor::task]
async fn reader(session: &'static Session) {
    let (mut item, mut epochs) = ([0.0; NEEDS.item_len], 0);
    while let Some(item) =
        or_fail(session.outfeed().receive(0, &mut item, core::future::pending()).await)
    {
        if let Some(progress) = Progress::from_item(&item).filter(|it| it.epoch >= epochs) {
            epochs = progress.epoch + 1;
            CONSOLE.text("epoch ").count(epochs).text(": loss ").decimal(progress.loss).text("\n");
        }
    }
}

/// Runs the job an epoch at a time, with a checkpoint after each, and then writes the summary.
#[embassy_executor::task]
async fn coordinator(
    session: &'static Session,
    mut checkpoints: FlashCheckpoints<Flash>,
    output: Port,
) {
    let job = session.job();
    let mut position = or_fail(restore(session, &mut checkpoints));
    let (first, start, mut latest) = (position.step(), Instant::now(), Duration::MIN);
    let outcome = loop {
        let stop = position.step() + job.steps_per_epoch();
        or_fail(session.coordinator().lock(|coordinator| coordinator.resume(position, stop)));
        RESUMED.signal(());
        let outcome = loop {
            let due = Instant::now() + PERIOD;
            match session.stopped(Timer::at(due), clock::now).await {
                Some(outcome) => break or_fail(outcome),
                None => latest = latest.max(Instant::now().saturating_duration_since(due)),
            }
        };
        if outcome.position == position {
            break outcome;
        }
        position = outcome.position;
        let save = |block: &mut [f32]| match IN_PLACE {
            true => with_export(|export| checkpoints.save_in_place(export, job, position, block)),
            false => checkpoints.save(job, position, block),
        };
        or_fail(session.with_block(save).flatten());
    };
    let samples = (job.samples(outcome.steps) - job.samples(first)) as f32;
    let seconds = start.elapsed().as_millis().max(1) as f32 / 1e3;
    let parameters = job.weights().len();
    let (name, score) = or_fail(session.with_block(|block| score(block, parameters)).flatten());
    let summary = Summary::new(output)
        .count("resumed_from_step", first)
        .count("longest_delay_ms", latest.as_millis() as u32)
        .count("samples_per_second", (samples / seconds) as u32)
        .count("steps", outcome.steps)
        .number("loss", outcome.loss)
        .number(name, score);
    finish(session, summary);
    console::exit(0)
}

/// Fills the block from the latest checkpoint, or with the first weights if this job has none.
#[inline(never)]
fn restore(session: &Session, checkpoints: &mut FlashCheckpoints<Flash>) -> Result<Position> {
    let job = session.job();
    checkpoints.check_room(job)?;
    session
        .with_block(|block| with_export(|export| export.initialise(&mut block[job.weights()])))??;
    session.with_block(|block| match checkpoints.restore(job, block) {
        Err(error) if error.code() == Code::InvalidArgument => {
            CONSOLE.text("starting afresh, since the checkpoint is of another job\n");
            Ok(Position::default())
        }
        position => position.map(Option::unwrap_or_default),
    })?
}

/// What scores the weights.
struct Test {
    program: Program<'static>,
    rows: Examples<'static>,
    label_divisor: f32,
}

impl Test {
    #[inline(never)]
    fn load(export: &Export<'static>) -> Result<Self> {
        let StoredExamples { test: rows, label_divisor, .. } = examples(export)?;
        let missing = Error::new(Code::InvalidArgument, "the export cannot predict");
        Ok(Self { program: export.prediction().ok_or(missing)?.clone(), rows, label_divisor })
    }

    /// The score's name and value. The rest of the block is worked in.
    fn score(&self, block: &mut [f32], parameters: usize) -> Result<(&'static str, f32)> {
        let (weights, scratch) = block.split_at_mut(parameters);
        if const { !StoredExamples::is_regression(&EXAMPLES.0) } {
            let evaluation = evaluate(&self.program, weights, &self.rows, scratch)?;
            return Ok(("test_accuracy", evaluation.accuracy() as f32));
        }
        let mut residuals = Residuals::default();
        predict(&self.program, weights, &self.rows, scratch, |predicted, labels| {
            residuals.add(predicted, labels)
        })?;
        Ok(("test_rmse", residuals.rmse() as f32 * self.label_divisor))
    }
}

#[inline(never)]
fn score(block: &mut [f32], parameters: usize) -> Result<(&'static str, f32)> {
    with_export(Test::load).as_ref().map_err(Clone::clone)?.score(block, parameters)
}

#[inline(never)]
fn hash(export: &Export, weights: &[f32]) -> Result<WeightsHash> {
    Ok(WeightsHash::of_pieces(export.all_weights(weights)?))
}

#[inline(never)]
fn finish(session: &Session, summary: Summary) {
    let weights = session.job().weights();
    let hash = session.with_block(|block| with_export(|export| hash(export, &block[weights])));
    summary.weights(or_fail(hash.flatten())).finish(EXPORT.0.len() + EXAMPLES.0.len(), 0);
}
