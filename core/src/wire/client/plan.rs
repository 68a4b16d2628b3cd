//! What a joiner is told about the run.

use crate::{
    buffer::Data,
    error::{Code, Error, Result},
    federation::Rules,
    program::Program,
    storage::Export,
    wire::message::{PlanId, Work},
};

/// The run's program, settings and input scaling, as its coordinator gave them.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    pub(super) id: PlanId,
    pub(super) bytes: Data<'a, u8>,
    pub(super) rules: Rules,
}

impl<'a> Plan<'a> {
    /// Whether each worker trains on its own data. Otherwise the rows come from the coordinator.
    pub fn is_federated(&self) -> bool {
        matches!(self.id.work, Work::Round { .. })
    }

    /// Whether it only asks for the means and the variances of the worker's features, from which the
    /// coordinator finds the input scaling. The client then gets another plan, and is planned again.
    pub fn is_survey(&self) -> bool {
        self.rules.is_survey
    }

    /// Whether the model is the workers' own code, which each must bring.
    pub fn needs_code(&self) -> bool {
        self.rules.needs_code
    }

    /// In a secure run, the fewest updates in a sum that the coordinator learns.
    pub fn secure_threshold(&self) -> Option<u32> {
        self.rules.secrecy.map(|it| it.threshold)
    }

    /// The steps in a federated round, unless that is of the settings' epochs.
    #[cfg(feature = "privacy")]
    pub(crate) fn local_steps(&self) -> Option<u32> {
        if let Work::Round { local_steps } = self.id.work {
            local_steps.map(u32::from)
        } else {
            None
        }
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

    /// A `program` of its export, for as long as the plan's bytes live.
    pub(crate) fn keep(&self, program: &Program<'_>) -> Result<Program<'a>> {
        let program = program.as_bytes().as_ptr_range();
        let at = |pointer: *const u8| pointer.addr() - self.bytes.as_ptr().addr();
        Program::load(self.bytes.part(at(program.start)..at(program.end)))
    }

    /// What a worker [leaves](super::Client::leave) with if its data does not fit a plan. The coordinator is
    /// told that error, so it has only the `code` of the cause, whose message could quote the data.
    pub fn misfit(code: Code) -> Error {
        Error::new(code, "its data does not fit the run")
    }
}
