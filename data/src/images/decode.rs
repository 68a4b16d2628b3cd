//! One image file, upright, as the bytes of a row.

use std::{fmt::Display, io::Cursor};

use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage,
    metadata::Orientation,
};
use tallygrad_core::{Error, Result};
use zune_jpeg::{
    JpegDecoder,
    zune_core::{bytestream::ZCursor, options::DecoderOptions},
};

use super::resize::resize;
use crate::{
    file,
    message::{ensure, invalid},
    pixels::{Layout, Pixels},
};

const MOST_PIXELS: u64 = 1 << 26;
const MOST_SIDE: u32 = 1 << 15;

/// Whether a file that starts with these bytes is an image.
pub fn recognises(start: &[u8]) -> bool {
    match image::guess_format(start) {
        // Its mark is two letters, with which a table can start too, as in `BMI,age`.
        Ok(ImageFormat::Bmp) => file::check_table(&start[..start.len().min(64)]).is_err(),
        format => format.is_ok_and(|format| format.reading_enabled()),
    }
}

/// An image whose header has been read.
pub struct Image<'a> {
    decoder: Box<dyn ImageDecoder + 'a>,
    orientation: Orientation,
    /// The file, if it is a JPEG.
    jpeg: Option<&'a [u8]>,
}

impl<'a> Image<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        ensure!(recognises(bytes), "it is not a PNG, JPEG, BMP, WebP or GIF image");
        let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(invalid)?;
        let jpeg = (reader.format() == Some(ImageFormat::Jpeg)).then_some(bytes);
        let mut decoder = reader.into_decoder().map_err(unreadable)?;
        let (width, height) = decoder.dimensions();
        ensure!(
            (1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height)))
                && width.max(height) <= MOST_SIDE,
            "it is {height} high and {width} wide, but an image must have from 1 to 2^26 pixels, and at most 32,768 on a side"
        );
        let orientation = decoder.orientation().map_err(unreadable)?;
        Ok(Self { decoder: Box::new(decoder), orientation, jpeg })
    }

    /// Its height and width when it is upright.
    pub fn size(&self) -> [usize; 2] {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let (width, height) = self.decoder.dimensions();
        let is_turned =
            matches!(self.orientation, Rotate90 | Rotate90FlipH | Rotate270 | Rotate270FlipH);
        if is_turned { [width, height] } else { [height, width] }.map(|side| side as usize)
    }

    pub fn has_colour(&self) -> bool {
        self.decoder.color_type().has_color()
    }

    /// As Pillow converts it to `RGB` or `L`, which drops any alpha, and then resizes it.
    pub fn write_row(self, pixels: &Pixels, row: &mut [u8]) -> Result<()> {
        let (size, channels) = (self.size(), pixels.channels());
        let mut image = match self.jpeg {
            Some(file) => decode_jpeg(file, self.decoder.dimensions())?.into(),
            None => DynamicImage::from_decoder(self.decoder).map_err(unreadable)?,
        };
        image.apply_orientation(self.orientation);
        let mut bytes = image.into_rgb8().into_raw();
        if channels == 1 {
            bytes = bytes.as_chunks().0.iter().map(|&rgb| grey(rgb)).collect();
        }
        if size != [pixels.height, pixels.width] {
            bytes = resize(&bytes, channels, size, [pixels.height, pixels.width])?;
        }
        match pixels.layout {
            Layout::Hwc => row.copy_from_slice(&bytes),
            Layout::Chw => {
                let planes =
                    (0..channels).flat_map(|first| bytes[first..].iter().step_by(channels));
                row.iter_mut().zip(planes).for_each(|(to, &byte)| *to = byte);
            }
        }
        Ok(())
    }
}

/// The decoder that `image` uses, with other options. It would fill in what a damaged file lacks, and
/// would choose its arithmetic by the processor.
fn decode_jpeg(file: &[u8], (width, height): (u32, u32)) -> Result<RgbImage> {
    let side = MOST_SIDE as usize;
    let options = DecoderOptions::new_safe().set_max_width(side).set_max_height(side);
    // Cameras leave stray bytes between the headers.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(false));
    decoder.decode_headers().map_err(damaged)?;
    decoder.set_options(decoder.options().set_strict_mode(true));
    let bytes = decoder.decode().map_err(damaged)?;
    let is_whole = bytes.len() == 3 * width as usize * height as usize;
    let image = RgbImage::from_raw(width, height, bytes).filter(|_| is_whole);
    image.ok_or_else(|| invalid("the image cannot be read: it is not a JPEG of 8-bit colours"))
}

/// ITU-R 601's luma, in Pillow's fixed point.
fn grey(rgb: [u8; 3]) -> u8 {
    let [red, green, blue] = rgb.map(u32::from);
    ((19_595 * red + 38_470 * green + 7_471 * blue + 0x8000) >> 16) as u8
}

fn unreadable(error: ImageError) -> Error {
    match error {
        ImageError::Limits(_) | ImageError::Unsupported(_) => {
            invalid(format!("the image cannot be read: {error}"))
        }
        _ => damaged(error),
    }
}

fn damaged(error: impl Display) -> Error {
    invalid(format!("the image is truncated or damaged: {}", error.to_string().trim_end()))
}
