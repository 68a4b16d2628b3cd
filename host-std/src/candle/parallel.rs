//! One step of a candle model, with its batch cut among threads.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use candle_core::{DType, Tensor, Var, backprop::GradStore};
use candle_nn::{Optimizer, VarMap};
use tallygrad_core::{
    Code, Error, Result, Shape, TensorType,
    launch::{Assignment, Launch, Signature},
    train::{Cut, Settings},
};

use super::{
    Accumulator, failed, invalid,
    state::{Turns, change},
};
use crate::blocking::{self, Devices, Function, Resident};

type Loss = dyn Fn(&[Tensor]) -> candle_core::Result<Tensor> + Send + Sync;

/// How long a failed first step waits for a forward pass, which may have state, before it undoes that.
const GRACE: Duration = Duration::from_millis(500);

/// Trains a candle model on several threads, which share its variables.
///
/// Each batch is cut into replicas, whose gradients are added in replica order. So the number of
/// threads changes nothing, as long as the loss depends only on the variables and its rows. With more
/// replicas than threads they take turns, and only a part of the batch is in memory at a time.
///
/// If the loss changes variables itself, as a batch norm does its running statistics, the replicas'
/// forward passes run one after another, in order. Their backward passes still run at once.
///
/// ```
/// use candle_core::{DType, Device, Module, Tensor};
/// use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap, linear, loss::mse};
/// use tallygrad::candle::DataParallel;
///
/// let vars = VarMap::new();
/// let model = linear(1, 1, VarBuilder::from_varmap(&vars, DType::F32, &Device::Cpu))?;
/// let mut optimizer = AdamW::new_lr(vars.all_vars(), 0.2)?;
/// let x = Tensor::new(&[[0_f32], [1.], [2.], [3.]], &Device::Cpu)?;
/// let y = x.affine(2.0, 1.0)?;
///
/// let mut parallel =
///     DataParallel::new(&vars, move |part| mse(&model.forward(&part[0])?, &part[1]))?.replicas(4);
/// for _ in 0..100 {
///     println!("loss {}", parallel.step(&mut optimizer, &[&x, &y])?);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Limits
///
/// - A layer that draws random numbers, such as dropout, makes the result depend on timing. A batch
///   norm sees only one replica's rows.
/// - State is found by watching the variables. If only a later step uses it, that one step can depend
///   on timing.
/// - candle has threads of its own, which spin between operations and so take cores from the
///   replicas. Set `RAYON_NUM_THREADS=1` when there is a replica for every core.
/// - The optimizer's step runs on the calling thread, so replicas speed up only the forward and
///   backward passes.
pub struct DataParallel {
    accumulator: Accumulator,
    loss: Arc<Loss>,
    replicas: usize,
    threads: usize,
    deadline: Duration,
    /// The variables that the loss may change: at first all, and then the likely ones.
    watched: Vec<(String, Var)>,
    /// Whether it has changed any, once a step has shown that.
    has_state: Option<bool>,
    /// Started by the first step.
    devices: Option<Devices>,
}

impl DataParallel {
    /// `loss` gets one replica's rows of each of a batch's tensors, and gives their mean loss. There
    /// are two replicas, and a thread for each core. The errors are those of [`Accumulator::new`].
    pub fn new(
        vars: &VarMap,
        loss: impl Fn(&[Tensor]) -> candle_core::Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Self> {
        let accumulator = Accumulator::new(vars)?;
        Ok(Self {
            watched: accumulator.vars.to_vec(),
            has_state: None,
            accumulator,
            loss: Arc::new(loss),
            replicas: Settings::DEFAULT_REPLICAS as usize,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            deadline: Duration::from_secs(300),
            devices: None,
        })
    }

    /// Sets the parts that each batch is cut into, which is also the most threads that can help.
    #[must_use]
    pub fn replicas(self, replicas: u32) -> Self {
        Self { replicas: replicas as usize, devices: None, ..self }
    }

    /// Sets the most threads to use.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, devices: None, ..self }
    }

    /// Sets how long one step may take before it fails: five minutes by default.
    #[must_use]
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// [`DataParallel::gradients`], and then one step of `optimizer`. It gives the mean loss.
    pub fn step(&mut self, optimizer: &mut impl Optimizer, batch: &[&Tensor]) -> Result<f32> {
        let (gradients, loss) = self.gradients(batch)?;
        optimizer.step(&gradients).map_err(failed)?;
        Ok(loss)
    }

    /// The mean gradient and the mean loss of a batch, whose tensors have a row for each example.
    ///
    /// # Errors
    ///
    /// The first failure in replica order, with its [`Error::origin`]: the loss's error or panic, one
    /// of [`Accumulator::add`]'s, or `DeadlineExceeded`. `InvalidArgument` if the tensors differ in
    /// their rows, or a setting is out of range. Nothing of a failed batch stays for the next.
    ///
    /// State that becomes a NaN or an infinity, as a batch norm's does on one row, is `NotFinite`
    /// with its name. After any failure the variables are as they were.
    pub fn gradients(&mut self, batch: &[&Tensor]) -> Result<(GradStore, f32)> {
        let rows = batch.first().and_then(|tensor| tensor.dims().first().copied()).unwrap_or(0);
        if rows == 0 || batch.iter().any(|tensor| tensor.dims().first() != Some(&rows)) {
            let shapes = Vec::from_iter(batch.iter().map(|tensor| tensor.shape()));
            return Err(invalid(format!(
                "a batch's tensors need the same rows, at least one, unlike {shapes:?}"
            )));
        }
        if self.threads == 0 || !(1..=Settings::MAX_REPLICAS as usize).contains(&self.replicas) {
            return Err(invalid(format!(
                "a run needs a thread, and 1 to {} replicas",
                Settings::MAX_REPLICAS
            )));
        }
        let all = u32::try_from(rows).map_err(|_| invalid(format!("{rows} rows are too many")))?;
        let runs = Cut::new(0..all, self.replicas as u32).runs();
        let runs = Vec::from_iter(runs.map(|run| run.start as usize..run.end as usize));
        let threads = self.threads.min(self.replicas);
        let devices = self.devices.take().map_or_else(|| Devices::new(threads as u32), Ok)?;

        let before = self.watched.iter().map(|(_, var)| var.as_detached_tensor().copy());
        let before = before.collect::<Result<Vec<_>, _>>().map_err(failed)?;
        let (began, turns) = (Instant::now(), Arc::new(Turns::default()));
        let ordered = (self.has_state != Some(false)).then(|| turns.clone());
        let outcome = self.run(&devices, threads as u32, batch, &runs, ordered).and_then(|total| {
            let gradients = self.accumulator.take()?;
            self.watch(&before).map(|()| (gradients, (total / rows as f64) as f32))
        });
        if outcome.is_ok() {
            self.devices = Some(devices);
            return outcome;
        }
        // The other threads may still be in the user's code, which is only waited for if it has state.
        let left = self.deadline.saturating_sub(began.elapsed());
        turns.close(if self.has_state == Some(true) { left } else { left.min(GRACE) });
        self.accumulator.clear();
        for ((_, var), old) in self.watched.iter().zip(&before) {
            var.set(old).map_err(failed)?;
        }
        outcome
    }

    /// Finds which variables a step has changed from what they were `before`. A matrix that stays as
    /// it is counts as frozen, but a vector may be of a batch norm that a later step uses.
    fn watch(&mut self, before: &[Tensor]) -> Result<()> {
        let (mut watched, mut has_state) = (Vec::new(), self.has_state == Some(true));
        for ((name, var), old) in self.watched.iter().zip(before) {
            if !self.accumulator.is_trained(name) {
                let is_changed = change(name, old, var)?.is_some();
                has_state |= is_changed;
                if is_changed || var.rank() < 2 || self.has_state.is_some() {
                    watched.push((name.clone(), var.clone()));
                }
            }
        }
        (self.watched, self.has_state) = (watched, Some(has_state));
        Ok(())
    }

    /// Adds the gradient of each of `runs` to the sum, and gives their losses, each times its rows.
    fn run(
        &self,
        devices: &Devices,
        threads: u32,
        batch: &[&Tensor],
        runs: &[Range<usize>],
        turns: Option<Arc<Turns>>,
    ) -> Result<f64> {
        let (began, mut total) = (Instant::now(), 0.0);
        let cut = |run: &Range<usize>| {
            batch.iter().map(|tensor| tensor.narrow(0, run.start, run.len())).collect()
        };
        let parts: Vec<Vec<Tensor>> =
            runs.iter().map(cut).collect::<Result<_, _>>().map_err(failed)?;
        let done = Arc::new(Mutex::new(BTreeMap::new()));
        let (loss, accumulator, results) =
            (self.loss.clone(), self.accumulator.clone(), done.clone());
        let function = Function::new(move |call| {
            let turn = turns.as_ref().map(|it| it.take(call.context.replica)).transpose()?;
            let loss = loss(&parts[call.context.replica as usize])?;
            drop(turn);
            let gradients = accumulator.backward(&loss)?;
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(call.context.replica, gradients);
            let value: f32 = loss.to_dtype(DType::F32)?.sum_all()?.to_scalar()?;
            Ok(vec![blocking::Tensor::f32(Shape::SCALAR, [value])?])
        });

        let left = || self.deadline.saturating_sub(began.elapsed());
        let signature = Signature { arguments: &[], outputs: &[TensorType::f32(Shape::SCALAR)] };
        let launch =
            Launch::new(function, signature, Assignment::new(runs.len() as u32, 1).over(threads));
        let no_arguments: Vec<[&Resident; 0]> = vec![[]; runs.len()];
        let outputs = devices.launch(&launch, &no_arguments, left())?.outputs;
        for ((replica, outputs), run) in (0..).zip(outputs).zip(runs) {
            let add = || {
                let loss = outputs[0].wait(left())?.as_f32()?[0];
                if !loss.is_finite() {
                    return Err(Error::new(Code::NotFinite, "the loss is not finite"));
                }
                let gradients =
                    done.lock().unwrap_or_else(PoisonError::into_inner).remove(&replica);
                self.accumulator.apply(&gradients.unwrap_or_default(), run.len()).map(|()| loss)
            };
            let loss = add().map_err(|error| error.at(replica % threads, Some(replica)))?;
            total += f64::from(loss) * run.len() as f64;
        }
        Ok(total)
    }
}

impl fmt::Debug for DataParallel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataParallel")
            .field("replicas", &self.replicas)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
