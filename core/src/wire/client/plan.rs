//! What a joiner is told about the run, and what it trains with once it has accepted that.

use core::{ops::Range, task::Poll};

use crate::{
    buffer::Data,
    data::Dataset,
    error::{Error, Result},
    federation::Local,
    launch::Status,
    outfeed::Discard,
    program::{Interpreter, Program},
    storage::Export,
    train::{Order, Peer},
    wire::message::PlanId,
};

/// The run's program, settings and input scaling, as its coordinator gave them.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    pub(super) id: PlanId,
    pub(super) bytes: Data<'a, u8>,
}

impl<'a> Plan<'a> {
    /// Whether each worker trains on its own data. Otherwise the rows come from the coordinator.
    pub fn is_federated(&self) -> bool {
        self.id.most_rows == 0
    }

    /// The programs, the settings and the scaling. Fails with `InvalidArgument` if they are not valid.
    pub fn export(&self) -> Result<Export<'_>> {
        Export::load(&self.bytes)
    }

    /// What the coordinator says about the data, such as the names of columns and classes. It is
    /// empty if the client's buffer had room for only the export.
    pub fn schema(&self) -> &str {
        let bytes = self.bytes.get(self.id.export_len as usize..).unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }

    /// `examples` with the run's input scaling, if it has one. Fails if that is for other rows.
    #[cfg(feature = "alloc")]
    pub fn scale<'b>(
        &self,
        examples: crate::train::Examples<'b>,
    ) -> Result<crate::train::Examples<'b>> {
        use crate::train::Scaling;
        let export = self.export()?;
        match export.scaling(&mut alloc::vec![0.0; export.scaling_len()])? {
            None => Ok(examples),
            Some(Scaling::Divide(divisor)) => examples.scaled(Scaling::Divide(divisor)),
            Some(Scaling::PerFeature { shifts, divisors }) => {
                if shifts.len() != examples.width() {
                    return Err(Error::invalid(
                        "the run's rows have {} features, but these have {}",
                    )
                    .numbers([shifts.len(), examples.width()]));
                }
                let (shifts, divisors) = (shifts.to_vec().into(), divisors.to_vec().into());
                examples.scaled(Scaling::PerFeature { shifts, divisors })
            }
        }
    }

    fn training(&self) -> Result<Program<'a>> {
        let program = self.export()?.training().as_bytes().as_ptr_range();
        let at = |pointer: *const u8| pointer.addr() - self.bytes.as_ptr().addr();
        Program::load(self.bytes.part(at(program.start)..at(program.end)))
    }
}

#[expect(clippy::large_enum_variant, reason = "there may be no allocator to box it with")]
pub(super) enum Engine<'a, D> {
    Replicas(Peer<Interpreter<'a>>),
    Rounds(Local<Interpreter<'a>, D>),
}

impl<'a, D: Dataset> Engine<'a, D> {
    /// Gives the length of its block. It is made in `place`, which spares a small stack copies of it.
    pub(super) fn new_in(
        place: &mut Option<Self>,
        plan: &Plan<'a>,
        dataset: Option<D>,
    ) -> Result<usize> {
        let (export, program) = (plan.export()?, plan.training()?);
        let executable = Interpreter::new(program.clone());
        if !plan.is_federated() {
            let most_rows = plan.id.most_rows as usize;
            let peer = Peer::new(executable, program.arguments(), most_rows)?;
            return Ok(place.insert(Self::Replicas(peer)).block_len());
        }
        let dataset = dataset.ok_or_else(|| {
            Error::invalid("the run is federated, so a worker needs its own data")
        })?;
        for (index, wanted) in program.arguments().skip(1).enumerate() {
            if let Some(found) = dataset.column(index).filter(|found| found.shape != wanted.shape) {
                return Err(Error::invalid("the run's data has the shape {}, but this has {}")
                    .shapes(&wanted.shape, &found.shape));
            }
        }
        let (steps, parameters) = (plan.id.local_steps, export.parameters());
        let local = Local::new(export.settings(), steps, parameters, executable, dataset)?;
        Ok(place.insert(Self::Rounds(local)).block_len())
    }

    fn block_len(&self) -> usize {
        match self {
            Self::Replicas(peer) => peer.block_len(),
            Self::Rounds(local) => local.job().block_len(),
        }
    }

    /// Where the weights go, and the batch of the latest order.
    pub(super) fn arguments(&self) -> [Range<usize>; 2] {
        match self {
            Self::Replicas(peer) => peer.arguments(),
            Self::Rounds(local) => [local.job().weights(), 0..0],
        }
    }

    pub(super) fn results(&self) -> [Range<usize>; 2] {
        match self {
            Self::Replicas(peer) => peer.results(),
            Self::Rounds(local) => [local.job().weights(), 0..0],
        }
    }

    pub(super) fn start(&mut self, order: Order, block: &mut [f32]) -> Result<()> {
        match self {
            Self::Replicas(peer) => peer.start(order),
            Self::Rounds(local) => local.start(order.seed, block),
        }
    }

    /// It is ready with the loss and, of a federated round, the rows that stand behind it.
    pub(super) fn poll(&mut self, block: &mut [f32], budget: usize) -> Poll<Result<(f32, u32)>> {
        match self {
            Self::Replicas(peer) => match peer.poll(block, &mut Discard, budget)? {
                Status::Done => Poll::Ready(Ok((peer.loss(), 0))),
                _ => Poll::Pending,
            },
            Self::Rounds(local) => local.poll(block, budget).map_ok(|loss| (loss, local.rows())),
        }
    }
}
