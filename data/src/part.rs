//! The sets of rows that data can come in, as `x_train` and `x_test`, or `train/` and `val/`.

use crate::source::Purpose;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Data that is not in parts.
    Whole,
    Train,
    Test,
    Validation,
}

impl Part {
    /// Every part, with those that suit a `purpose` best first.
    pub fn preferred(purpose: Purpose) -> [Self; 4] {
        match purpose {
            Purpose::Training => [Self::Whole, Self::Train, Self::Test, Self::Validation],
            _ => [Self::Test, Self::Validation, Self::Whole, Self::Train],
        }
    }

    /// The parts that can test what was trained on this one, the best first.
    pub fn tests(self) -> &'static [Self] {
        match self {
            Self::Whole | Self::Train => &[Self::Test, Self::Validation],
            Self::Test | Self::Validation => &[],
        }
    }

    /// What it is called.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Whole => &[""],
            Self::Train => &["train", "training"],
            Self::Test => &["test", "testing"],
            Self::Validation => &["val", "valid", "validation"],
        }
    }
}
