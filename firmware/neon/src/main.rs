//! Trains an export with the NEON kernels, and prints the weights' hash to compare with a native run.
//!
//! It reads the export from descriptor 0 and the examples from descriptor 3. It is built for
//! `aarch64-unknown-none` and makes Linux's system calls itself, so `qemu-aarch64` runs it with no
//! cross compiler or C library.

#![no_std]
#![no_main]

use core::{
    fmt::{self, Write},
    panic::PanicInfo,
    task::Poll,
};

use static_cell::ConstStaticCell;
use tallygrad_core::{
    Code, Error, Fixed, Instant, Result,
    launch::Status,
    outfeed::{Outfeed, WhenFull},
    program::Interpreter,
    train::{Coordinator, Export, Job, Progress, StoredExamples, WeightsHash, Worker},
};

const MOST: usize = 1 << 20;

#[repr(align(4))]
struct Files([[u8; MOST]; 2]);

static FILES: ConstStaticCell<Files> = ConstStaticCell::new(Files([[0; MOST]; 2]));
static BLOCK: ConstStaticCell<[f32; MOST]> = ConstStaticCell::new([0.0; MOST]);

fn train() -> Result<WeightsHash> {
    let ([export, examples], block, mut scaling) = (&mut FILES.take().0, BLOCK.take(), [0.0; 2048]);
    let export = Export::load(linux::read_all(0, export))?;
    let mut rows = StoredExamples::load(linux::read_all(3, examples))?.train;
    if let Some(scaling) = export.scaling(&mut scaling)? {
        rows = rows.scaled(scaling)?;
    }
    let (settings, executable) =
        (export.settings().simd("neon".parse()?), Interpreter::new(export.training().clone()));
    let job = Job::new(settings, export.parameters(), &executable, &rows, 1)?;
    export.initialise(&mut block[job.weights()])?;
    let mut outfeed = Outfeed::new([0; 64]);
    Progress::register(&mut outfeed, WhenFull::Drop)?;
    let mut coordinator = Coordinator::<Fixed<32>>::new(job.clone())?;
    let mut worker = Worker::new(job.clone(), executable, rows);
    while let Some(task) = coordinator.poll_task(0, Instant::ZERO) {
        worker.start(task);
        while worker.poll(block, &mut outfeed.sink(0), usize::MAX) == Status::Yielded {}
        worker.report().into_iter().for_each(|report| coordinator.handle_report(report));
    }
    let Poll::Ready(outcome) = coordinator.poll_outcome() else {
        return Err(Error::new(Code::Internal, "the run stopped before its end"));
    };
    outcome.map(|_| WeightsHash::of(&block[job.weights()]))
}

fn end(status: usize, line: fmt::Arguments<'_>) -> ! {
    let written = writeln!(linux::Output(if status == 0 { 1 } else { 2 }), "{line}");
    linux::exit(status.max(written.is_err().into()))
}

#[panic_handler]
fn panic(panic: &PanicInfo<'_>) -> ! {
    end(101, format_args!("{panic}"))
}

#[expect(unsafe_code, reason = "the entry point and system calls")]
mod linux {
    use core::{arch::asm, fmt};

    #[unsafe(no_mangle)]
    extern "C" fn _start() -> ! {
        match super::train() {
            Ok(hash) => super::end(0, format_args!("{hash}")),
            Err(error) => super::end(1, format_args!("error: {error}")),
        }
    }

    /// # Safety
    ///
    /// The call may touch no memory but the `len` bytes at `bytes`, and only as that pointer allows.
    unsafe fn call(number: usize, first: usize, bytes: *const u8, len: usize) -> Option<usize> {
        let result: isize;
        // SAFETY: the caller's.
        unsafe {
            asm!("svc 0", in("x8") number, inout("x0") first => result, in("x1") bytes, in("x2") len);
        }
        result.try_into().ok()
    }

    /// What the descriptor gives before its end, an error, or the end of the buffer.
    pub fn read_all(descriptor: usize, buffer: &mut [u8]) -> &[u8] {
        let mut len = 0;
        loop {
            let rest = &mut buffer[len..];
            // SAFETY: `read` writes within `rest`.
            match unsafe { call(63, descriptor, rest.as_mut_ptr(), rest.len()) } {
                Some(count @ 1..) => len += count,
                _ => return &buffer[..len],
            }
        }
    }

    pub fn exit(status: usize) -> ! {
        loop {
            // SAFETY: `exit` touches no memory.
            unsafe { call(93, status, core::ptr::null(), 0) };
        }
    }

    pub struct Output(pub usize);

    impl fmt::Write for Output {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            // SAFETY: `write` reads within `text`.
            let written = unsafe { call(64, self.0, text.as_ptr(), text.len()) };
            if written == Some(text.len()) { Ok(()) } else { Err(fmt::Error) }
        }
    }
}
