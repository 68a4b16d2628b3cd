//! The parts of the core that firmware can leave out, as bits of a constant.

use super::{Program, op::Kind};
use crate::launch::Form;

/// Convolution and pooling.
pub(crate) const WINDOWS: u32 = 1 << 0;
/// Gathering and scattering rows, and sparse gradients.
pub(crate) const TABLES: u32 = 1 << 1;
/// Transposing, slicing and pasting.
pub(crate) const ARRANGING: u32 = 1 << 2;
/// Operations of one element, and the mathematical functions that they call.
pub(crate) const UNARY: u32 = 1 << 3;
pub(crate) const DROPOUT: u32 = 1 << 4;
pub(crate) const ADAM: u32 = 1 << 5;
pub(crate) const CLIPPING: u32 = 1 << 6;
pub(crate) const ALL: u32 = u32::MAX;

/// Always inlined, so that the code behind a constant's missing bit is never linked.
#[inline(always)]
pub(crate) const fn has(parts: u32, wanted: u32) -> bool {
    parts & wanted == wanted
}

impl Kind {
    fn part(self) -> u32 {
        match self {
            Self::Conv(_) | Self::MaxPool | Self::MaxPoolGradient => WINDOWS,
            Self::Gather | Self::Scatter => TABLES,
            Self::Transpose | Self::Slice | Self::Paste => ARRANGING,
            Self::Unary(_) => UNARY,
            Self::DropoutMask => DROPOUT,
            _ => 0,
        }
    }
}

impl Program<'_> {
    /// The parts that running and training it takes.
    pub(crate) fn parts(&self) -> u32 {
        let mut trained = (0..).map_while(|index| self.trainable(index));
        let is_sparse = trained.any(|tensor| matches!(tensor.form, Form::Rows { .. }));
        let first = if is_sparse { TABLES } else { 0 };
        self.instructions().fold(first, |parts, instruction| parts | instruction.op.kind.part())
    }
}
