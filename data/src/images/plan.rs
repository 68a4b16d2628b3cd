//! Decides how images become rows, from the model's input, the options and the images themselves.

use tallygrad_core::Result;

use crate::{
    input::Input,
    message::{bail, ensure},
    pixels::{Layout, Pixels},
    schema::MOST_FEATURES,
    source::Options,
};

/// What the images' headers say.
pub struct Survey {
    /// Their height and width, or an error that names two that differ.
    pub size: Result<[usize; 2]>,
    pub has_colour: bool,
}

/// A model's one input with its sizes settled, and how images fill it.
pub struct Plan {
    pub input: Input,
    pub pixels: Pixels,
    /// Whether they stay from 0 to 255, unless an option says otherwise.
    is_raw: bool,
}

impl Plan {
    /// With no `inputs`, the plan is for a model that is still to be built. The `survey` is taken
    /// only if something is left open. `knows_bytes` is whether the model was trained on those.
    pub fn new(
        inputs: &[Input],
        knows_bytes: bool,
        options: &Options,
        survey: impl Fn() -> Result<Survey>,
    ) -> Result<Self> {
        let size = || options.resize.map_or_else(|| survey()?.size, Ok);
        let input = match inputs {
            [] => {
                let channels = if survey()?.has_colour { 3 } else { 1 };
                Input::new("x", vec![None, None, Some(channels)], false)
            }
            [input] => input.clone(),
            _ => bail!("the model has {} inputs, but an image is one", inputs.len()),
        };
        let (layout, channels, sides) = match input.shape[..] {
            [Some(c @ (1 | 3)), h, w] => (Layout::Chw, c, [h, w]),
            [h, w, Some(c @ (1 | 3))] => (Layout::Hwc, c, [h, w]),
            [h @ Some(_), w @ Some(_), None] => (Layout::Hwc, 3, [h, w]),
            [None, h, w] => (Layout::Chw, 3, [h, w]),
            [h, w] => (Layout::Hwc, 1, [h, w]),
            // A flat row does not say in which order its channels would be.
            [Some(len)] => {
                let [h, w] = size()?;
                ensure!(
                    h.checked_mul(w) == Some(len),
                    "the model takes {input}, which is not a grey image of {h} by {w}; see --resize"
                );
                (Layout::Hwc, 1, [Some(h), Some(w)])
            }
            _ => bail!("the model takes {input}, which is not an image of 1 or 3 channels"),
        };
        let [height, width] = match sides {
            [Some(height), Some(width)] => [height, width],
            _ => size().map(|[h, w]| [sides[0].unwrap_or(h), sides[1].unwrap_or(w)])?,
        };
        ensure!(
            options.resize.is_none_or(|size| size == [height, width]),
            "--resize: the model takes {input}, so images are resized to {height} by {width}"
        );
        ensure!(
            !options.scales_bytes() || options.mean.is_empty() && options.std.is_empty(),
            "--mean and --std cannot apply, since --scale or the model's own scaling is for pixels from 0 to 255"
        );
        let is_raw =
            (input.is_integer || knows_bytes || options.scales_bytes()) && options.mean.is_empty();
        let mean = by_channel("--mean", &options.mean, 0.0, channels)?;
        let std =
            by_channel("--std", &options.std, if is_raw { 1.0 / 255.0 } else { 1.0 }, channels)?;
        let pixels = Pixels { height, width, layout, mean, std };
        ensure!(
            (1..=MOST_FEATURES).contains(&pixels.len()),
            "an image of {height} by {width} by {channels} must have from 1 to 2^20 elements; see --resize"
        );
        ensure!(
            pixels.is_sound(pixels.len()),
            "--mean and --std must be finite, and --std above zero"
        );
        let shape = match (input.shape.len(), layout) {
            (1, _) => vec![pixels.len()],
            (2, _) => vec![height, width],
            (_, Layout::Chw) => vec![channels, height, width],
            (_, Layout::Hwc) => vec![height, width, channels],
        };
        Ok(Self {
            input: Input { shape: shape.into_iter().map(Some).collect(), ..input },
            pixels,
            is_raw,
        })
    }

    /// Says how the pixels are scaled, if no option has said.
    pub fn notice(&self, options: &Options) -> Option<String> {
        let top = if self.is_raw { 255 } else { 1 };
        let advice = match options.scaling {
            Some(_) => ", and are then scaled as --scale or the model says",
            None => "; if the model needs them normalised, pass --mean and --std",
        };
        (options.mean.is_empty() && options.std.is_empty())
            .then(|| format!("the pixels run from 0 to {top}{advice}"))
    }
}

/// Fails if the options contradict what a model has `stored`.
pub fn check_stored(stored: &Pixels, options: &Options) -> Result<()> {
    let Pixels { height, width, mean, std, .. } = stored;
    ensure!(
        options.resize.is_none_or(|size| size == [*height, *width]),
        "--resize: the model was trained on images of {height} by {width}"
    );
    for (flag, given, stored) in [("--mean", &options.mean, mean), ("--std", &options.std, std)] {
        ensure!(
            given.is_empty() || by_channel(flag, given, 0.0, stored.len())? == *stored,
            "{flag}: the model was trained with {stored:?}, and keeps that"
        );
    }
    Ok(())
}

fn by_channel(flag: &str, given: &[f32], default: f32, channels: usize) -> Result<Vec<f32>> {
    match *given {
        [] => Ok(vec![default; channels]),
        [one] => Ok(vec![one; channels]),
        _ if given.len() == channels => Ok(given.into()),
        _ => bail!(
            "{flag} has {} numbers, but needs one, or one for each of {channels} channels",
            given.len()
        ),
    }
}
