//! Folders of images.

mod common;

use std::{fs, io::Cursor};

use common::*;
use image::{
    DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Rgb, RgbImage, Rgba,
    RgbaImage, codecs::png::PngEncoder,
};
use tallygrad_core::{Result, train::Dataset};
use tallygrad_data::{Options, Purpose, Schema, Source, Split, Task, open};
use tempfile::TempDir;

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// An orange pixel beside a blue one.
fn pair() -> RgbImage {
    RgbImage::from_raw(2, 1, vec![255, 51, 0, 0, 0, 102]).unwrap()
}

fn png() -> Vec<u8> {
    encoded(pair(), ImageFormat::Png)
}

fn folder(files: &[(&str, Vec<u8>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn split(names: &[&str], options: &Options) -> Result<Split> {
    let folder = folder(&Vec::from_iter(names.iter().map(|&name| (name, png()))));
    open(folder.path())?.split(None, options)
}

/// One file's bytes, for a model that takes this shape.
fn row(file: Vec<u8>, shape: &[usize]) -> Result<Vec<u8>> {
    let (folder, mut input) = (folder(&[("image", file)]), input("in", shape));
    input.is_integer = true;
    let schema = Schema::for_model(&[input], Task::Classification, 2)?;
    let rows = open(&folder.path().join("image"))?.read(
        &schema,
        Purpose::Prediction,
        &Options::default(),
    )?;
    Ok(gathered(&rows.examples)[0].iter().map(|&x| x as u8).collect())
}

#[test]
fn classes_are_the_folders_in_sorted_order_and_other_files_are_passed_over() -> Result<()> {
    let names = [
        "b/1.PNG",
        "10/deep/1.jpg",
        "9/1.png",
        "B/1.png",
        "b/._1.png",
        ".cache/1.png",
        "b/Thumbs.db",
        "loose.png",
    ];
    let data = split(&names, &taking(&[input("in", &[3, 1, 2])]))?;
    assert_eq!(data.schema.classes(), ["10", "9", "B", "b"]);
    assert_eq!(sorted_rows(&data.train)[3], [1.0, 0.0, 0.2, 0.0, 0.0, 0.4, 3.0]);
    for notice in
        ["\".cache\", \"b/._1.png\", \"b/Thumbs.db\"", "1 image in", "sorted order", "0 to 1; if"]
    {
        noticed(&data.notices, notice);
    }
    refused(split(&["a/1.png", "b/1.tif", "c/1.png"], &taking(&[])), "folder \"b\" has no PNG");
    refused(split(&["a/1.png", "a/2.png"], &taking(&[])), "every image is in \"a\"");
    refused(split(&["1.png"], &taking(&[])), "a folder of its own");
    Ok(())
}

#[test]
fn parts_are_folders_of_classes_though_a_class_can_be_called_train() -> Result<()> {
    let names = [
        "Train/a/1.png",
        "Train/b/1.png",
        "Train/b/2.png",
        "val/b/1.png",
        "test/1.png",
        "test/2.png",
    ];
    let folder = folder(&names.map(|name| (name, png())));
    let (source, options) = (open(folder.path())?, Options::default());
    let data = source.split(None, &options)?;
    assert_eq!(
        (data.train.rows(), gathered(&data.test)[1].clone(), data.image),
        (3, vec![1.0], Some([1, 2, 3]))
    );
    assert_eq!(source.read(&data.schema, Purpose::Testing, &options)?.examples.rows(), 1);
    assert_eq!(source.read(&data.schema, Purpose::Prediction, &options)?.kept[0].cells, names[4..]);
    assert_eq!(tallygrad_data::files(folder.path()).len(), 6);
    assert_eq!(
        split(&["bus/1.png", "train/1.png"], &taking(&[]))?.schema.classes(),
        ["bus", "train"]
    );
    refused(
        split(&["train/a/1.png", "train/b/1.png", "val/c/1.png"], &options),
        "not trained on the class \"c\"",
    );
    Ok(())
}

#[test]
fn every_format_and_colour_type_gives_the_same_row() -> Result<()> {
    let clear = RgbaImage::from_fn(2, 1, |x, y| {
        let Rgb([r, g, b]) = pair()[(x, y)];
        Rgba([r, g, b, 7])
    });
    let deep = DynamicImage::from(pair()).into_rgb16();
    let formats =
        [ImageFormat::Bmp, ImageFormat::WebP, ImageFormat::Gif].map(|it| encoded(pair(), it));
    for file in formats
        .into_iter()
        .chain([encoded(clear, ImageFormat::Png), encoded(deep, ImageFormat::Png)])
    {
        assert_eq!(row(file, &[3, 1, 2])?, [255, 0, 51, 0, 0, 102]);
    }
    assert_eq!(row(png(), &[2, 2, 3])?, pair().into_raw().repeat(2));
    let flat = GrayImage::from_pixel(8, 8, Luma([200]));
    assert_eq!(row(encoded(flat, ImageFormat::Jpeg), &[3, 1, 1])?, [200; 3]);
    assert_eq!(row(png(), &[2])?, [106, 12]);
    let grey = ImageBuffer::from_pixel(1, 1, Luma([0x8080_u16]));
    assert_eq!(row(encoded(grey, ImageFormat::Png), &[3, 1, 1])?, [128; 3]);
    Ok(())
}

#[test]
fn an_image_is_turned_upright() -> Result<()> {
    let mut file = Vec::new();
    let mut encoder = PngEncoder::new(&mut file);
    // Orientation 8: turn it to the left.
    encoder
        .set_exif_metadata(
            b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x08\0\0\0\0\0\0\0".into(),
        )
        .unwrap();
    pair().write_with_encoder(encoder).unwrap();
    assert_eq!(row(file, &[2, 1])?, [12, 106]);
    Ok(())
}

#[test]
fn resizing_gives_what_pillow_does() -> Result<()> {
    let image = || {
        encoded(GrayImage::from_fn(7, 5, |x, y| Luma([((7 * y + x) * 37) as u8])), ImageFormat::Png)
    };
    assert_eq!(row(image(), &[2, 3])?, [35, 114, 193, 41, 120, 199]);
    assert_eq!(row(image(), &[6, 2])?, [59, 163, 61, 165, 64, 168, 66, 170, 69, 173, 71, 175]);
    Ok(())
}

#[test]
fn the_normalisation_is_stored_and_is_applied_once_to_any_data() -> Result<()> {
    let mut options = taking(&[input("in", &[3, 0, 0])]);
    (options.mean, options.std) = (vec![0.5, 0.2, 0.0], vec![0.25]);
    let data = split(&["a/1.png", "b/1.png"], &options)?;
    let schema = Schema::from_json(&data.schema.to_json())?;
    let normalised = [2.0, -2.0, 0.0, -0.8, 0.0, 1.6];
    let is_normalised = |row: &[f32]| row.iter().zip(normalised).all(|(x, y)| (x - y).abs() < 1e-6);
    assert!(is_normalised(&gathered(&data.train)[0]));

    let flat = folder(&[("1.png", png())]);
    let sources: [Box<dyn Source>; 3] = [
        open(flat.path())?,
        Box::new(npz(&[("x", floats(&[1, 3, 1, 2], &normalised))])),
        Box::new(npz(&[("x", raw("'|u1'", false, &[1, 3, 1, 2], &[255, 0, 51, 0, 0, 102]))])),
    ];
    for source in &sources {
        let rows = source.read(&schema, Purpose::Prediction, &Options::default())?.examples;
        assert!(is_normalised(&gathered(&rows.scaled(schema.image_scaling().unwrap())?)[0]));
    }
    // A model that has stored none gets its rows ready.
    let bare = Schema::for_model(&sources[0].inputs(&options)?, Task::Classification, 2)?;
    assert!(is_normalised(
        &gathered(&sources[0].read(&bare, Purpose::Prediction, &options)?.examples)[0]
    ));

    options.std = vec![1.0];
    refused(
        sources[0].read(&schema, Purpose::Prediction, &options),
        "--std: the model was trained with",
    );
    (options.mean, options.std) = (Vec::new(), vec![1.0 / 255.0]);
    assert_eq!(
        gathered(&split(&["a/1.png", "b/1.png"], &options)?.train)[0][..3],
        [255.0, 0.0, 51.0]
    );
    Ok(())
}

#[test]
fn sizes_and_options_that_do_not_fit_are_refused() -> Result<()> {
    let mixed =
        folder(&[("a/1.png", png()), ("b/1.png", encoded(RgbImage::new(3, 3), ImageFormat::Png))]);
    let try_with = |shape: &[usize], change: fn(&mut Options)| {
        let mut options = taking(&[input("in", shape)]);
        change(&mut options);
        open(mixed.path())?.split(None, &options)
    };
    assert_eq!(
        try_with(&[0, 0, 0], |it| it.resize = Some([4, 5]))?.schema.arrays()[0].1,
        [3, 4, 5]
    );
    refused(
        try_with(&[3, 0, 0], |_| {}),
        "a/1.png is 1 by 2, but b/1.png is 3 by 3; pass --resize",
    );
    refused(try_with(&[3, 4, 4], |it| it.resize = Some([4, 5])), "resized to 4 by 4");
    refused(try_with(&[3, 0, 0], |it| it.resize = Some([usize::MAX, 5])), "2^20 elements");
    refused(try_with(&[5, 4, 4], |_| {}), "not an image of 1 or 3 channels");
    refused(try_with(&[3, 4, 4], |it| it.mean = vec![0.0; 2]), "--mean has 2 numbers");
    refused(try_with(&[3, 4, 4], |it| it.std = vec![0.0]), "--std above zero");
    Ok(())
}

#[test]
fn a_damaged_image_is_named() {
    let noise =
        RgbImage::from_fn(64, 64, |x, y| Rgb([(x * y) as u8, (x * 37) as u8, (y * 91) as u8]));
    let cut = |format| {
        let file = encoded(noise.clone(), format);
        (file[..file.len() * 3 / 4].to_vec(), "the image is truncated or damaged")
    };
    let mut vast = encoded(pair(), ImageFormat::Bmp);
    vast[18..26].copy_from_slice(&[0, 64, 0, 0, 0, 64, 0, 0]);
    let others = [
        (b"<html>".to_vec(), "it is not a PNG"),
        (Vec::new(), "the file is empty"),
        (vast, "it is 16384 high"),
    ];
    let formats = [ImageFormat::Png, ImageFormat::Bmp, ImageFormat::WebP, ImageFormat::Jpeg];
    for (file, cause) in others.into_iter().chain(formats.map(cut)) {
        let folder = folder(&[("a/1.png", png()), ("b/2.png", file)]);
        let data = open(folder.path()).unwrap().split(None, &taking(&[input("in", &[3, 2, 2])]));
        refused(data, &format!("b/2.png: {cause}"));
    }
}

#[test]
fn a_table_that_starts_like_a_bitmap_is_a_table() -> Result<()> {
    let folder = folder(&[("t", b"BMI,size\n1,0.5\n2,7".into())]);
    assert_eq!(
        open(&folder.path().join("t"))?.split(None, &taking(&[]))?.schema.label(),
        Some("size")
    );
    Ok(())
}
