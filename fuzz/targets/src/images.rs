//! A folder of images, one of which is the input, after a letter that chooses the model.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use tallygrad_data::{Input, Options};

use crate::tables::{read_again, scratch, split};

fn file(format: ImageFormat) -> Vec<u8> {
    let image =
        RgbImage::from_fn(9, 7, |x, y| Rgb([(x * 28) as u8, (y * 36) as u8, (x * y) as u8]));
    let mut file = Cursor::new(Vec::new());
    image.write_to(&mut file, format).expect("the reader's formats can be written");
    file.into_inner()
}

pub fn seeds() -> Vec<Vec<u8>> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, WebP};
    [Png, Jpeg, Bmp, WebP, Gif]
        .into_iter()
        .zip(b'@'..)
        .map(|(it, choice)| [vec![choice], file(it)].concat())
        .collect()
}

pub fn run(bytes: &[u8]) -> bool {
    let Some((choice, bytes)) = bytes.split_first() else { return false };
    scratch("images/a/1.png", &file(ImageFormat::Bmp));
    let mut folder = scratch("images/b/1.png", bytes);
    folder.pop();
    folder.pop();
    let mut options = Options::default();
    options.train_on_all = true;
    match choice % 3 {
        1 => options.inputs = vec![Input::new("x", vec![Some(3), Some(4), Some(11)], false)],
        2 => options.inputs = vec![Input::new("x", vec![Some(2), Some(2)], true)],
        _ => {}
    }
    let Some(data) = split(&folder, &options) else { return false };
    assert_eq!(
        read_again(&folder, &data, &options).map(|rows| rows.expect("it is read again")),
        [2; 2]
    );
    true
}
