//! The mean of micro-batches' gradients, by parameter name.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use candle_core::{DType, Tensor, Var, WithDType, backprop::GradStore};
use candle_nn::{Optimizer, VarMap};
use tallygrad_core::{
    Code, Error, Float, Result, Shape,
    accumulator::{Applied, Contribution, Dense, Gradient, Named},
};

use super::{
    failed, invalid,
    state::{Carried, Changes, change},
};
use crate::blocking;

type Sums<T> = Named<Vec<(String, Dense<Vec<T>>)>>;

/// How long a call waits while another thread is adding.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Averages the gradients of micro-batches, weighted by their rows, so that one step on the mean is
/// the step of the whole batch. Its clones are the same accumulator, for other threads to add to.
///
/// `f64` variables are summed in `f64`, and all others in `f32`. A variable that no micro-batch used
/// has no gradient in the mean, so optimizers pass over it.
///
/// ```
/// use candle_core::{DType, Device, Module, Tensor};
/// use candle_nn::{Optimizer, SGD, VarBuilder, VarMap, linear, loss::mse};
/// use tallygrad::candle::Accumulator;
///
/// let vars = VarMap::new();
/// let model = linear(3, 3, VarBuilder::from_varmap(&vars, DType::F32, &Device::Cpu))?;
/// let x = Tensor::randn(0_f32, 1., (10, 3), &Device::Cpu)?;
///
/// let accumulator = Accumulator::new(&vars)?;
/// for (start, rows) in [(0, 4), (4, 4), (8, 2)] {
///     let part = x.narrow(0, start, rows)?;
///     accumulator.add(&mse(&model.forward(&part)?, &part)?, rows)?;
/// }
/// accumulator.step(&mut SGD::new(vars.all_vars(), 0.1)?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Accumulator {
    map: VarMap,
    pub(super) vars: Arc<Vec<(String, Var)>>,
    carried: Arc<Mutex<Carried>>,
    sums: blocking::Accumulator<(Sums<f32>, Sums<f64>)>,
}

/// One micro-batch's gradients in host memory.
#[derive(Default)]
pub(super) struct Gradients {
    singles: Vec<(String, Vec<f32>)>,
    doubles: Vec<(String, Vec<f64>)>,
}

/// The floating-point variables, in name order.
fn by_name(map: &VarMap) -> Vec<(String, Var)> {
    let all = map.data().lock().unwrap_or_else(PoisonError::into_inner);
    let floats = all.iter().filter(|(_, var)| var.dtype().is_float());
    let mut vars = Vec::from_iter(floats.map(|(name, var)| (name.clone(), var.clone())));
    vars.sort_by(|a, b| a.0.cmp(&b.0));
    vars
}

impl Accumulator {
    /// An accumulator for the variables that are in `vars` now. Fails if there are none, so build the
    /// model first.
    pub fn new(vars: &VarMap) -> Result<Self> {
        fn sums<T: Float>(vars: &[(String, Var)], doubles: bool) -> Sums<T> {
            let own = vars.iter().filter(|(_, var)| (var.dtype() == DType::F64) == doubles);
            let sum = |var: &Var| Dense::new(Shape::new([var.elem_count()]), Vec::new());
            Named::new(own.map(|(name, var)| (name.clone(), sum(var))).collect())
        }
        let (map, vars) = (vars.clone(), Arc::new(by_name(vars)));
        if vars.is_empty() {
            return Err(invalid("the VarMap has no variables yet: build the model first".into()));
        }
        let sums = blocking::Accumulator::new((sums(&vars, false), sums(&vars, true)));
        Ok(Self { map, vars, carried: Arc::default(), sums })
    }

    /// Adds the gradient of `loss`, which is a mean over a micro-batch of so many `rows`.
    ///
    /// If the loss is a mean over tokens, pass their count as the rows. A batch norm's running
    /// statistics are updated by each micro-batch's forward pass, as in plain candle.
    ///
    /// # Errors
    ///
    /// `NotFinite` if a gradient has a NaN or an infinity, with its name. `InvalidArgument` if `loss`
    /// is not one number or depends on no variable, or if there are no rows. `Failed` with candle's
    /// error. The sum is then as it was.
    pub fn add(&self, loss: &Tensor, rows: usize) -> Result<()> {
        self.apply(&self.backward(loss)?, rows)
    }

    /// Like [`Accumulator::add`], for the `gradients` of another copy of the model, as on another
    /// device. Its variables are in `copy`, and each must have the name and shape of one of ours.
    ///
    /// Its state comes along: a variable that never has a gradient, such as a batch norm's running
    /// mean. [`Accumulator::take`] gives ours the mean of the copies', weighted by their rows.
    ///
    /// Give the copies every variable again after a step. State that has become a NaN or an infinity
    /// is `NotFinite` with its name, and ours stays as it was.
    pub fn add_from(&self, copy: &VarMap, gradients: &GradStore, rows: usize) -> Result<()> {
        let (found, changes) = (self.fetch(copy, gradients)?, self.changes(copy, gradients)?);
        self.apply(&found, rows)?;
        self.carried().add(changes, rows);
        Ok(())
    }

    /// How the state of a `copy` differs from ours.
    fn changes(&self, copy: &VarMap, gradients: &GradStore) -> Result<Changes> {
        let mut changes = Vec::new();
        for (name, var) in by_name(copy) {
            let is_state = gradients.get(&var).is_none() && !self.is_trained(&name);
            if let Some(ours) = self.var(&name).filter(|it| is_state && it.shape() == var.shape()) {
                changes.extend(change(&name, ours, &var)?.map(|change| (name, change)));
            }
        }
        Ok(changes)
    }

    fn var(&self, name: &str) -> Option<&Var> {
        let at = self.vars.binary_search_by(|(other, _)| other.as_str().cmp(name)).ok()?;
        Some(&self.vars[at].1)
    }

    /// Whether a variable has ever had a gradient.
    pub(super) fn is_trained(&self, name: &str) -> bool {
        self.carried().trained.contains(name)
    }

    fn carried(&self) -> MutexGuard<'_, Carried> {
        self.carried.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the mean of all that has been added, to clip or inspect before [`Optimizer::step`].
    ///
    /// # Errors
    ///
    /// `FailedPrecondition` if nothing has been added, and `NotFinite` if the sum overflowed.
    pub fn take(&self) -> Result<GradStore> {
        let round = self.sums.take(1, Duration::ZERO).map_err(|error| match error.shortfall() {
            Some(_) => Error::new(
                Code::FailedPrecondition,
                "no gradient has been added since the last step",
            ),
            None => {
                self.carried().clear();
                error
            }
        })?;
        self.carried().settle(&self.vars).map_err(failed)?;
        let ((singles, doubles), mut store) = (round.into_sum(), GradStore::default());
        self.hand_over(singles, &mut store).map_err(failed)?;
        self.hand_over(doubles, &mut store).map_err(failed)?;
        Ok(store)
    }

    /// Makes tensors of the means that somebody sent. On the CPU they keep their memory.
    fn hand_over<T: Float + WithDType>(
        &self,
        means: Sums<T>,
        store: &mut GradStore,
    ) -> candle_core::Result<()> {
        for (name, mean) in means.into_list() {
            let Some(var) = self.var(&name).filter(|_| mean.shape().is_some()) else { continue };
            let mean = Tensor::from_vec(mean.into_buffer(), var.shape(), var.device())?;
            store.insert(var, mean.to_dtype(var.dtype())?);
        }
        Ok(())
    }

    /// [`Accumulator::take`], and then one step of `optimizer` on that mean.
    pub fn step(&self, optimizer: &mut impl Optimizer) -> Result<()> {
        optimizer.step(&self.take()?).map_err(failed)
    }

    pub(super) fn backward(&self, loss: &Tensor) -> Result<Gradients> {
        if loss.elem_count() != 1 {
            return Err(invalid(format!(
                "the loss must be one number, the mean over the rows, not {:?}",
                loss.shape()
            )));
        }
        self.fetch(&self.map, &loss.backward().map_err(failed)?)
    }

    fn fetch(&self, map: &VarMap, store: &GradStore) -> Result<Gradients> {
        fn host<T: WithDType>(gradient: &Tensor) -> Result<Vec<T>> {
            gradient
                .flatten_all()
                .and_then(|flat| flat.to_dtype(T::DTYPE)?.to_vec1())
                .map_err(failed)
        }
        let mut found = Gradients::default();
        for (name, var) in by_name(map) {
            let Some(gradient) = store.get(&var) else { continue };
            match self.var(&name) {
                None => {
                    return Err(invalid(format!(
                        "{name} was not in the VarMap when the accumulator was made"
                    )));
                }
                Some(ours) if ours.shape() != gradient.shape() => {
                    return Err(invalid(format!(
                        "{name} is {:?}, not {:?}",
                        ours.shape(),
                        gradient.shape()
                    )));
                }
                Some(ours) if ours.dtype() == DType::F64 => {
                    found.doubles.push((name, host(gradient)?))
                }
                Some(_) => found.singles.push((name, host(gradient)?)),
            }
        }
        if found.singles.is_empty() && found.doubles.is_empty() {
            return Err(invalid("the loss depends on no variable of the VarMap".into()));
        }
        Ok(found)
    }

    pub(super) fn apply(&self, gradients: &Gradients, rows: usize) -> Result<()> {
        fn views<T: Float>(all: &[(String, Vec<T>)]) -> Vec<(&str, Gradient<'_, T>)> {
            all.iter().map(|(name, values)| (name.as_str(), values.into())).collect()
        }
        if rows == 0 {
            return Err(invalid("a micro-batch needs at least one row".into()));
        }
        let (singles, doubles) = (views(&gradients.singles), views(&gradients.doubles));
        let contribution = Contribution::at(self.sums.step()).weight(rows as f64);
        match self.sums.apply(((&singles).into(), (&doubles).into()), contribution, TIMEOUT)? {
            Applied::Accepted => {
                let names = singles.iter().map(|it| it.0).chain(doubles.iter().map(|it| it.0));
                self.carried().trained.extend(names.map(String::from));
                Ok(())
            }
            _ => {
                Err(Error::new(Code::FailedPrecondition, "another thread took the step meanwhile"))
            }
        }
    }

    /// Forgets what has been added.
    pub(super) fn clear(&self) {
        // It fails only if there is nothing to forget, or after forgetting a sum that overflowed.
        let _ = self.sums.take(1, Duration::ZERO);
    }
}

impl fmt::Debug for Accumulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accumulator").field("variables", &self.vars.len()).finish_non_exhaustive()
    }
}
